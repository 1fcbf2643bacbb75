"""A backbone's blocks of features: its class token and the means of its patches, at four depths."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from weak_disentangle.backbones import dinov2, hub, store, thumbnail

PATCHES = 12  # Along each side. Time grows with their square.
CENTRES = 2  # The last layers that also give the centre of the image, where a subject tends to be.


class CachedBackbone:
    """A backbone behind the cache. Its weights are loaded when the first new image comes."""

    def __init__(self, backbone: hub.Backbone) -> None:
        self.backbone = backbone
        model = backbone.architecture
        self.size = PATCHES * model.patch_size  # Of its input, in pixels.
        parts = {"class": model.hidden_size, "quarters": 4 * model.hidden_size}
        self.widths = {f"{part}_{tap}": n for tap in model.taps for part, n in parts.items()}
        self.widths |= {f"centre_{tap}": model.hidden_size for tap in model.taps[-CENTRES:]}
        self._store = store.Store("rows", [backbone.sha256, repr(model), PATCHES, self.widths])

    @classmethod
    def find(cls, name: str) -> "CachedBackbone":
        return cls(hub.locate(name))

    @functools.cached_property
    def weights(self) -> dinov2.Weights:
        return self.backbone.load()

    def apply(self, weights: dinov2.Weights, images: jax.Array | np.ndarray) -> jax.Array:
        """(n, S, S, C) in [0, 1] -> (n, D): the blocks of `widths`, then the pixel blocks."""
        images = jnp.asarray(images)
        with jax.default_matmul_precision("float32"):  # Every machine gives the same features.
            tapped = dinov2.tokens(
                self.backbone.architecture, weights, thumbnail.rescale(images, self.size)
            )
            return _pool(list(tapped.values()), images)

    def cached(self, digest: str) -> np.ndarray | None:
        """(D,) the features of the prepared image with that digest, if they are known."""
        content = self._store.get(digest)
        return np.frombuffer(content, "<f4") if content else None

    def rows(self, images: np.ndarray) -> np.ndarray:
        """(n, S, S, C) uint8 -> (n, D). Each batch is saved as soon as it is computed."""
        digests = list(map(store.digest, images))
        found = {digest: row for digest in digests if (row := self.cached(digest)) is not None}
        new = list({digest: i for i, digest in enumerate(digests) if digest not in found}.values())
        size = 4 if jax.default_backend() == "cpu" else 32  # More only overflow a CPU's caches.
        for start in range(0, len(new), size):
            chosen = new[start : start + size]
            batch = images[np.resize(chosen, size)]  # One shape, so one program to compile.
            computed = np.asarray(self.apply(self.weights, batch / np.float32(255)), "<f4")
            for i, row in zip(chosen, computed, strict=False):
                found[digests[i]] = row
                self._store.put(digests[i], row.tobytes())
        return np.stack([found[digest] for digest in digests])


@jax.jit
def _pool(tapped: list[jax.Array], images: jax.Array) -> jax.Array:
    count, half = images.shape[0], PATCHES // 2
    blocks = []
    for tokens in tapped:
        quarters = tokens[:, 1:].reshape(count, 2, half, 2, half, -1).mean(axis=(2, 4))
        blocks += [tokens[:, 0], quarters.reshape(count, -1)]
    middle = slice(PATCHES // 4, PATCHES - PATCHES // 4)
    for tokens in tapped[-CENTRES:]:
        grid = tokens[:, 1:].reshape(count, PATCHES, PATCHES, -1)
        blocks.append(grid[:, middle, middle].mean(axis=(1, 2)))
    return jnp.concatenate([*blocks, *thumbnail.blocks(images)], axis=1)
