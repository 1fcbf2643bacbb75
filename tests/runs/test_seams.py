"""What methods and Python programs build on."""

import gc
import weakref

import jax
import numpy as np
import pytest
import tiny

import weak_disentangle as wd
from weak_disentangle.methods.base import Solution
from weak_disentangle.scores.score import score


def write_data(path, seed=0):
    images = np.random.default_rng(seed).integers(256, size=(6, 7, 8, 8, 1), dtype=np.uint8)
    np.savez(path, images=images)
    return path


def mean_pixel(state, x):
    return x.mean(axis=(1, 2, 3))[:, None] * state["weights"][None]


@pytest.mark.parametrize("stream", [False, True])
def test_a_data_set_is_freed_with_its_run(tmp_path, stream):
    run = tiny.cheap(tmp_path, **{"hardware.stream": stream})
    references = weakref.ref(run.dataset), weakref.ref(run.dataset.images)
    del run
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_a_solved_method_is_fitted_again_only_when_its_data_changes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    calls = []

    def solve(task, config, dataset):
        calls.append(dataset)
        if len(calls) == 2:
            raise wd.UserError("no fit")
        owners = (0,) * len(calls) + (1,)
        return Solution({"weights": np.ones(len(owners))}, owners, {"metrics": {"own": score(1)}})

    build = lambda task, config: wd.Learner(None, None, mean_pixel)  # noqa: E731
    wd.register_method("solved", wd.Method(build, solve=solve))

    def fit(name="a.npz", workdir=None):
        return tiny.train(workdir, "rank", data=name, method="solved")

    write_data("a.npz")
    first = fit()
    assert fit().model().owners == (0, 1)
    assert len(calls) == 1
    write_data("a.npz", seed=1)
    with pytest.raises(wd.UserError, match="no fit"):
        fit()
    assert wd.load(first.workdir).model().encode(np.ones((1, 8, 8, 1))).tolist() == [[1, 1]]
    assert fit().workdir == first.workdir
    run = wd.load(first.workdir)
    assert run.model().code_names == ("factor_0_0", "factor_0_1", "factor_0_2", "factor_1")
    (scored,) = run.evaluate("modularity", quiet=True)["models"]
    assert (scored["status"], set(scored["metrics"])) == ("finished", {"own", "modularity"})
    with pytest.raises(wd.UserError, match="holds another run"):
        fit(write_data("b.npz"), first.workdir)


def test_a_model_is_pure_functions_that_jit_and_differentiate(gan_folder):
    model = wd.load(gan_folder).model()
    pure, z = model.pure(), np.random.default_rng(0).standard_normal((3, 6)).astype(np.float32)
    assert not any("moments" in name or "discriminators" in name for name in pure.params)
    images = jax.jit(pure.generate)(pure.params, z)
    np.testing.assert_allclose(images, model.generate(z), atol=1e-5)

    def round_trip(params, z):
        return pure.encode(params, pure.generate(params, z)).sum()

    slopes, slope = jax.jit(jax.grad(round_trip, (0, 1)))(pure.params, z)
    step = 0.01 * np.sign(slope)
    rise = (model.encode(model.generate(z + step)) - model.encode(model.generate(z - step))).sum()
    assert rise == pytest.approx(2 * float((slope * step).sum()), rel=0.1)
    assert {name.split(".")[0] for name, x in slopes.items() if x.any()} == {"generator", "encoder"}
