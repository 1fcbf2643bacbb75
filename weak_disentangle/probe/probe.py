"""The probe: named codes that are linear in frozen features, from a few hundred judgements.

`train`, the judging page and `next-pairs` all call this, so one file gives one set of codes and
one verdict. It needs NumPy and SciPy, and no JAX.
"""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
from scipy import linalg

from weak_disentangle.backbones.blocks import Block
from weak_disentangle.errors import unknown
from weak_disentangle.io.text import fold
from weak_disentangle.judgements.judgements import NO_REVIEW, Judgements
from weak_disentangle.judgements.questions import Prompt
from weak_disentangle.judgements.table import ImageTable
from weak_disentangle.probe import choosing, ends, factors, ignoring, verdict
from weak_disentangle.probe.basis import Basis, Design
from weak_disentangle.probe.ends import TextEncoder
from weak_disentangle.probe.joint import JointFit
from weak_disentangle.probe.lookalikes import Groupings
from weak_disentangle.probe.orders import IMPLIED
from weak_disentangle.probe.questions.base import Pair
from weak_disentangle.probe.record import Verdict

UNJUDGED = 2000  # Further images, which show what the features and the codes range over.
OUT_OF_FOLD = 10  # Folds.


@dataclasses.dataclass(frozen=True)
class ProbeOptions:
    numbers: str = "auto"  # Whether numbered classes are "ordered", "names", or as they look.
    measured: frozenset[str] = frozenset()  # Factors whose labels are measurements, and no classes.
    restrictive: bool = True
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
    describe: ends.Describer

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
        design = basis.design(features).ignoring(ignoring.covariates(table, table.ignore))
        nothing = JointFit(design, (), (), options.restrictive)
        describe = ends.Describer(features, blocks, text, design, sample, table.paths)
        unfitted = cls(basis, table, nothing, options, sample, originals, describe)
        return unfitted.refit(judgements, prompts)

    def refit(self, judgements: Judgements, prompts: Sequence[Prompt] = ()) -> Self:
        """In the same basis. Only factors whose rows or ends have changed are fitted again."""
        rows, options = judgements.usable().renumbered(self.originals).usable(), self.options
        found = factors.list_factors(
            self.design, rows, prompts, options.numbers, options.measured, self.describe(prompts)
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

    def uncertainty(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """For factor k, a root (R, r) and a floor (its codes,): the posterior variance of a code
        at a row z of the design is |z root|^2 + floor.
        """
        fit, unit = self.joint.fits[k], self.units[k]
        return fit.root() * np.float32(self.joint.inflation(k) / unit), fit.scatter / unit**2

    @property
    def groups(self) -> np.ndarray:
        """(N,) a number for each image's specimen, or else for its set of look-alikes."""
        return self._groupings.lookalikes[self.originals]

    def without(self, images: np.ndarray) -> np.ndarray:
        """(N, D) the codes if no row had named an image of the mask (N,), on the same scale.

        A category's codes may come out turned against each other. Only their distances compare.
        """
        separate = self.joint.without(images)
        weights = np.hstack([self.joint.restricted(k, separate) for k in separate])
        codes = self.design.values @ weights
        firsts = codes[self.sample][:, np.searchsorted(self.owners, self.owners)].std(axis=0)
        return (codes - codes[self.sample].mean(axis=0)) / np.where(firsts > 0, firsts, 1)

    def out_of_fold(self) -> np.ndarray:
        """(N, D) each image's codes from a fit that saw no row about its group."""
        groups = np.unique(self.groups, return_inverse=True)[1]
        fold_of = np.random.default_rng(0).permutation(groups.max() + 1)[groups] % OUT_OF_FOLD
        found, owners = np.empty_like(self.codes), np.array(self.owners)
        for inside in (fold_of == each for each in np.unique(fold_of)):
            codes = self.without(inside)
            for columns in (owners == k for k in np.flatnonzero(np.bincount(owners) > 1)):
                seen = codes[~inside][:, columns], self.codes[~inside][:, columns]
                codes[:, columns] = codes[:, columns] @ linalg.orthogonal_procrustes(*seen)[0]
            found[inside] = codes[inside]
        return found

    def verdict(self) -> Verdict:
        """Cross-validates every factor on first answers. It takes seconds, once."""
        return self._verdict

    @functools.cached_property
    def _verdict(self) -> Verdict:
        return verdict.assess(self.joint, self.table, self._groupings)

    @functools.cached_property
    def _groupings(self) -> Groupings:
        judged = [factor.judgements.images.ravel() for factor in self.joint.factors]
        return Groupings.of(self.design, self.table, np.unique(np.concatenate(judged)))

    def doubts(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The lines of a factor's rows that have not been reviewed, and the probability that each
        is a mistake. They mean little unless the factor is learned.
        """
        fit = self.joint.fits[self._number(name)]
        open_ = (fit.judgements.before_review == NO_REVIEW) & (fit.judgements.asked != IMPLIED)
        return fit.judgements.lines[open_], fit.doubt[open_]

    def can_choose(self, name: str) -> bool:
        """Whether enough is known of a factor for `choose` to be better than chance."""
        known = (one for one in self.joint.factors if fold(one.name) == fold(name))
        return any(len(one.judgements) >= choosing.WARM_UP or one.ends is not None for one in known)

    def choose(
        self, name: str, images: np.ndarray, open_: np.ndarray, rng: np.random.Generator
    ) -> Iterator[Pair]:
        """New pairs of `images` (n,), best first, each allowing for those before it.

        `open_` (m, 2) are pairs that were asked and have no answer, yet or ever. They count as if
        they had one, so that neither two tabs nor a judge who skips get more of the same.

        Most pairs are alike in the ignored columns. While another factor may be this one, some
        differ much in that one and little in this.
        """
        k, open_ = self._number(name), np.reshape(open_, (-1, 2)).astype(int)
        factor, images = self.joint.factors[k], images[self.originals[images] == images]
        chooser = factor.question.choose(self.joint.fits[k], open_)
        alike = functools.partial(ignoring.alike, self.table) if self.table.ignore else None
        separating = choosing.separating(self.joint, k)
        asked = np.concatenate([factor.judgements.pairs, open_])
        return choosing.informative(chooser, images, asked, rng, alike, separating)

    def _number(self, name: str) -> int:
        if fold(name) not in (keys := list(map(fold, self.factor_names))):
            raise unknown("factor", name, self.factor_names)
        return keys.index(fold(name))


def _originals(features: np.ndarray) -> np.ndarray:
    """(N,) copies that no code could tell apart are one image, or a fold would leak."""
    first: dict[int, int] = {}
    return np.array([first.setdefault(hash(row.tobytes()), i) for i, row in enumerate(features)])
