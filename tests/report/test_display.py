"""Scores as a data frame, and as a notebook shows them."""

import json
import pickle

import numpy as np

from weak_disentangle.scores.display import Scores
from weak_disentangle.scores.score import score, undefined

RESULT = {
    "consistency": [score(0.9, 0.8, 0.95), undefined("it has no pairs")],
    "restrictiveness": [score(0.5), score(0.6)],
    "sets": [{"factors": [0, 1], "consistency": score(0.7), "restrictiveness": score(0.1)}],
    "metrics": {"mig": score(0.25, chance=0.01)},
    "generator": {"consistency": [score(0.3), score(0.4)]},
}
FACTORS = ["<b>size", "hue"]


def test_scores_stay_a_plain_dict():
    plain = {"factors": FACTORS, **RESULT}
    scores = Scores(plain)
    assert scores == plain and repr(scores) == repr(plain)
    assert json.dumps(scores) == json.dumps(plain) and pickle.loads(pickle.dumps(scores)) == plain


def test_an_encoders_frame_has_a_row_for_every_score():
    scores = Scores(factors=FACTORS, **RESULT)
    values = scores.to_frame().fillna({"factor": ""}).set_index(["score", "factor"])["value"]
    assert len(values) == 9 and np.isnan(values["consistency", "hue"])
    assert values["mig", ""] == 0.25 and values["consistency", "<b>size+hue"] == 0.7
    assert values["generator_consistency", "hue"] == 0.4
    shown = scores._repr_html_()
    assert "0.900 [0.800, 0.950]" in shown and "it has no pairs" in shown and "<b>" not in shown


def test_a_runs_frame_has_each_members_settings():
    members = [
        {"id": f"m{n}", "seed": n, "status": "finished", "settings": {"model.width": 2}, **RESULT}
        for n in range(2)
    ]
    scores = Scores(factors=FACTORS, models=members)
    rows = scores.to_frame().query("score == 'mig'")[["id", "seed", "model.width", "value"]]
    assert rows.to_numpy().tolist() == [["m0", 0, 2, 0.25], ["m1", 1, 2, 0.25]]
    assert "<td>m1</td><td>finished</td><td>0.900</td><td>0.700</td>" in scores._repr_html_()
