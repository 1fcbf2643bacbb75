"""A factor's two ends are a prior that judgements can overrule."""

import numpy as np
import pytest
from probe import world
from probe.world import FEATURES, JUDGED, SIZE

from weak_disentangle.backbones.blocks import Block
from weak_disentangle.errors import Notice
from weak_disentangle.judgements.questions import Prompt
from weak_disentangle.judgements.table import ImageTable
from weak_disentangle.probe.probe import Probe

BLOCKS = (Block("other", 24, 1, "class"), Block("embedding", 24, 2, "embedding"), world.BLOCKS[2])
_rng = np.random.default_rng(3)
_LARGE = FEATURES[:, 24:48].T @ SIZE / len(SIZE) + 0.6 * _rng.standard_normal(24)
MEANINGS = {"large": _LARGE, "small": -_LARGE, "left": np.eye(24)[0], "right": np.eye(24)[1]}
MEANINGS["left"] = MEANINGS["right"] + np.linalg.svd((FEATURES[:, 24:48].T @ np.c_[SIZE]).T)[2][3]
PATHS = [f"/{i}.png" for i in range(JUDGED)]


def text(sentences):
    return np.array([next(x for word, x in MEANINGS.items() if word in each) for each in sentences])


def fitted(count, *ends, seed=0, text=text, **examples):
    prompts = [Prompt("size", "rank", *ends, **examples)] if ends or examples else []
    rows, table = (
        world.ranks(SIZE, count, seed, wrong=0.1).judgements,
        ImageTable(PATHS, paths=PATHS),
    )
    return Probe.fit(FEATURES[:JUDGED], BLOCKS, rows, table, prompts, text)


def quality(count, *ends, **examples):
    probes = (fitted(count, *ends, seed=seed, **examples) for seed in range(4 if count else 1))
    return np.mean(
        [np.corrcoef(x.transform(FEATURES[JUDGED:])[:, 0], SIZE[JUDGED:])[0, 1] for x in probes]
    )


def test_words_alone_give_an_untested_code_with_an_uncertainty():
    probe = fitted(0, "small", "large")
    (factor,) = probe.verdict()["factors"]
    assert quality(0, "small", "large") > 0.7 and factor["status"] == "untested"
    assert "ends alone" in factor["headline"] and "100 random" in factor["next_step"]["sentence"]
    assert np.linalg.norm(probe.design.values @ probe.uncertainty(0)[0], axis=1).mean() > 0.5
    pairs = probe.choose("size", np.arange(JUDGED), np.zeros((0, 2)), np.random.default_rng(0))
    assert probe.can_choose("size") and len(set(next(pairs))) == 2


def test_a_few_judgements_do_better_with_words():
    assert quality(10, "small", "large") > max(
        quality(10) + 0.05, quality(0, "small", "large") - 0.01
    )


@pytest.mark.parametrize(
    ("ends", "effect"),
    [
        (("small", "large"), "helped"),
        (("large", "small"), "backwards"),
        (("left", "right"), "did nothing"),
    ],
)
def test_judgements_overrule_words_and_the_verdict_says_what_they_did(ends, effect):
    assert quality(100, *ends) > quality(100) - 0.02
    (factor,) = fitted(60, *ends).verdict()["factors"]
    assert factor["ends"]["effect"] == effect and effect in " ".join(factor["sentences"])


def test_example_images_are_ends_too():
    order = np.argsort(SIZE[:JUDGED])
    low, high = (tuple(PATHS[i] for i in some) for some in (order[:3], order[-3:]))
    assert quality(0, low_images=low, high_images=high) > 0.7


def test_a_backbone_that_reads_no_text_says_so():
    with pytest.warns(Notice, match="only label the judging page"):
        probe = fitted(50, "small", "large", text=None)
    np.testing.assert_array_equal(probe.codes, fitted(50).codes)
