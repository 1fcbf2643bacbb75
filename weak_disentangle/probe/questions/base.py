"""What the probe asks of a kind of question. The rest of it never asks which kind it holds."""

import dataclasses
from collections.abc import Iterator
from typing import Any, Literal, Protocol

import numpy as np

from weak_disentangle.judgements.judgements import Judgements, Relation
from weak_disentangle.probe.basis import Design

PARTNERS = 3  # How many pairs a labelled image is put first in.
Pair = tuple[int, int]


class Fit(Protocol):
    """One factor's codes, linear in a design of R columns."""

    @property
    def design(self) -> Design: ...

    @property
    def judgements(self) -> Judgements: ...

    @property
    def weights(self) -> np.ndarray:
        """(R, codes)"""

    @property
    def doubt(self) -> np.ndarray:
        """(rows,) the probability that each is a mistake, given all the others."""

    @property
    def scatter(self) -> np.ndarray:
        """(codes,) the variance that a code has besides that of its weights."""

    @property
    def uncertainty(self) -> float:
        """The mean posterior variance of a code, as a share of its own variance over the images."""

    @property
    def reliability(self) -> float:
        """The share of the factor's variance that its code holds."""

    @property
    def confounding(self) -> float:
        """The share of the factor's variance that goes with the ignored columns."""

    def root(self) -> np.ndarray:
        """(R, r), whose product with its transpose is the covariance of each code's weights."""

    def without(self, rows: np.ndarray) -> np.ndarray:
        """(R, codes) the weights if the rows of that mask had not been given. It is quick."""


class Chooser(Protocol):
    def best(
        self, watched: np.ndarray, pairs: np.ndarray, rng: np.random.Generator
    ) -> Iterator[Pair]:
        """Pairs of images, best first. `pairs` (C, 2) are places among the first of `watched`."""


class Question(Protocol):
    kind: Literal["ordered", "category"]
    chance: float  # The accuracy of a code that knows nothing.
    yes: Relation  # The answer that `signal` rises with,
    no: Relation  # and its opposite. Any other answer is left out of an accuracy.

    def fit(
        self, design: Design, judgements: Judgements, start: Any, ends: np.ndarray | None
    ) -> Fit:
        """An earlier fit as `start` lends its regularisation and blocks, which is quicker."""

    def probability(self, fit: Any, pairs: np.ndarray) -> np.ndarray:
        """(n, 2) images -> (n,) the probability of `yes`."""

    def as_pairs(self, judgements: Judgements, whole: Judgements | None = None) -> Judgements:
        """With the labels as judgements of pairs. Given the `whole` that these are part of, with
        any further pairs that a test needs.
        """

    def signal(self, codes: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """(N, codes) and (n, 2) images -> (n,) how strongly the codes say `yes`."""

    def credit(self, signal: np.ndarray, yes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(n,) each pair's credit from 0 to 1, and (n,) its side. The accuracy is the mean over
        the sides of their mean credit.
        """

    def choose(self, fit: Any, open_: np.ndarray) -> Chooser:
        """`open_` (m, 2) are pairs that were asked, and count as if they had an answer."""


@dataclasses.dataclass(frozen=True, eq=False)
class JudgedFactor:
    name: str
    question: Question
    judgements: Judgements  # As `Judgements.about` gives them.
    numbers_as_names: bool = False  # Whether that was a guess about its labels.
    ends: np.ndarray | None = None  # (R,) weights that run from its low end to its high one.

    def fit(self, design: Design, rows: np.ndarray | None = None, start: Fit | None = None) -> Fit:
        """To all of its judgements, or to those that `rows` choose."""
        given = self.judgements if rows is None else self.judgements.take(rows)
        return self.question.fit(design, given, start, self.ends)

    def says_the_same_as(self, other: "JudgedFactor") -> bool:
        """Whether a fit to one is a fit to the other."""
        same_ends = np.array_equal(self.ends, other.ends)  # type: ignore[arg-type]
        return (
            self.question is other.question
            and same_ends
            and all(
                np.array_equal(getattr(self.judgements, key), getattr(other.judgements, key))
                for key in ("images", "relations", "judges", "classes", "matched", "at_random")
            )
        )


def ring(order: np.ndarray) -> np.ndarray:
    """(n, 2): each with the next few, round the end, and no pair twice."""
    steps = np.arange(1, min(PARTNERS, (len(order) - 1) // 2) + 1)
    later = order.take(np.arange(len(order))[:, None] + steps, mode="wrap")
    return np.stack([np.repeat(order, len(steps)), later.ravel()], axis=1)
