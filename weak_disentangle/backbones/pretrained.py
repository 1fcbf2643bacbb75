"""A pretrained vision transformer as a backbone: its tokens, pooled into blocks, behind a cache."""

import functools
import itertools
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np

from weak_disentangle.backbones import hub, store, thumbnail, transformer, words
from weak_disentangle.backbones.backbone import CHUNK, Backbone, FeatureRecipe, in_chunks
from weak_disentangle.backbones.blocks import Block
from weak_disentangle.backbones.reading import Entry, FilePass, look_up
from weak_disentangle.backbones.transformer import Transformer, Weights
from weak_disentangle.datasets.dataset import Dataset, Features
from weak_disentangle.datasets.images import ImagesLike, image_files
from weak_disentangle.errors import UserError, warn
from weak_disentangle.io import pixels
from weak_disentangle.networks import products

MAX_ROWS = 20_000  # Of data that is not files, such as a benchmark's grid.
_SMALL = 64  # Pixels. A network sees little in an image enlarged from fewer.
_WIDE = 256  # The products of a narrower network are too small to gain from bfloat16.
_WORKERS = 2  # Batches in the network at once. Each fills the other's gaps between products.


class Pretrained(Backbone):
    """Its weights are loaded when the first new image comes."""

    def __init__(
        self, preprocessing: pixels.Recipe, name: str, from_files: bool, precision: str
    ) -> None:
        self.files = hub.locate(name)
        self.model = model = self.files.vision
        self.size = model.side * model.patch_size  # Of its input, in pixels.
        own_size: pixels.Recipe = {"shape": [self.size, self.size, 3], "standard_size": None}
        super().__init__(preprocessing | own_size if from_files else preprocessing)
        self.blocks = (*model.blocks, *thumbnail.BLOCKS)
        self._asked_precision = precision
        if self.files.text:
            self.text = functools.partial(words.embed, self.files)
        # Precision is no part of the key: features of either precision serve for the other.
        widths = {block.name: block.width for block in model.blocks}
        self._store = store.Store("rows", [self.files.sha256, repr(model), model.side, widths])

    @property
    def recipe(self) -> FeatureRecipe:
        return {
            **super().recipe,
            "backbone": self.files.name,
            "sha256": self.files.sha256,
            "precision": self._asked_precision,
        }

    @property
    def precision(self) -> str:
        """An accelerator is fast enough in float32."""
        if self._asked_precision != "auto":
            return self._asked_precision
        gains = jax.default_backend() == "cpu" and self.model.hidden_size >= _WIDE
        return "bfloat16" if gains and products.cpu_has_bfloat16() else "float32"

    @functools.cached_property
    def weights(self) -> Weights:
        return self.load(self.precision)

    def load(self, precision: str) -> Weights:
        with self.files.open() as read:
            return self.model.load(read, precision)

    def tokens(self, weights: Weights, images: jax.Array | np.ndarray) -> dict[int, jax.Array]:
        """(n, S, S, C) in [0, 1] -> (n, tokens, width), by the depth of each block.

        The last `model.side`² tokens are the patches, row by row.
        """
        depths = {block.depth for block in self.model.blocks}
        images = thumbnail.rescale(jnp.asarray(images), self.size)
        return transformer.see(self.model.transformer, weights, images, depths)

    def apply(self, weights: Weights, images: jax.Array | np.ndarray) -> jax.Array:
        """(n, S, S, C) in [0, 1] -> (n, D), as a pure function."""
        with jax.default_matmul_precision("float32"):  # Never a GPU's TF32.
            return self.pool(weights, self.tokens(weights, images), images)

    def pool(
        self, weights: Weights, tokens: dict[int, jax.Array], images: jax.Array | np.ndarray
    ) -> jax.Array:
        """Some images and their `tokens` -> (n, D)."""
        model = self.model
        return _pool(model.transformer, model.blocks, weights.get("pool"), tokens, images)

    def features(
        self, paths: Sequence[str], names: Sequence[str] | None = None, progress: bool = True
    ) -> np.ndarray:
        return self._read(paths, progress)[0]

    def extract(
        self, images: ImagesLike, *, skip_missing: bool = False
    ) -> tuple[list[str], np.ndarray]:
        if not (listed := image_files(images)):
            return super().extract(images, skip_missing=skip_missing)
        is_list = not isinstance(images, str | os.PathLike)
        values, unreadable = self._read(listed[1], True, skip_missing, wanted=is_list)
        return [name for name, path in zip(*listed, strict=True) if path not in unreadable], values

    def describe(self, dataset: Dataset) -> tuple[Features, str | None]:
        if dataset.paths:
            return self._with_recipe(self.features(dataset.paths)), self.files.sha256
        count, size = dataset.images.count, dataset.images.shape[0]
        if count > MAX_ROWS:
            raise UserError(
                f"{dataset.name} has {count:,} images, which would take a backbone hours; the "
                f"limit for images that are not files is {MAX_ROWS:,}. Give your photographs as "
                "--config.data=pairs.csv, or learn from its pixels with --config=rank "
                "--config.method=probe."
            )
        if size < _SMALL:
            warn(
                f"The backbone sees {dataset.name} at {size}x{size} pixels. If its images are "
                "larger than that, raise --config.image_size."
            )
        return super().describe(dataset)

    def _read(
        self, paths: Sequence[str], progress: bool, skip_missing: bool = False, wanted: bool = True
    ) -> tuple[np.ndarray, dict[str, str]]:
        """The features of the files that can be read, and why each of the others cannot."""
        reading = FilePass(self.preprocessing, self._store)
        chunks = (reading.read(paths[i : i + CHUNK]) for i in range(0, len(paths), CHUNK))
        values = self._gather(self._through(chunks), len(paths), progress)
        reading.finish(len(values), skip_missing, wanted)
        return values, reading.unreadable

    def of_pixels(
        self, batches: Iterable[np.ndarray], paths: Sequence[str], names: Sequence[str]
    ) -> Iterator[np.ndarray]:
        return self._through([look_up(x, self._store) for x in part] for part in in_chunks(batches))

    def _through(self, chunks: Iterable[list[Entry]]) -> Iterator[np.ndarray]:
        """Each image's (D,). The next chunk is decoded while the network works on this one."""
        workers = ThreadPoolExecutor(_WORKERS)
        try:
            started = (self._start(workers, chunk) for chunk in chunks)
            for rows, _ in itertools.pairwise(itertools.chain(started, [iter(())])):
                yield from rows
        finally:
            workers.shutdown(cancel_futures=True)

    def _start(self, workers: ThreadPoolExecutor, chunk: list[Entry]) -> Iterator[np.ndarray]:
        """Sets the workers going on the new images, and gives rows that wait for them."""
        new = list({key: x for key, x in chunk if not isinstance(x, bytes)}.items())
        size = 4 if jax.default_backend() == "cpu" else CHUNK  # More overflow a CPU's caches.
        coming: dict[str, Future[dict[str, bytes]]] = {}
        for start in range(0, len(new), size):
            batch = dict(new[start : start + size])
            coming |= dict.fromkeys(batch, workers.submit(self._compute, self.weights, batch, size))
        contents = (x if isinstance(x, bytes) else coming[key].result()[key] for key, x in chunk)
        return (np.frombuffer(content, "<f4") for content in contents)

    def _compute(
        self, weights: Weights, images: dict[str, np.ndarray], size: int
    ) -> dict[str, bytes]:
        """Each batch is saved as soon as it is computed."""
        filled = np.stack(list(images.values()))[np.arange(size) % len(images)]  # One program.
        rows = np.asarray(self.apply(weights, filled / np.float32(255)), "<f4")
        contents = {key: row.tobytes() for key, row in zip(images, rows, strict=False)}
        for key, content in contents.items():
            self._store.put(key, content)
        return contents


def regions(kind: str, side: int) -> np.ndarray:
    """(regions, side²): each patch's weight in the mean of each quarter, or of the centre."""
    places = np.arange(side)
    if kind == "centre":
        spans = np.array([(side // 4 <= places) & (places < side - side // 4)])
    else:  # With an odd side, the middle patches are in both halves.
        spans = np.array([places < side / 2, places >= side // 2])
    shares = spans / spans.sum(axis=1, keepdims=True)
    return np.kron(shares, shares).astype(np.float32)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _pool(
    model: Transformer,
    blocks: tuple[Block, ...],
    pool: Weights,
    tokens: dict[int, jax.Array],
    images: jax.Array,
) -> jax.Array:
    def values(block: Block) -> jax.Array:
        x = tokens[block.depth]
        if block.kind == "class":
            return x[:, 0]
        if block.kind == "embedding":
            return transformer.unit(transformer.pool(model, pool, x))
        side = math.isqrt(x.shape[1])
        means = jnp.einsum("npw,rp->nrw", x[:, -side * side :], regions(block.kind, side))
        return means.reshape(len(x), -1)

    return jnp.concatenate([*map(values, blocks), *thumbnail.blocks(images)], axis=1)
