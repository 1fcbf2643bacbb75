"""Training, `evaluate`, `score_encoder` and `score_codes` give one answer for one input."""

import numpy as np
import pytest
from PIL import Image

import weak_disentangle as wd
from weak_disentangle.judgements.pairs import Pairs
from weak_disentangle.scores.encoder import score_dataset
from weak_disentangle.scores.protocol import RANKING, Protocol
from weak_disentangle.scores.selection import merit
from weak_disentangle.scores.truth import truth_of

pytestmark = pytest.mark.filterwarnings("ignore::weak_disentangle.errors.Notice")


def test_all_four_agree_and_noise_is_not_consistent(tmp_path):
    rng = np.random.default_rng(0)
    length, size = rng.random(400), rng.integers(4, size=400)
    kind = rng.choice(["oak", "elm", "ash"], 400)
    for i in range(400):
        Image.fromarray(rng.integers(256, size=(16, 16, 3), dtype="u1")).save(tmp_path / f"{i}.png")
    rows = [f"{i}.png,{length[i]},{size[i]},{kind[i]}" for i in range(400)]
    (tmp_path / "labels.csv").write_text("\n".join(["image,length,size,kind", *rows]))
    settings = {"data": str(tmp_path / "labels.csv"), "steps": 2, "held_out": 0.5}
    run = wd.train("label:factor=all", settings, workdir=tmp_path / "run", quiet=True)

    (trained,) = run.scores["models"]
    (evaluated,) = wd.load(run.workdir).evaluate("quick", quiet=True)["models"]
    model, data, options = run.model(), run.dataset, {"align": "order", "metrics": "quick"}
    encoded = wd.score_encoder(model.encode, data, **options)
    held_out = data.split_rows(held_out=True)
    which = [int(data.image_names[row].removesuffix(".png")) for row in held_out]
    labels = {"length": length[which], "size": size[which], "kind": kind[which]}
    coded = wd.score_codes(model.encode(data.images.read(held_out)), labels, **options)

    def scores(result):
        kinds = "consistency", "restrictiveness", "ranking_accuracy"
        return [*(one for kind in kinds for one in result[kind]), *result["metrics"].values()]

    for other in (evaluated, encoded, coded):
        assert other["protocol"] == trained["protocol"]
        for found, wanted in zip(scores(other), scores(trained), strict=True):
            assert found == pytest.approx(wanted, abs=1e-4)
    assert [one["value"] for one in trained["consistency"]] == pytest.approx([0] * 3, abs=0.15)
    assert "no order" in trained["ranking_accuracy"][2]["why"]


@pytest.mark.parametrize("rows", [10, 20, 40, 60, 100])
def test_noise_on_one_continuous_label_is_near_zero_or_undefined(make_data, rows):
    rng, values = np.random.default_rng(0), []
    labels = rng.permutation(rows)[:, None]
    data = make_data(labels, levels=((np.arange(rows) / rows).tolist(),))
    for _ in range(300):
        result = score_dataset(lambda x: rng.normal(size=len(x)), data, (0,), Protocol(()))
        values.append(result["consistency"][0]["value"])
    assert values == [None] * 300 if rows < 30 else abs(np.mean(values)) < 0.05


def test_copies_of_an_image_do_not_make_noise_consistent(make_data, read):
    labels, originals = np.arange(160)[:, None] // 2, np.arange(160) // 2 * 2
    data = make_data(labels, originals=originals, held_out=labels[:, 0] < 40)
    result = score_dataset(lambda x: np.sin(read(x)), data, (0,), Protocol(()))
    assert "too few pairs" in result["consistency"][0]["why"]


@pytest.fixture
def compared(make_data, grid):
    factors, rng = grid(10, 30), np.random.default_rng(0)
    rows = rng.integers(300, size=(4000, 2))
    order = np.sign(factors[rows[:, 0], 0] - factors[rows[:, 1], 0])
    pairs = {"rank": Pairs.on((0,), 2, rows, order)}
    return make_data(factors, factors=None, pairs=pairs, held_out=factors[:, 1] < 10)


def test_a_checkpoint_is_chosen_on_other_images_than_those_reported(compared):
    choosing, reporting = (truth_of(compared, part) for part in ("choosing", "reporting"))
    held_out = compared.split_rows(held_out=True)
    assert sorted([*choosing.table.rows, *reporting.table.rows]) == list(held_out)
    assert np.isin(reporting.pairs["rank"].rows, reporting.table.rows).all()
    used = choosing.pairs["rank"].rows
    assert not np.isin(used, reporting.table.rows).any()
    assert np.isin(used, held_out).any(axis=1).all()  # Training saw none of these pairs.


@pytest.mark.parametrize("part", ["choosing", "reporting"])
def test_merit_falls_when_an_encoder_only_memorises(compared, read, part):
    def value(encode):
        scores = score_dataset(encode, compared, (0, 1), Protocol((RANKING,), 1000), part=part)
        return merit(scores)["score"]["value"]

    assert value(read) == 1 and value(lambda x: 0 * read(x)) == 0
    assert value(lambda x: np.where(read(x)[:, 1:] < 9.5, 4.5, read(x))) < 0.7
