"""All that is known about one factor: judgements of pairs, and labels."""

import dataclasses
from collections.abc import Callable

import numpy as np

from weak_disentangle.datasets.factors import Levels

GREATER, LESS, SAME, DIFFERENT = range(4)  # What is said of a, against b. A tie is SAME.
PARTNERS = 3  # How many pairs a label, or an image set against strangers, is put first in.


def _nothing() -> np.ndarray:
    return np.zeros(0, int)


@dataclasses.dataclass(frozen=True, eq=False)
class Evidence:
    """P judgements and L labels. A repeated vote is a judgement like any other."""

    pairs: np.ndarray  # (P, 2) images a and b.
    answers: np.ndarray  # (P,)
    ordered: bool  # Whether the factor has a more and a less. If not, it is a category.
    judges: np.ndarray | None = None  # (P,) names or numbers.
    scored: np.ndarray | None = None  # (P,) bool: those that count in the accuracy. All train.
    matched: np.ndarray | None = None  # (P,) bool: change pairs, alike in all but a few factors.
    lines: np.ndarray | None = None  # (P,) in the user's file.
    labelled: np.ndarray = dataclasses.field(default_factory=_nothing)  # (L,) images.
    labels: np.ndarray = dataclasses.field(default_factory=_nothing)  # (L,) classes, in order.
    levels: Levels = ()  # The number or word of each class, to show.

    def __len__(self) -> int:
        return len(self.pairs) + len(self.labelled)

    @property
    def ends(self) -> np.ndarray:
        """(P + L, 2) the images of each judgement, then of each label, whose image is both."""
        return np.concatenate([self.pairs, np.tile(self.labelled[:, None], 2)])

    @property
    def lacks_different(self) -> bool:
        """Whether pairs that share a category have only random ones to be told from."""
        return int(np.sum(self.answers == DIFFERENT)) + len(self.labelled) < 20

    def take(self, chosen: np.ndarray) -> "Evidence":
        """`chosen` is (P + L,) bool."""
        of_pairs, of_labels = np.split(chosen, [len(self.pairs)])
        return dataclasses.replace(
            self._with_notes(lambda column: column[of_pairs]),
            pairs=self.pairs[of_pairs],
            answers=self.answers[of_pairs],
            labelled=self.labelled[of_labels],
            labels=self.labels[of_labels],
        )

    def as_pairs(self) -> "Evidence":
        """The judgements, and then the labels as judgements of pairs."""
        rng, labels = np.random.default_rng(0), self.labels
        links = _ring(rng.permutation(len(labels)))
        if self.ordered:
            first, second = labels[links].T
            answers = np.select([first > second, first < second], [GREATER, LESS], SAME)
        else:  # Of many classes, random pairs would seldom share one.
            by_class = _ring(np.lexsort([rng.random(len(labels)), labels]))
            same, different = by_class[_equal(labels[by_class])], links[~_equal(labels[links])]
            links = np.concatenate([same, different])
            answers = np.repeat([SAME, DIFFERENT], [len(same), len(different)])
        return self.with_pairs(self.labelled[links], answers)

    def with_strangers(self) -> "Evidence":
        """As `as_pairs`, with random pairs of the images added as if called different."""
        strangers = _ring(np.random.default_rng(0).permutation(np.unique(self.ends)))
        return self.as_pairs().with_pairs(strangers, np.full(len(strangers), DIFFERENT))

    def with_words_as_ties(self) -> "Evidence":
        """For a ranked factor whose labels are words, such as small and large. Their alphabetical
        order means nothing, so all they say is that images with one word are about equal.
        """
        order = np.lexsort([np.random.default_rng(0).random(len(self.labels)), self.labels])
        links = np.stack([order[:-1], order[1:]], axis=1)
        links = links[_equal(self.labels[links])]
        return self.with_pairs(self.labelled[links], np.full(len(links), SAME))

    def with_pairs(self, pairs: np.ndarray, answers: np.ndarray) -> "Evidence":
        """In the place of the labels. The new rows have no judge and no line."""
        return dataclasses.replace(
            self._with_notes(lambda column: np.append(column, np.zeros(len(pairs), column.dtype))),
            pairs=np.concatenate([self.pairs, pairs]),
            answers=np.concatenate([self.answers, answers]),
            labelled=_nothing(),
            labels=_nothing(),
        )

    def _with_notes(self, change: Callable[[np.ndarray], np.ndarray]) -> "Evidence":
        """With each optional column changed, if it is there."""
        judges, scored, matched, lines = (
            None if column is None else change(column)
            for column in (self.judges, self.scored, self.matched, self.lines)
        )
        return dataclasses.replace(self, judges=judges, scored=scored, matched=matched, lines=lines)


def _ring(order: np.ndarray) -> np.ndarray:
    """(n, 2): each with the next few, round the end, and no pair twice."""
    steps = np.arange(1, min(PARTNERS, (len(order) - 1) // 2) + 1)
    later = order.take(np.arange(len(order))[:, None] + steps, mode="wrap")
    return np.stack([np.repeat(order, len(steps)), later.ravel()], axis=1)


def _equal(values: np.ndarray) -> np.ndarray:
    return values[:, 0] == values[:, 1]
