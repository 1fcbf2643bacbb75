"""A method's task, config and batch, made by hand so that no data set or engine is needed."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest

from weak_disentangle.methods import gan, guided
from weak_disentangle.methods.base import Task
from weak_disentangle.supervision.draws import SIDES, Draw

BATCH, FACTORS = 6, 3


@pytest.fixture
def problem():
    def make(kinds, shape=(8, 8, 1), architecture="dense", encoder=None, nuisance=1):
        task = Task(shape, FACTORS, (0, 1, 2), nuisance, kinds, sets=2, oracle=True)
        model = {"architecture": architecture, "encoder": encoder, "width": 1}
        model |= {"extra_dense": True, "head_bias": True, "pytorch_init": True}
        config = SimpleNamespace(
            method="tested",
            precision="float32",
            model=SimpleNamespace(**model),
            optimizer=SimpleNamespace(learning_rate=1e-3, multiplier=2.0, average=0),
            supervision=SimpleNamespace(ranked=np.ones(FACTORS, bool), matched=FACTORS),
            guided=SimpleNamespace(**guided.OPTIONS["guided"]),
            gan=SimpleNamespace(**gan.Tuning()._asdict()),
            vae=SimpleNamespace(beta=1.0, learning_rate=1e-3),
        )
        rng = np.random.default_rng(0)
        return task, config, {kind: _draw(rng, kind, shape) for kind in kinds}

    return make


@pytest.fixture
def midway():
    """A state as if after three steps, filled at random: far quicker than compiling `init`."""
    rng = np.random.default_rng(0)

    def fill(path, like):
        name, x = jax.tree_util.keystr(path), rng.standard_normal(like.shape)
        if name.endswith("count"):
            x = 3
        elif "moments" in name:
            x = 1e-3 * x if ".mu" in name else 1e-5 * np.exp(x)
        elif name.endswith(("['scale']", "['var']")):
            x = np.exp(x / 10)
        else:
            x /= np.sqrt(np.prod(like.shape[:-1])) if like.ndim > 1 else 10
        return np.asarray(x, like.dtype)

    return lambda init: jax.tree.map_with_path(fill, jax.eval_shape(init, jax.random.key(0)))


def _draw(rng, kind, shape):
    which = np.arange(BATCH, dtype=np.int32) % 2
    mask = np.eye(FACTORS + 1, dtype=bool)[which]
    y = rng.standard_normal((BATCH, FACTORS), np.float32)
    y = {"label": y, "rank": np.sign(y)}.get(kind, 0 * y) * mask[:, :-1]
    x = rng.random((SIDES[kind], BATCH, *shape), np.float32)
    return Draw(x, mask, y, np.zeros(y.shape, bool), which)
