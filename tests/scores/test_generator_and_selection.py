"""Generator-based scores, the predictor that stands in for e*, and ranking a sweep."""

import json
from functools import partial

import numpy as np
import pytest
from scipy import special

from weak_disentangle import api
from weak_disentangle.cli.main import main
from weak_disentangle.datasets.dataset import Dataset, Images
from weak_disentangle.datasets.load import load_dataset
from weak_disentangle.errors import Notice, UserError
from weak_disentangle.judgements.pairs import Pairs
from weak_disentangle.scores import oracle
from weak_disentangle.scores.generator import score_generator
from weak_disentangle.scores.oracle import fit_predictor
from weak_disentangle.scores.selection import rank_encoders


def values(result, kind):
    return [score["value"] for score in result[kind]]


def as_images(numbers):
    return numbers[:, None, :, None] / 255


def test_theorem_2_generator_is_consistent_and_not_restrictive(make_data, grid, read):
    def generate(z):
        turned = (z[:, 1] + 1j * z[:, 2]) * np.exp(2j * np.pi * special.ndtr(z[:, 0]))
        return as_images(np.stack([z[:, 0], turned.real, turned.imag], axis=1))

    result = score_generator(generate, (0, 1, 2), make_data(grid(3, 3, 3)), oracle=read)
    assert result["consistency"][0]["value"] == result["consistency"][0]["ceiling"] == 1
    assert result["restrictiveness"][0]["value"] == pytest.approx(0, abs=0.03)


def test_nuisance_latents_are_redrawn_and_untied_latents_matched(make_data, grid, read):
    def generate(z):
        return as_images(z @ np.array([[0, 1], [2, 0], [1, 0]]))

    for owners in ((1, 0, -1), (-1, -1, -1)):
        result = score_generator(generate, owners, make_data(grid(3, 3)), oracle=read)
        assert result["owners"] == [1, 0, -1]
        assert values(result, "consistency") == pytest.approx([0.8, 1], abs=0.015)
        assert values(result, "restrictiveness") == pytest.approx([1, 0.8], abs=0.015)


def test_a_predictor_is_fitted_once_and_reports_its_accuracy(grid, monkeypatch):
    def draw(factors):  # A square at (row, column).
        inside = [np.abs(np.arange(12) - 2 - factors[:, [k]]) < 2 for k in range(2)]
        return (inside[0][:, :, None] & inside[1][:, None, :])[..., None]

    def generate(z):
        return 0.05 + 0.9 * draw(np.floor(8 * special.ndtr(z)))

    factors, fits = np.tile(grid(8, 8), (4, 1)), []
    data = Dataset("squares", Images(draw(factors) * np.uint8(255), 256), "", ("y", "x"), factors)
    monkeypatch.setattr(oracle, "fit_predictor", lambda d: fits.append(d) or fit_predictor(d))
    good, swapped = (score_generator(generate, o, data, samples=1000) for o in ((0, 1), (1, 0)))
    assert len(fits) == 1 and good["oracle"]["accuracy"] == [1, 1]
    assert min(values(good, "consistency")) > 0.98 and max(values(swapped, "consistency")) < 0.1
    json.dumps(good, allow_nan=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    "source", ["scene", "dsprites/dsprites_grid_official_layout.npz", "cars3d_64.npz"]
)
def test_the_predictor_reads_real_data(shared, source):
    real = source != "scene"
    data = load_dataset(str(shared / "data" / source), 64) if real else load_dataset(source, 16)
    about = fit_predictor(data)[1]
    assert min(about["accuracy"] + about["r2"] + about["r2_blurred"]) > 0.88


def test_without_labels_or_an_oracle_nothing_is_measured(make_data, grid):
    result = score_generator(as_images, (0, 1), make_data(grid(3, 3), factors=None))
    assert values(result, "consistency") == [None, None] and "oracle" in result["oracle"]["why"]


def test_a_diverged_generator_is_refused(make_data, grid, read):
    with pytest.raises(UserError, match="not finite"):
        score_generator(lambda z: as_images(z * np.nan), (0, 1), make_data(grid(3, 3)), oracle=read)


def test_selection_orders_by_entanglement_and_lists_failures_last(make_data, grid, read):
    def mixed(amount):
        return lambda x: read(x) @ (np.eye(3) + amount), (0, 1, 2)

    candidates = {
        "diverged": "it diverged",
        "nan": mixed(np.nan),
        "much": mixed(0.3),
        "collapsed": (lambda x: read(x) * [1, 0, 0], (0, 1, 2)),
        "untied": (lambda x: read(x)[:, [2, 1, 1, 0]], None),
        "little": mixed(0.1),
    }
    selection = rank_encoders(candidates, make_data(grid(6, 6, 6)), samples=1000)
    ranked = [(member["id"], member["rank"]) for member in selection["models"]]
    assert ranked[:4] == [("untied", 1), ("little", 2), ("much", 3), ("collapsed", 4)]
    assert ranked[4:] == [("diverged", None), ("nan", None)]
    assert selection["models"][3]["consistency"]["value"] == pytest.approx(1 / 3)
    assert selection["pairs"] == {"source": "fresh", "share": 3000, "change": 3000, "rank": 0}
    json.dumps(selection, allow_nan=False)


def test_the_winners_score_on_fresh_pairs_is_free_of_its_luck(make_data, grid, read):
    """Equally good encoders, each with noise of its own. The best is best by chance alone."""
    data, gaps = make_data(grid(12, 12)), []
    for seed in range(12):
        noise = np.random.default_rng(seed).normal(size=(8, 144, 2))
        noise = (noise - noise.mean(axis=1, keepdims=True)) / noise.std(axis=1, keepdims=True)

        def noisy(x, own):
            return read(x) + 3 * own[np.rint(read(x) @ [12, 1]).astype(int)]

        candidates = {str(n): (partial(noisy, own=own), (0, 1)) for n, own in enumerate(noise)}
        selection = rank_encoders(candidates, data, samples=50, seed=seed)
        found, scores = selection["confirmation"], [x["score"] for x in selection["models"]]
        assert (found["id"], found["source"]) == (selection["best"], "fresh")
        gaps.append(scores[0]["value"] - found["score"]["value"])
    assert np.mean(gaps) > 0.03


def test_selection_is_not_fooled_by_memorised_training_pairs(make_data, grid, read):
    factors, rng = grid(10, 20), np.random.default_rng(0)
    rows = rng.integers(200, size=(2000, 2))
    order = np.sign(factors[rows[:, 0], 0] - factors[rows[:, 1], 0])
    pairs = {"rank": Pairs(rows, np.tile([True, False], (2000, 1)), order)}
    candidates = {
        "memorised": (lambda x: read(x) * (read(x)[:, 1:] > 3.5), (0, 1)),
        "general": (lambda x: read(x) + 2 * np.sin(read(x)[:, 1:]), (0, 1)),
    }
    data = make_data(factors, factors=None, pairs=pairs, held_out=factors[:, 1] < 4)
    assert rank_encoders(candidates, data)["best"] == "general"
    halved = make_data(factors, factors=None, pairs=pairs, held_out=factors[:, 1] < 10)
    assert rank_encoders(candidates, halved)["confirmation"]["source"] == "other_half"
    with pytest.warns(Notice, match="trained on"):
        seen = rank_encoders(candidates, make_data(factors, factors=None, pairs=pairs))
    assert seen["confirmation"] is None
    with pytest.raises(UserError, match="too few pairs"):
        rank_encoders(candidates, make_data(factors, factors=None))


def test_the_select_command_ranks_a_real_sweep(tmp_path, capsys, grid):
    factors = grid(6, 6)
    images = np.zeros((36, 16, 16, 1), np.uint8)
    images[:, :8], images[:, 8:] = 50 * factors.T[..., None, None, None]
    np.savez(tmp_path / "data.npz", images=images, factors=factors)
    workdir = str(tmp_path / "run")
    settings = [f"--config.data={tmp_path / 'data.npz'}", "--config.steps=4", "--config.seeds=2"]
    assert main(["train", "--config=share:factor=0", f"--workdir={workdir}", *settings]) == 0
    capsys.readouterr()
    assert main(["select", f"--workdir={workdir}", "--json"]) == 0
    selection = json.loads(capsys.readouterr().out)
    assert selection == json.loads((tmp_path / "run/selection.json").read_text())
    first, second = selection["models"]
    assert first["score"]["value"] >= second["score"]["value"] and first["step"] == 4
    scored = {model["id"]: model for model in api.load(workdir).scores["models"]}
    labelled = np.mean(values(scored[selection["best"]], "consistency"))
    assert first["consistency"]["value"] == pytest.approx(labelled, abs=0.04)
    assert main(["select", f"--workdir={workdir}"]) == 0
    assert f"Best: {first['id']}" in capsys.readouterr().out
