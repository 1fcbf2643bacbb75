"""From all the judgements to each factor's own, and the question that it answers."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from weak_disentangle.io.text import fold
from weak_disentangle.judgements.judgements import GREATER, LESS, SAME, Judgements
from weak_disentangle.judgements.questions import Prompt
from weak_disentangle.probe.basis import Design
from weak_disentangle.probe.orders import with_implied
from weak_disentangle.probe.questions.base import JudgedFactor
from weak_disentangle.probe.questions.category import CATEGORY, labels_are_names
from weak_disentangle.probe.questions.ordered import ORDERED


def list_factors(
    design: Design,
    judgements: Judgements,
    prompts: Sequence[Prompt] = (),
    numbers: str = "auto",
    measured: Collection[str] = (),
    ends: Mapping[str, np.ndarray] | None = None,
) -> list[JudgedFactor]:
    """Those that some row speaks of, or that have `ends`, which are by folded name."""
    kinds, ends, found = {fold(prompt.factor): prompt.kind for prompt in prompts}, ends or {}, []
    named = set(map(fold, judgements.factor_names))
    more = [prompt.factor for prompt in prompts if fold(prompt.factor) in ends.keys() - named]
    judgements = judgements.with_factors([*judgements.factor_names, *more])
    for k, name in enumerate(judgements.factor_names):
        if judgements.factors[:, k].any() or fold(name) in ends:
            kind = "rank" if fold(name) in ends else kinds.get(fold(name), "")
            factor = _factor(
                design, judgements.about(k), kind, "ordered" if name in measured else numbers
            )
            found.append(dataclasses.replace(factor, ends=ends.get(fold(name))))
    return found


def _factor(design: Design, rows: Judgements, kind: str, numbers: str) -> JudgedFactor:
    """It is ordered if any row ranks it, or its labels are numbers and no mere names."""
    (name,), levels = rows.factor_names, rows.levels[0] if rows.levels else ()
    words = len(levels) > 0 and isinstance(levels[0], str)
    if kind == "rank" or np.isin(rows.answers, (GREATER, LESS)).any():
        return JudgedFactor(name, ORDERED, _words_as_ties(rows) if words else with_implied(rows))
    if kind == "share" or words or not len(rows.labels) or numbers == "names":
        return JudgedFactor(name, CATEGORY, rows)
    as_names = numbers == "auto" and labels_are_names(design, rows)
    return JudgedFactor(name, CATEGORY if as_names else ORDERED, rows, as_names)


def _words_as_ties(rows: Judgements) -> Judgements:
    """For a ranked factor whose labels are words, such as small and large. Their alphabetical
    order means nothing, so all they say is that images with one word are about equal.
    """
    order = np.lexsort([np.random.default_rng(0).random(len(rows.labels)), rows.labels])
    links = np.stack([order[:-1], order[1:]], axis=1)
    return rows.with_pairs(rows.labelled[links[np.equal(*rows.labels[links].T)]], SAME)
