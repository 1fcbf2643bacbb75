"""The paper's GAN in PyTorch, from the JAX model's own weights: a baseline and a cross-check.

It is written for speed: channels last, fused Adam, autocast, and no host synchronisation, so that
a whole step, the draw of its batch included, can be captured as one CUDA graph.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from flax.traverse_util import flatten_dict

Tensor = torch.Tensor


class Net:
    """One of `methods.network.Network`, with its layers addressed by their Flax paths."""

    def __init__(self, network: Any, rate: float, device: str) -> None:
        def load(tree: Any) -> dict[str, Tensor]:
            flat = flatten_dict(tree, sep="/")
            return {name: torch.tensor(np.array(x), device=device) for name, x in flat.items()}

        self.params, self.buffers = load(network.params), load(next(iter(network.buffers.values())))
        for name, x in self.params.items():
            if name.endswith("kernel"):  # Outputs first; a transposed convolution's inputs.
                x = x.T.contiguous() if x.ndim == 2 else channels_last(x.permute(3, 2, 0, 1))
            self.params[name] = x.requires_grad_()
        self.adam = torch.optim.Adam(
            self.params.values(), rate, (0.5, 0.999), fused=True, capturable=device == "cuda"
        )

    def layers(self, prefix: str) -> list[str]:
        kernels = (name for name in self.params if name.endswith("/kernel"))
        return sorted(name.removesuffix("/kernel") for name in kernels if name.startswith(prefix))

    def affine(self, name: str, x: Tensor, columns: Any = None, biased: bool = True) -> Tensor:
        kernel, bias = self.params[f"{name}/kernel"], self.params[f"{name}/bias"]
        if columns is not None:
            kernel, bias = kernel * columns[:, None], bias * columns
        if (u := self.buffers.get(f"{name}/u")) is not None:
            with torch.autocast(x.device.type, enabled=False):
                matrix = kernel.movedim(1, -1).reshape(len(kernel), -1)
                with torch.no_grad():
                    v = F.normalize(u @ matrix, dim=0)
                    new_u = F.normalize(matrix @ v, dim=0)
                    u.copy_(new_u)
                kernel = kernel / (new_u @ (matrix @ v))
        if kernel.ndim == 2:
            return F.linear(x, kernel, bias if biased else None)
        convolution = F.conv_transpose2d if "Transpose" in name else F.conv2d
        return convolution(x, kernel, bias, stride=2, padding=1)

    def stack(self, prefix: str, x: Tensor) -> Tensor:
        for name in self.layers(prefix):
            x = F.leaky_relu(self.affine(name, x), 0.2)
        return x

    def body(self, x: Tensor) -> Tensor:
        return self.stack("Body_0/Hidden", self.stack("Body_0/Conv", x).movedim(1, -1).flatten(1))

    def normalise(self, i: int, x: Tensor) -> Tensor:
        running = (self.buffers[f"BatchNorm_{i}/{part}"] for part in ("mean", "var"))
        affine = (self.params[f"BatchNorm_{i}/{part}"] for part in ("scale", "bias"))
        return F.batch_norm(x, *running, *affine, training=True)

    def descend(self, loss: Tensor) -> Tensor:
        self.adam.zero_grad()
        loss.backward(inputs=list(self.params.values()))
        self.adam.step()
        return loss.detach()


def channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)


class TorchGan:
    def __init__(self, state: Any, ranked: np.ndarray, device: str, bfloat16: bool) -> None:
        ((self.kind, discriminator),) = state.discriminators.items()
        self.g, self.e, self.d = (
            Net(n, 1e-3, device) for n in (state.generator, state.encoder, discriminator)
        )
        self.columns = torch.tensor(np.append(True, ranked), device=device)
        self.device, self.bfloat16 = device, bfloat16

    def generate(self, z: Tensor) -> Tensor:
        h = z
        for i, name in enumerate(self.g.layers("Dense")):
            h = self.g.normalise(i, F.relu(self.g.affine(name, h)))
        h = h.reshape(-1, 4, 4, 64).movedim(-1, 1)
        *hidden, last = self.g.layers("ConvTranspose")
        for i, name in enumerate(hidden, 2):
            h = self.g.normalise(i, F.leaky_relu(self.g.affine(name, h), 0.2))
        return torch.sigmoid(self.g.affine(last, h))

    def logits(self, x: list[Tensor], y: Tensor) -> Tensor:
        """`x` holds the first sides, then the second sides, in any number of pieces."""
        d = self.d
        features = d.body(torch.cat(x))
        if self.kind == "rank":
            a, b = d.affine("Dense_0", d.stack("Hidden_0", features), self.columns, False).chunk(2)
            return a[:, 0] + b[:, 0] + (y * (a - b)[:, 1:]).sum(1)
        if self.kind == "match":
            h = d.stack("Hidden_0", torch.cat(features.chunk(2), 1))
            v = F.embedding(y, d.params["embedding"])
            v = v * (v.square().sum(1, keepdim=True) + 1e-3).rsqrt()
            return d.affine("Dense_0", h, biased=False)[:, 0] + (h * v).sum(1)
        h = d.stack("Hidden_1", torch.cat([features, d.stack("Hidden_0", y)], 1))
        return d.affine("Dense_0", h, biased=False)[:, 0]

    def update_discriminator(
        self, x: Tensor, y: Tensor, z: Tensor, fake_y: Tensor
    ) -> dict[str, Tensor]:
        with self.precision():
            with torch.no_grad():
                fake = [self.generate(side) for side in z]
            sides = [part for a, b in zip(x, fake, strict=True) for part in (a.to(b.dtype), b)]
            on_real, on_fake = self.logits(sides, torch.cat([y, fake_y])).float().chunk(2)
            entropy = (F.softplus(-on_real).mean() + F.softplus(on_fake).mean()) / 2
            mean, raw = self.e.affine("Dense_0", self.e.body(fake[0])).float().chunk(2, 1)
            scale = F.softplus(raw) + 1e-8
            inverted = ((z[0] - mean) / scale).square() / 2 + scale.log() + np.log(2 * np.pi) / 2
        return {
            "discriminator": self.d.descend(entropy),
            "encoder": self.e.descend(inverted.sum(1).mean()),
        }

    def update_generator(self, z: Tensor, y: Tensor) -> dict[str, Tensor]:
        with self.precision():
            loss = F.softplus(-self.logits([self.generate(side) for side in z], y).float()).mean()
        return {"generator": self.g.descend(loss)}

    def step(self, real: Any, for_d: Any, for_g: Any) -> dict[str, Tensor]:
        if self.kind in ("match", "rank"):
            return self.update_discriminator(*real, *for_d) | self.update_generator(*for_g)
        return self.update_generator(*for_g) | self.update_discriminator(*real, *for_d)

    def precision(self) -> Any:
        return torch.autocast(self.device, torch.bfloat16, self.bfloat16, cache_enabled=False)

    def random_step(self, images: Tensor, batch: int) -> None:
        """A step at a real one's cost: uint8 images (N, H, W, C) gathered on the device."""
        sides, factors = 1 + (self.kind in ("match", "rank")), len(self.columns) - 1
        rows = torch.randint(len(images), (sides, batch), device=self.device)
        x = images[rows].movedim(-1, 2) / 255
        z = torch.randn(2, sides, batch, factors, device=self.device)
        y = rows[0] % 2 if self.kind == "match" else z[0, 0].sign()
        self.step((x, y), (z[0], y), (z[1], y))


def largest_loss_difference(gan: Any, state: Any, real: Any, ranked: np.ndarray) -> float:
    """Takes two float32 steps of both models, from the same weights, images and latents."""
    import jax

    ((kind, draw),) = real.items()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.allow_tf32 = False
    other = TorchGan(state, ranked, device, bfloat16=False)

    def seen(one: Any) -> tuple[Tensor, Tensor]:
        _, said = gan.observed(kind, one._replace(x=draw.x))  # `one.x` may be latents.
        x, y = (torch.tensor(np.array(part), device=device) for part in (one.x, said))
        return x.movedim(-1, 2) if x.ndim == 5 else x, y

    differences, step = [], jax.jit(gan.step)
    for key in jax.random.split(jax.random.key(0)):
        with jax.default_matmul_precision("float32"):
            state, ours = step(state, real, key)
        z = [seen(gan.latents(real, phase)[kind]) for phase in jax.random.split(key)]
        theirs = other.step(seen(draw), *(z if kind in ("match", "rank") else z[::-1]))
        differences += [abs(float(theirs[name]) / float(ours[name]) - 1) for name in ours]
    return max(differences)


def runner(
    state: Any, ranked: np.ndarray, stored: np.ndarray, graphs: int, device: str, bfloat16: bool
) -> tuple[Callable[[int], float], Tensor]:
    """steps -> seconds, and a generated image to tell the device and the precision by.

    With `graphs`, that many models replay CUDA graphs on parallel streams.
    """
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = bfloat16
    images = torch.tensor(stored, device=device)
    models = [TorchGan(state, ranked, device, bfloat16) for _ in range(max(graphs, 1))]
    captured = [_capture(model, images) for model in models if graphs]

    def run(steps: int) -> float:
        began = time.perf_counter()
        for _ in range(steps):
            if not graphs:
                models[0].random_step(images, 64)
            for stream, graph in captured:
                with torch.cuda.stream(stream):
                    graph.replay()
        if device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - began

    with models[0].precision(), torch.no_grad():
        return run, models[0].generate(torch.randn(2, len(ranked), device=device))


def _capture(model: TorchGan, images: Tensor) -> tuple[Any, Any]:
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):  # cuDNN's tuning and Adam's state must come before the capture.
            model.random_step(images, 64)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        model.random_step(images, 64)
    return stream, graph
