"""The Study view: how each judge is doing, the protocol, and the factors' wording."""

import re
from collections import Counter, defaultdict

import numpy as np
from scipy import stats

from weak_disentangle.io.text import natural_order
from weak_disentangle.judge.session import Session
from weak_disentangle.judge.showing import Json
from weak_disentangle.judge.study import Factor
from weak_disentangle.judgements.judgements import EQUAL, GREATER, LESS, SAME, Judgements
from weak_disentangle.probe import reliability

BIAS_LEVEL = 0.01  # How often a judge with no bias for a side is said to have one.
_SECONDS = re.compile(r"[0-9]+([.,][0-9]+)?")  # A spreadsheet may have saved a decimal comma.


def overview(session: Session) -> Json:
    store, study = session.store, session.study
    with session.reading():
        answers, factors = store.is_answer(), list(study.factors)
        rows, seconds = store.judgements.take(answers), store.notes["seconds"][answers]
        links = study.plan.links.copy()
        found: Json = {
            "quota": study.plan.quota,
            "overlap": study.overlap,
            "factors": [_factor(session, factor) for factor in factors],
        }
        in_turn = study.in_turn
    rows = rows.with_factors([factor.name for factor in factors]).as_first()
    with_self, with_others = agreement(rows)
    judges = []
    for name in sorted({*links, *rows.judges}, key=natural_order):
        own = rows.judges == name
        counts = rows.factors[own].sum(axis=0).tolist()
        times = [float(x.replace(",", ".")) for x in seconds[own] if _SECONDS.fullmatch(x)]
        judges.append(
            {
                "name": name,
                "key": links.get(name),
                "quotas": {f.name: f.quotas[name] for f in factors if name in f.quotas},
                "progress": [
                    {"factor": factor.name, "done": done, "quota": study.quota(name, factor)}
                    for factor, done in zip(factors, counts, strict=True)
                    if done or factor in in_turn
                ],
                "seconds": float(np.median(times)) if times else None,
                "self": _share(with_self[name]),
                "others": _share(with_others[name]),
                "first": side_bias(rows.take(own)),
            }
        )
    for k, (factor, shown) in enumerate(zip(factors, found["factors"], strict=True)):
        shown["agreement"] = reliability.of_judges(rows.about(k), factor.kind == "rank")[
            "sentences"
        ]
    return found | {"judges": judges}


def agreement(rows: Judgements) -> tuple[dict[str, list[float]], dict[str, list[float]]]:
    """By judge, for each pair that they answered twice, whether they said the same. Then, for each
    pair that others answered too, the share of those who did. A tie is an answer like any other.
    """
    said = np.where(rows.relations == EQUAL, SAME, rows.relations)
    turned = (rows.images[:, 0] > rows.images[:, 1]) & (said <= LESS)
    said = np.where(turned, GREATER + LESS - said, said)
    row, factor = np.nonzero(rows.factors)
    units = np.column_stack([factor, np.sort(rows.images[row], axis=1)])
    _, unit, sizes = np.unique(units, axis=0, return_inverse=True, return_counts=True)
    votes: dict[int, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for i in np.flatnonzero(sizes[unit] > 1):
        votes[unit[i]][rows.judges[row[i]]].append(said[row[i]])
    with_self, with_others = defaultdict(list), defaultdict(list)
    for by_judge in votes.values():
        firsts = Counter(own[0] for own in by_judge.values())
        for judge, own in by_judge.items():
            if len(own) > 1:
                with_self[judge].append(float(own[0] == own[1]))
            if len(by_judge) > 1:
                with_others[judge].append((firsts[own[0]] - 1) / (len(by_judge) - 1))
    return with_self, with_others


def side_bias(rows: Judgements) -> Json:
    """Sides are random, so a judge with no bias chooses the first image half of the time."""
    choices = rows.relations[(rows.asked != "") & (rows.relations <= LESS)] == GREATER
    biased = len(choices) and stats.binomtest(choices.sum(), len(choices)).pvalue < BIAS_LEVEL
    return _share(choices.tolist()) | {"biased": bool(biased)}


def _share(values: list[float]) -> Json:
    return {"value": float(np.mean(values)) if values else None, "count": len(values)}


def _factor(session: Session, factor: Factor) -> Json:
    prompt, gallery = factor.prompt, session.gallery
    examples = {"low_image": prompt.low_images, "high_image": prompt.high_images}
    return {
        "name": factor.name,
        "in_turn": factor in session.study.in_turn,
        "count": int(np.sum(session.store.on(factor.name) & session.store.is_answer())),
        "removable": session.study.is_removable(factor),
        "fields": {"name": factor.name, "kind": factor.kind, "low": prompt.low, "high": prompt.high}
        | {"question": prompt.question, "instructions": prompt.instructions}
        | {k: " | ".join(gallery.name(gallery.example(p)) for p in v) for k, v in examples.items()},
    }
