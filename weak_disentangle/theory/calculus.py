"""What some supervision guarantees: theorem 1, closed under the calculus of section 4.

Since R(I) is C(\\I), every fact is the consistency of some set, and the rules say that the
consistent sets are closed under union and intersection. Such a family is fixed by each factor's
*hull*, the intersection of the supervised sets that hold it: C(I) follows exactly when I holds the
hull of each of its members. So no subsets are ever listed.

Sets are bit masks here. Nuisance, if there is any, is one more variable, after the factors.
"""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from weak_disentangle.errors import UserError
from weak_disentangle.theory.supervision import KINDS, FactorSet, Supervision


class Premise(NamedTuple):
    """Theorem 1: supervision of this `kind` on `factors` makes the set `consistent` so."""

    kind: str
    factors: FactorSet
    consistent: int


class PossibleLeak(NamedTuple):
    """Why a guarantee fails: the `sources` may move the codes of the `targets`."""

    sources: FactorSet
    targets: FactorSet


def to_mask(factors: Iterable[int]) -> int:
    return sum(1 << int(i) for i in set(factors))


def members(mask: int) -> FactorSet:
    return tuple(i for i, bit in enumerate(bin(mask)[:1:-1]) if bit == "1")


@dataclasses.dataclass(frozen=True)
class Guarantees:
    """All that follows from `supervision`, in the nuisance-adapted forms of appendix C."""

    supervision: Supervision
    names: tuple[str, ...]
    nuisance: bool

    def consistent(self, factors: FactorSet) -> bool:
        """C(I): the codes of I depend on I alone."""
        return not self.leak(self.mask(factors)).sources

    def restrictive(self, factors: FactorSet) -> bool:
        """R(I ∪ nuisance): the codes of the other factors depend on those factors alone."""
        return not self.leak(self.all_factors & ~self.mask(factors)).sources

    def disentangled(self, factors: FactorSet) -> bool:
        return self.consistent(factors) and self.restrictive(factors)

    def leak(self, mask: int) -> PossibleLeak:
        """What stands in the way of C(mask). Both sides are empty if it is guaranteed."""
        targets = tuple(i for i in members(mask) if self.hulls[i] & ~mask)
        sources = 0
        for i in targets:
            sources |= self.hulls[i] & ~mask
        return PossibleLeak(members(sources), targets)

    def mask(self, factors: FactorSet) -> int:
        if factors and not 0 <= min(factors) <= max(factors) < len(self.names):
            raise UserError(f"The set {factors} needs indices from 0 to {len(self.names) - 1}.")
        return to_mask(factors)

    @property
    def all_factors(self) -> int:
        return (1 << len(self.names)) - 1

    @property
    def everything(self) -> int:
        """The factors and any nuisance: what a complement is taken in."""
        return (1 << (len(self.names) + self.nuisance)) - 1

    def premises_of(self, kind: str, factors: FactorSet) -> Iterator[Premise]:
        """Theorem 1, for one supervised set."""
        mask = self.mask(factors)
        if not mask:
            raise UserError(f"{kind} supervision on an empty set: name at least one factor.")
        if kind == "share":
            yield Premise(kind, factors, mask)
        elif kind == "change":
            shares_nuisance = self.supervision.change_shares_nuisance
            whole = self.everything if shares_nuisance else self.all_factors
            yield Premise(kind, factors, whole & ~mask)
        else:  # Labels and ranks come factor by factor.
            yield from (Premise(kind, (i,), 1 << i) for i in factors)

    @functools.cached_property
    def premises(self) -> dict[int, Premise]:
        """By the set that each makes consistent."""
        found: dict[int, Premise] = {}
        for kind in KINDS:
            for factors in getattr(self.supervision, kind):
                for premise in self.premises_of(kind, factors):
                    found.setdefault(premise.consistent, premise)
        return found

    @functools.cached_property
    def hulls(self) -> tuple[int, ...]:
        """For each variable, the smallest consistent set that holds it."""
        hulls = [self.everything] * self.everything.bit_length()
        for mask in self.premises:
            for i in members(mask):
                hulls[i] &= mask
        return tuple(hulls)


def derive(supervision: Supervision, names: Sequence[str], nuisance: bool) -> Guarantees:
    """What a model that matches the supervised distributions is guaranteed to satisfy."""
    guarantees = Guarantees(supervision, tuple(names), bool(nuisance))
    _ = guarantees.premises  # A bad set is reported now, and not at the first question.
    return guarantees
