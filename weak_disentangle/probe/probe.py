"""The probe: named codes that are linear in frozen features, from a few hundred judgements.

`train`, the judging page and `next-pairs` all call this, so one file gives one set of codes and
one verdict. It needs NumPy and SciPy, and no JAX.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Self

import numpy as np

from weak_disentangle.backbones.blocks import Block
from weak_disentangle.errors import unknown
from weak_disentangle.io.text import fold
from weak_disentangle.judgements.judgements import NO_REVIEW, Judgements
from weak_disentangle.judgements.questions import Prompt
from weak_disentangle.judgements.table import ImageTable
from weak_disentangle.probe import choosing, factors, verdict
from weak_disentangle.probe.basis import Basis, Design
from weak_disentangle.probe.joint import JointFit
from weak_disentangle.probe.questions.base import Pair
from weak_disentangle.probe.record import Verdict

UNJUDGED = 2000  # Further images, which show what the features and the codes range over.
TextEncoder = Callable[[list[str]], np.ndarray]


@dataclasses.dataclass(frozen=True)
class ProbeOptions:
    numbers: str = "auto"  # Whether numbered classes are "ordered", "names", or as they look.
    measured: frozenset[str] = frozenset()  # Factors whose labels are measurements, and no classes.
    seed: int = 0


DEFAULTS = ProbeOptions()


@dataclasses.dataclass(frozen=True, eq=False)
class Probe:
    """K factors of N images, with D codes between them. A factor's first code has a mean of 0 and
    a standard deviation of 1 over the images.
    """

    basis: Basis
    table: ImageTable
    joint: JointFit
    options: ProbeOptions
    sample: np.ndarray  # The images that the basis and the codes' scale are taken from.
    originals: np.ndarray  # (N,) each image's first copy.

    @classmethod
    def fit(
        cls,
        features: np.ndarray,
        blocks: Sequence[Block],
        judgements: Judgements,
        table: ImageTable | None = None,
        prompts: Sequence[Prompt] = (),
        text: TextEncoder | None = None,
        options: ProbeOptions = DEFAULTS,
    ) -> Self:
        """`features` (N, width) may be memory-mapped. It fits on answers as they stand now."""
        table, originals = table or ImageTable.unnamed(len(features)), _originals(features)
        unjudged = np.random.default_rng(options.seed).permutation(len(features))[:UNJUDGED]
        sample = np.union1d(unjudged, originals[judgements.usable().images])
        basis = Basis.fit(features, blocks, sample)
        nothing = JointFit(basis.design(features), (), ())
        return cls(basis, table, nothing, options, sample, originals).refit(judgements, prompts)

    def refit(self, judgements: Judgements, prompts: Sequence[Prompt] = ()) -> Self:
        """In the same basis. Only factors whose rows have changed are fitted again."""
        rows = judgements.usable().renumbered(self.originals).usable()
        found = factors.list_factors(
            self.design, rows, prompts, self.options.numbers, self.options.measured
        )
        return dataclasses.replace(self, joint=self.joint.refit(found))

    @property
    def design(self) -> Design:
        return self.joint.design

    @property
    def factor_names(self) -> tuple[str, ...]:
        return tuple(factor.name for factor in self.joint.factors)

    @property
    def owners(self) -> tuple[int, ...]:
        """The factor of each code."""
        return tuple(k for k, fit in enumerate(self.joint.fits) for _ in fit.weights.T)

    @property
    def code_names(self) -> list[str]:
        widths = zip(self.factor_names, np.bincount(self.owners), strict=True)
        return [name if n == 1 else f"{name}_{i}" for name, n in widths for i in range(n)]

    @functools.cached_property
    def units(self) -> np.ndarray:
        """(K,) what each factor's codes are divided by. Its later codes keep their proportion."""
        firsts = (self.design.values @ weights[:, 0] for weights in self.joint.weights)
        return np.array([code[self.sample].std() or 1 for code in firsts], np.float32)

    @functools.cached_property
    def weights(self) -> np.ndarray:
        """(R, D) from the design's columns to the codes."""
        return np.hstack(self.joint.weights) / self.units[list(self.owners)]

    @functools.cached_property
    def offset(self) -> np.ndarray:
        """(D,)"""
        return -(self.design.values @ self.weights)[self.sample].mean(axis=0)

    @functools.cached_property
    def codes(self) -> np.ndarray:
        """(N, D) of the images that it was given."""
        return self.design.values @ self.weights + self.offset

    def transform(self, features: np.ndarray) -> np.ndarray:
        """(n, width) -> (n, D) codes."""
        return self.basis.design(features).values @ self.weights + self.offset

    def verdict(self) -> Verdict:
        """Cross-validates every factor on first answers. It takes seconds, once."""
        return self._verdict

    @functools.cached_property
    def _verdict(self) -> Verdict:
        return verdict.assess(self.joint, self.table)

    def doubts(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The lines of a factor's rows that have not been reviewed, and the probability that each
        is a mistake. They mean little unless the factor is learned.
        """
        fit = self.joint.fits[self._number(name)]
        open_ = fit.judgements.before_review == NO_REVIEW
        return fit.judgements.lines[open_], fit.doubt[open_]

    def can_choose(self, name: str) -> bool:
        """Whether enough is known of a factor for `choose` to be better than chance."""
        known = (one for one in self.joint.factors if fold(one.name) == fold(name))
        return any(len(one.judgements) >= choosing.WARM_UP for one in known)

    def choose(
        self, name: str, images: np.ndarray, open_: np.ndarray, rng: np.random.Generator
    ) -> Iterator[Pair]:
        """New pairs of `images` (n,), best first, each allowing for those before it.

        `open_` (m, 2) are pairs that were asked and have no answer, yet or ever. They count as if
        they had one, so that neither two tabs nor a judge who skips get more of the same.
        """
        k, open_ = self._number(name), np.reshape(open_, (-1, 2)).astype(int)
        factor, images = self.joint.factors[k], images[self.originals[images] == images]
        chooser = factor.question.choose(self.joint.fits[k], open_)
        asked = np.concatenate([factor.judgements.pairs, open_])
        return choosing.informative(chooser, images, asked, rng)

    def _number(self, name: str) -> int:
        if fold(name) not in (keys := list(map(fold, self.factor_names))):
            raise unknown("factor", name, self.factor_names)
        return keys.index(fold(name))


def _originals(features: np.ndarray) -> np.ndarray:
    """(N,) copies that no code could tell apart are one image, or a fold would leak."""
    first: dict[int, int] = {}
    return np.array([first.setdefault(hash(row.tobytes()), i) for i, row in enumerate(features)])
