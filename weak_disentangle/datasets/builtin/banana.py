"""Tiao et al.'s banana-shaped prior: z = (u1, u2 - u1² - 1), for correlated standard normals u."""

import math

import numpy as np

from weak_disentangle.datasets.groups import Array

CORRELATION = 0.95
_RESIDUAL = math.sqrt(1 - CORRELATION**2)  # The deviation of u2, given u1.


def sample(rng: np.random.Generator, count: int) -> np.ndarray:
    """(count, 2) float32."""
    u1, noise = rng.standard_normal((2, count), np.float32)
    return np.stack([u1, CORRELATION * u1 + _RESIDUAL * noise - u1**2 - 1], axis=1)


def log_density(z: Array) -> Array:
    """(..., 2) -> (...), in NumPy or JAX. The bend preserves area, so there is no Jacobian."""
    u1, u2 = z[..., 0], z[..., 1] + z[..., 0] ** 2 + 1
    noise = (u2 - CORRELATION * u1) / _RESIDUAL
    return -(u1**2 + noise**2) / 2 - math.log(2 * math.pi * _RESIDUAL)
