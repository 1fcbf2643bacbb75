"""Compares every two groups of a column on one factor."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from weak_disentangle.errors import UserError, unknown
from weak_disentangle.io.text import counted, fold, tidy
from weak_disentangle.judgements.judgements import GREATER, LESS, SAME, Judgements
from weak_disentangle.judgements.table import ImageTable
from weak_disentangle.probe.contrast import cautions, record, telling
from weak_disentangle.probe.contrast.asking import read_mark
from weak_disentangle.probe.contrast.groups import (
    MOST_GROUPS,
    Crossing,
    Partition,
    groups_of,
    strata_of,
)
from weak_disentangle.probe.contrast.intervals import Uncertain
from weak_disentangle.probe.contrast.powered import CrossFit, Powered, compare
from weak_disentangle.probe.orders import IMPLIED
from weak_disentangle.probe.probe import Probe

LEVEL = 0.95
FEWEST_JUDGEMENTS = 20
FEWEST_SPECIMENS = 3
MANY_STRATA = 6  # From so many on they are a sample, as animals are, and not given, as cameras are.
FEWEST_SETS = 10
NARROWER = 0.75  # The width, as a share of the present one, for which advice is given.


class _Sample(NamedTuple):
    """The judgements that test one comparison, each with its image of group a first."""

    a: int
    b: int
    crossing: Crossing
    pairs: np.ndarray  # (n, 2)
    answers: np.ndarray  # (n,) 1, 0, or 1/2 for a tie.
    unmarked: int  # Of these, the rows that do not say how they were asked.
    unused: int  # Rows that cross the groups, and are no random sample of this comparison's pairs.


@dataclasses.dataclass(frozen=True, eq=False)
class Grouping:
    """Who is compared with whom."""

    table: ImageTable
    groups: Partition
    within: str | None
    strata: np.ndarray  # (N,)
    specimens: np.ndarray  # (N,)
    specimen: str | None  # The column that names them.
    sampled_strata: bool
    lookalikes: np.ndarray | None = None  # (N,) sets of images that may be one specimen.

    @classmethod
    def of(
        cls,
        table: ImageTable,
        by: str,
        within: str | None = None,
        only: Sequence[str] = (),
    ) -> "Grouping":
        """`only` chooses groups, and their order."""
        groups = _chosen(table, by, only) if only else groups_of(table, by)
        strata, within = strata_of(table, within, groups), within and table.name_of(within)
        grouped = (groups.of_image >= 0) & (strata >= 0)
        cells = np.unique(np.stack([strata, groups.of_image], axis=1)[grouped], axis=0)
        sampled = bool(np.sum(np.bincount(cells[:, 0]) > 1) >= MANY_STRATA)
        if sampled and not table.specimen:
            own = np.where(strata < 0, strata.max() + 1 + np.arange(len(table)), strata)
            return cls(table, groups, within, strata, own, within, sampled)
        return cls(table, groups, within or None, strata, table.specimens, table.specimen, sampled)

    def with_lookalikes(self, sets: np.ndarray) -> "Grouping":
        """Where no specimens are named, the images of one of the `sets` (N,) may err together. A
        handful of sets are rather the steps of a factor.
        """
        apt = not self.specimen and FEWEST_SETS <= len(np.unique(sets)) < len(sets)
        return dataclasses.replace(self, lookalikes=sets) if apt else self

    @property
    def clusterings(self) -> list[np.ndarray]:
        """Each (N,) is a way in which pairs may depend on each other."""
        coarser = self.sampled_strata and self.specimen != self.within
        others = [self.strata if coarser else None, self.lookalikes]
        return [self.specimens, *(each for each in others if each is not None)]

    def count(self, images: np.ndarray) -> int:
        """How many specimens these images show."""
        return len(np.unique(self.specimens[images]))

    def sample(self, rows: Judgements, a: int, b: int) -> _Sample:
        """Of `rows`, which are first answers to comparisons."""
        sides = self.groups.of_image == a, self.groups.of_image == b
        crossing = Crossing.of(*sides, self.specimens, self.strata, paired=bool(self.within))
        turned = sides[1][rows.images[:, 0]]
        pairs = np.where(turned[:, None], rows.images[:, ::-1], rows.images)
        answers = np.where(rows.relations == SAME, 0.5, (rows.relations == GREATER) != turned)
        marks, which = np.unique(rows.asked.astype(str), return_inverse=True)
        fitting = np.array([self._draws_from(mark, crossing) for mark in marks.tolist()], bool)
        used = rows.at_random & fitting[which] & (crossing.weights(pairs) > 0)
        crosses = sides[0][pairs[:, 0]] & sides[1][pairs[:, 1]]
        unmarked, unused = np.sum(used & (rows.asked == "")), np.sum(crosses & ~used)
        return _Sample(a, b, crossing, pairs[used], answers[used], int(unmarked), int(unused))

    def _draws_from(self, mark: str, crossing: Crossing) -> bool:
        """Whether pairs with this mark were drawn from all of `crossing`. A column of another name
        will do if it divides the images alike, as the folders may.
        """
        between, within = read_mark(mark)
        try:
            apart, together = (x and Partition.by(self.table, x) for x in (between, within))
        except UserError:
            return False
        images = np.flatnonzero(crossing.first + crossing.second)
        return all(
            _divide_alike(theirs.of_image[images], ours[images])
            for theirs, ours in [(apart, self.groups.of_image), (together, self.strata)]
            if theirs
        )


def contrast(
    grouping: Grouping,
    rows: Judgements,
    codes_from: Callable[[np.ndarray], np.ndarray],
    comparisons: int | None = None,
) -> record.Contrasts:
    """`rows` are those of one ordered factor, as `Judgements.about` gives them. `codes_from` fits
    to the rows of a mask (n,), and gives every image's code (N,). `comparisons` is how many the
    whole study makes, if it makes others than these.
    """
    groups, table, factor = grouping.groups, grouping.table, rows.factor_names[0]
    first = rows.as_first()
    first = first.take(np.isin(first.relations, (GREATER, LESS, SAME)) & ~first.matched)
    couples = itertools.combinations(range(len(groups.names)), 2)
    samples, unanswered = [], list[record.Unanswered]()
    for sample in (grouping.sample(first, a, b) for a, b in couples):
        if lacking := _lacking(grouping, sample):
            unanswered.append(lacking)
        else:
            samples.append(sample)
    if comparisons is not None and comparisons < max(len(samples), 1):
        made = counted(max(len(samples), 1), "comparison")
        raise UserError(f"--comparisons is {comparisons}, and this alone makes {made}.")
    comparisons = comparisons or len(samples)

    found: record.Contrasts = {
        "version": record.VERSION,
        "factor": factor,
        "by": groups.column,
        "within": grouping.within,
        "specimen": grouping.specimen,
        "level": LEVEL,
        "comparisons": comparisons,
        "groups": [
            {"name": name, "images": int(inside.sum()), "specimens": grouping.count(inside)}
            for name, inside in ((x, groups.of_image == k) for k, x in enumerate(groups.names))
        ],
        "contrasts": [],
        "unanswered": unanswered,
        "sentences": [],
        "warnings": [],
    }
    if not samples:
        return found
    with threadpool_limits(1, "blas"):  # On matrices this small its threads only cost time.
        fitted = CrossFit.of(groups.of_image, rows.images, codes_from)
    found["contrasts"] = [_answer(grouping, x, fitted, comparisons, factor) for x in samples]
    found["sentences"] = telling.estimand(
        found, grouping.sampled_strata, grouping.lookalikes is not None
    )
    found["sentences"] += telling.sources(
        unmarked=sum(x.unmarked for x in samples),
        unused=sum(x.unused for x in samples),
        ungrouped=int(np.sum(Partition.by(table, groups.column).of_image < 0)),
        column=groups.column,
    )
    found["warnings"] = _warnings(grouping, samples, factor)
    return found


def refitting(probe: Probe, rows: Judgements) -> Callable[[np.ndarray], np.ndarray]:
    """`codes_from`, by a probe that was fitted to `rows` and to no other factor."""
    (factor,), (whole,) = probe.joint.factors, probe.joint.fits

    def codes_from(chosen: np.ndarray) -> np.ndarray:
        # The probe has left out some rows, and made copies of an image one. Lines tell its rows.
        kept = ~np.isin(factor.judgements.lines, rows.lines[~chosen])
        kept &= factor.judgements.asked != IMPLIED  # Those follow from the held-out rows too.
        codes = probe.design.values @ factor.fit(probe.design, kept, whole).weights[:, 0]
        return codes / (codes.std() or 1)

    return codes_from


def _chosen(table: ImageTable, by: str, only: Sequence[str]) -> Partition:
    groups = Partition.by(table, by)
    places = {fold(name): k for k, name in enumerate(groups.names)}
    for name in only:
        if fold(tidy(name)) not in places:
            raise unknown(f"value of {groups.column}", name, groups.names[:50])
    kept = list(dict.fromkeys(places[fold(tidy(name))] for name in only))
    if not 2 <= len(kept) <= MOST_GROUPS:
        raise UserError(f"--groups takes 2 to {MOST_GROUPS} different values, with commas between.")
    numbers = np.full(len(groups.names) + 1, -1)
    numbers[kept] = range(len(kept))
    return Partition(groups.column, numbers[groups.of_image], [groups.names[k] for k in kept])


def _divide_alike(one: np.ndarray, other: np.ndarray) -> bool:
    cells = len(np.unique(np.stack([one, other], axis=1), axis=0))
    return bool((one >= 0).all()) and cells == len(np.unique(one)) == len(np.unique(other))


def _lacking(grouping: Grouping, sample: _Sample) -> record.Unanswered | None:
    """Why the comparison cannot be made, if it cannot."""
    names, within = [grouping.groups.names[k] for k in (sample.a, sample.b)], grouping.within
    sides, count = (sample.crossing.first, sample.crossing.second), len(sample.pairs)

    def lacks(what: Literal["judgements", "specimens"], why: str) -> record.Unanswered:
        return {"a": names[0], "b": names[1], "judgements": count, "lacks": what, "why": why}

    if not sides[0].any():
        return lacks("specimens", telling.no_partners(names, within))
    for name, side in zip(names, sides, strict=True):
        if (held := grouping.count(side > 0)) < FEWEST_SPECIMENS:
            return lacks("specimens", telling.few_specimens(name, held, FEWEST_SPECIMENS, within))
    if count < (needed := min(FEWEST_JUDGEMENTS, len(sample.crossing.listed[0]))):
        return lacks("judgements", telling.few_judgements(count, needed, sample.unused, within))
    for name, images in zip(names, sample.pairs.T, strict=True):
        if (shown := grouping.count(images)) < FEWEST_SPECIMENS:
            return lacks("judgements", telling.few_judged(name, shown))
    return None


def _answer(
    grouping: Grouping, sample: _Sample, fitted: CrossFit, comparisons: int, factor: str
) -> record.Contrast:
    found = compare(sample.crossing, sample.pairs, sample.answers, fitted, grouping.clusterings)

    def bounded(estimate: Uncertain) -> record.Bounded:
        low, high = estimate.interval(1 - (1 - LEVEL) / comparisons)  # Bonferroni's correction.
        return {"value": estimate.value, "low": low, "high": high}

    sizes = [grouping.count(side > 0) for side in (sample.crossing.first, sample.crossing.second)]
    one: record.Contrast = {
        "a": grouping.groups.names[sample.a],
        "b": grouping.groups.names[sample.b],
        **bounded(found.joint),
        "p": min(1.0, comparisons * found.joint.p_value()),
        "judgements": len(sample.pairs),
        "specimens": sizes,
        "alone": bounded(found.alone),
        "codes_alone": found.codes_alone,
        "worth": round(found.worth * len(sample.pairs)),
        "narrowing": _narrowing(found, sample, sizes),
        "headline": "",
        "sentences": [],
    }
    one["headline"], one["sentences"] = telling.headline(one, factor), telling.details(one)
    return one


def _narrowing(found: Powered, sample: _Sample, specimens: list[int]) -> record.Narrowing:
    """The variance has a part that falls with the judgements, and one that falls with specimens."""
    share, count = min(found.of_judging / found.joint.variance, 1), len(sample.pairs)
    most, cut = 1 - math.sqrt(1 - share), 1 - NARROWER**2
    spent = len(np.unique(sample.pairs, axis=0)) > len(sample.crossing.listed[0]) / 2
    by_judging = share > 0.6 and not spent
    times = share / (share - cut) if by_judging else 1 / NARROWER**2
    return {
        "by": "judgements" if by_judging else "specimens",
        "judgements": 10 * math.ceil(times * count / 10),
        "specimens": specimens if by_judging else [math.ceil(times * n) for n in specimens],
        "most_by_judging": most,
    }


def _warnings(grouping: Grouping, samples: list[_Sample], factor: str) -> list[str]:
    table, groups = grouping.table, grouping.groups
    given = [name for name in (groups.column, grouping.within) if name]
    others = [*given, grouping.specimen or ""]
    warnings, strongest = list[str](), dict[str, tuple[float, _Sample]]()
    for sample in samples:
        for name, share in cautions.coinciding(table, others, sample.crossing, grouping.specimens):
            if share > strongest.get(name, (0,))[0]:
                strongest[name] = share, sample
        warnings += cautions.not_at_random(table, given, sample.crossing, sample.pairs)
    for name, (share, sample) in strongest.items():
        words = table.columns[name].dtype.kind != "f" or len(np.unique(table.columns[name])) < 5
        couple = groups.names[sample.a], groups.names[sample.b]
        warnings.append(
            telling.coincides(name, couple, share, factor, words and not grouping.within)
        )
    if groups.column in table.ignore:
        warnings.append(telling.ignored(groups.column))
    return list(dict.fromkeys(warnings))
