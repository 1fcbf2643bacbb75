"""`direct`'s step on change pairs in PyTorch, from the JAX model's own weights.

It covers data with no nuisance, and leaves out the small copies into the model's memory.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from flax.traverse_util import flatten_dict

Tensor = torch.Tensor


class WhitenedProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, kernel: Tensor) -> Tensor:
        context.save_for_backward(x, kernel)
        return x @ kernel

    @staticmethod
    def backward(context: Any, g: Tensor) -> tuple[Tensor | None, Tensor]:
        def solve(gram: Tensor, right: Tensor) -> Tensor:
            damped = gram / (gram.trace() / len(gram) + 1e-12)
            return torch.linalg.inv(damped + 0.1 * torch.eye(len(gram), device=g.device)) @ right

        x, kernel = context.saved_tensors
        if len(x) <= max(x.shape[1], 256):
            step = x.T @ solve(x @ x.T, g)
        else:
            step = solve(x[::7].T @ x[::7], x.T @ g)
        return g @ kernel.T if context.needs_input_grad[0] else None, step


def interpolation(centre: Tensor, samples: int, pixels: int) -> Tensor:
    def middles(count: int) -> Tensor:
        return (torch.arange(count, device=centre.device) + 0.5) / count

    at, reach = centre[:, None] + 0.5 * (middles(samples) - 0.5), max(0.5 / samples, 1 / pixels)
    return F.relu(1 - (at[..., None] - middles(pixels)).abs() / reach) / (reach * pixels)


def shrink(x: Tensor) -> Tensor:
    return F.avg_pool2d(x.movedim(-1, 1), x.shape[1] // 16).movedim(1, -1)


class TorchDirect:
    def __init__(self, state: Any, weights: Any, device: str) -> None:
        def load(tree: Any) -> dict[str, Tensor]:
            flat = flatten_dict(tree, sep="/")
            return {name: torch.tensor(np.array(x), device=device) for name, x in flat.items()}

        self.params = load({"e": state.encoder.params, "d": state.decoder.params})
        self.adam = torch.optim.Adam([x.requires_grad_() for x in self.params.values()], fused=True)
        self.statistics = load(state.encoder.buffers["batch_stats"]["Attention_0"]["Statistics_0"])
        directions = 0.7 * np.random.RandomState(0).standard_normal((weights.details, 32))
        self.directions = torch.tensor(directions, dtype=torch.float32, device=device)
        self.frequencies, self.weights = torch.tensor([2.0, 4, 8], device=device), weights

    def linear(self, name: str, x: Tensor) -> Tensor:
        y = WhitenedProduct.apply(x.reshape(-1, x.shape[-1]), self.params[f"{name}/kernel"])
        return (y + self.params[f"{name}/bias"]).reshape(*x.shape[:-1], -1)

    def norm(self, name: str, x: Tensor) -> Tensor:
        scale, bias = self.params[f"{name}/scale"], self.params[f"{name}/bias"]
        return F.layer_norm(x, x.shape[-1:], scale, bias, 1e-6)

    def locate(self, deviation: Tensor, whole: Tensor) -> Tensor:
        (n, size), name = deviation.shape[:2], "e/Attention_0/Locator_0"
        place = (torch.arange(size, device=whole.device) + 0.5) / size
        inside = F.one_hot((place * 8).long(), 8).float()
        weights = torch.hstack([inside, inside * place[:, None]])
        moments = weights.T @ (deviation.square().sum(-1).square() + 1e-4) @ weights
        mass, *sums = (
            moments[:, i : i + 8, j : j + 8].flatten(1) for i, j in [(0, 0), (8, 0), (0, 8)]
        )
        patches = whole.reshape(n, 8, 2, 8, -1).swapaxes(2, 3).reshape(n, 64, -1)
        learned = self.linear(f"{name}/Linear_1", F.relu(self.linear(f"{name}/Linear_0", patches)))
        attention = (self.params[f"{name}/trust"] * mass.log() + 4 * learned[..., 0]).softmax(1)
        return torch.stack([(attention * along / mass).sum(1) for along in sums], 1)

    def close_up(self, x: Tensor, centre: Tensor) -> Tensor:
        n, size, _, channels = x.shape
        down, across = (interpolation(along, 24, size) for along in centre.detach().T)
        rows = (down @ x.reshape(n, size, -1)).reshape(n, 24, size, channels)
        close = (rows.swapaxes(2, 3).reshape(n, -1, size) @ across.mT).reshape(n, 24, channels, 24)
        if channels > 1:
            length = (close.square().sum(2, keepdim=True) + 1e-12).sqrt()
            close = torch.cat([close, 3 * length / (length.amax((1, 3), keepdim=True) + 0.1)], 2)
        down, across = (centre - centre.detach()).T[..., None, None, None] * 48
        slopes = torch.gradient(close, dim=(1, 3))
        return close + down * slopes[0] + across * slopes[1]

    def encode(self, x: Tensor) -> tuple[Tensor, Tensor]:
        seen, name = self.statistics, "e/Attention_0"
        seen["batches"] += 1
        seen["mean"] += (x[-8:].mean(0) - seen["mean"]) / seen["batches"]
        variance = (x[-8:] - seen["mean"]).square().mean()
        seen["variance"] += (variance - seen["variance"]) / seen["batches"]
        centred = (x - seen["mean"]) * (seen["variance"] + 1e-6).rsqrt()
        whole = shrink(centred)
        tint = whole.mean((1, 2), keepdim=True)
        deviation = centred - tint
        centre = self.locate(deviation, whole - tint)
        views = self.close_up(deviation, centre), whole, 4 * centre - 2
        h = sum(self.linear(f"{name}/Linear_{i}", view.flatten(1)) for i, view in enumerate(views))
        for i in range(2):
            h = self.linear(f"{name}/Linear_{3 + i}", F.silu(self.norm(f"{name}/LayerNorm_{i}", h)))
        return self.linear("e/Linear_0", F.silu(self.norm(f"{name}/LayerNorm_2", h))), centre

    def decode(self, codes: Tensor, details: Tensor, shape: Any) -> tuple[Tensor, Tensor]:
        def layer(i: int, x: Tensor) -> Tensor:
            return self.linear(f"d/Linear_{i}", x)

        n, size, _, channels = shape
        angles = codes[..., None] * self.frequencies, details.detach() @ self.directions
        waves = [wave(angle) / 2 for angle in angles for wave in (torch.sin, torch.cos)]
        features = torch.hstack([part.flatten(1) for part in (codes, details, *waves)])
        centre, h = 0.5 + layer(0, F.silu(layer(1, features))), layer(2, features)
        for i in range(2):
            gate, value = layer(3 + i, self.norm(f"d/LayerNorm_{i}", h)).chunk(2, 1)
            h = h + F.silu(gate) * value
        h = self.norm("d/LayerNorm_2", h)
        cells = layer(6, F.relu(layer(7, layer(5, h).reshape(n, 64, -1))))
        frame = cells.reshape(n, 8, 8, size // 8, -1).swapaxes(2, 3).reshape(shape)
        down, across = (interpolation(along, size // 2, size) for along in centre.detach().T)
        window = layer(8, layer(9, h)).reshape(n, -1, size // 2) @ across
        window = window.reshape(n, -1, channels, size).swapaxes(2, 3).reshape(n, size // 2, -1)
        return 0.5 + frame + (down.mT @ window).reshape(shape), centre

    def code_losses(self, codes: Tensor, shared: Tensor) -> dict[str, Tensor]:
        (a, b), mean, variance = codes.chunk(2), codes.mean(0), codes.var(0, correction=0) + 1e-6
        unit, sharing = (codes - mean) * variance.rsqrt(), shared.sum(0)
        correlation = unit.T @ unit / len(codes) + 1e-4 * torch.eye(len(mean), device=a.device)
        distances = ((a[:, None] - b).square() * shared[:, None]).sum(-1)
        within = ((a - b).square() * shared).sum(0) / sharing.clamp(min=1)
        difference = (a - b).square() / variance + 0.01
        return {
            "variance": (mean.square() + variance - 1 - variance.log()).sum(),
            "independence": -2 * torch.linalg.cholesky_ex(correlation)[0].diagonal().log().sum(),
            "contrast": -(-5 * distances).log_softmax(1).diagonal().mean(),
            "consistency": ((within / (2 * variance) + 0.05).log() * (sharing > 0)).sum(),
            "which": -((difference * ~shared).sum(1) / difference.sum(1)).log().mean(),
        }

    def detail_loss(self, details: Tensor, shared: Tensor) -> Tensor:
        (a, b), points = details.chunk(2), details.swapaxes(0, 1)
        alignment = ((a - b).square().sum(-1) * shared).sum(0) / shared.sum(0).clamp(min=1)
        lengths = points.square().sum(-1)
        distances = lengths[:, :, None] + lengths[:, None] - 2 * points @ points.mT
        example = torch.arange(len(a), device=a.device).repeat(2)
        equal = (example[:, None] == example) & shared.T[:, example, None]
        others = ~(equal | torch.eye(len(example), dtype=torch.bool, device=a.device))
        closeness = ((-distances.clamp(max=30)).exp() * others).mean(-1)
        uniformity = (closeness + 1 / 1280).log().mean(-1)
        return ((shared.float().sum(1).mean() + 0.4) * alignment + uniformity).sum()

    def step(self, x: Tensor, shared: Tensor) -> dict[str, Tensor]:
        """Images (2, B, H, W, C), and which factors each pair shares (B, K)."""
        batch, factors = shared.shape
        heads, centre = self.encode(x.flatten(0, 1))
        codes, details = heads[:, :factors], heads[:, factors:].reshape(2 * batch, factors, -1)
        terms = self.code_losses(codes, shared) | {"detail": self.detail_loss(details, shared)}
        codes = torch.where(shared, codes[batch:], codes[:batch]).detach()
        details = torch.where(shared[..., None], details[batch:], details[:batch])
        noisy = codes + 0.02 * torch.randn_like(codes), details + 0.05 * torch.randn_like(details)
        painted, window = self.decode(*noisy, x.shape[1:])
        clipped = painted + (painted.clamp(0, 1) - painted).detach()
        terms["reconstruction"] = F.mse_loss(clipped, x[0])
        total = sum(float(getattr(self.weights, name)) * term for name, term in terms.items())
        self.adam.zero_grad()
        (total + F.mse_loss(window, centre[:batch].detach())).backward()
        self.adam.step()
        return terms


def largest_loss_difference(direct: Any, state: Any, real: Any) -> float:
    """Of the first step's terms, from the same weights and images. Only the jitter differs."""
    import jax

    _, ours = jax.jit(direct.step)(state, real, jax.random.key(0))
    x, shared = (torch.tensor(np.array(one)) for one in (real["match"].x, real["match"].mask))
    theirs = TorchDirect(state, direct.config.direct, "cpu").step(x, shared[:, :-1])
    return max(abs(theirs[name].item() / float(ours[name]) - 1) for name in ours)


def runner(
    state: Any, config: Any, stored: np.ndarray, factors: int, device: str
) -> tuple[Callable[[int], float], Tensor]:
    """steps -> seconds, and some codes to tell the device and the precision by."""
    model, images = TorchDirect(state, config.direct, device), torch.tensor(stored, device=device)

    def run(steps: int) -> float:
        began = time.perf_counter()
        for _ in range(steps):
            rows = torch.randint(len(images), (2, config.batch_size), device=device)
            terms = model.step(images[rows] / 255, ~F.one_hot(rows[0] % factors, factors).bool())
        terms["which"].item()  # Waits for the device.
        return time.perf_counter() - began

    return run, model.encode(images[:8] / 255)[0]
