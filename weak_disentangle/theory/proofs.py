"""Short proofs in the calculus: one named rule a line, and zig-zag connectedness only if needed."""

import functools
import heapq
import operator
from collections.abc import Sequence
from typing import NamedTuple

from weak_disentangle.theory.calculus import Guarantees, members
from weak_disentangle.theory.supervision import FactorSet

_GIVEN = {
    "label": "labeling",
    "share": "share pairing",
    "change": "change pairing",
    "rank": "rank pairing",
}
_ZIGZAG_RULES = ("consistency intersection", "restrictiveness union")


class Line(NamedTuple):
    """C(I), R(I) or D(I). Among K factors, index K is the nuisance."""

    number: int  # From 1.
    claim: str  # "C", "R" or "D".
    factors: FactorSet
    rule: str
    cites: tuple[int, ...] = ()

    @property
    def needs_zigzag(self) -> bool:
        return self.rule in _ZIGZAG_RULES


class Prover:
    """Writes one list of lines, so that claims share their lemmas. Ask only for what follows."""

    def __init__(self, guarantees: Guarantees):
        self.guarantees = guarantees
        self.lines: list[Line] = []
        self.zigzag: dict[int, bool] = {}  # By line: whether it or any line behind it needs that.
        self._first: dict[int, Line] = {}  # By consistent set: the line that established it.
        self._turned: dict[int, Line] = {}  # The same fact, stated of the complement.

    def consistent(self, factors: FactorSet) -> int:
        """The number of the line that concludes C(I)."""
        return self._state(self.guarantees.mask(factors), "C").number

    def restrictive(self, factors: FactorSet) -> int:
        """The number of the line that concludes R(I ∪ nuisance)."""
        others = self.guarantees.all_factors & ~self.guarantees.mask(factors)
        return self._state(others, "R").number

    def disentangled(self, factors: FactorSet) -> int:
        cites = (self.consistent(factors), self.restrictive(factors))
        return self._write("D", self.guarantees.mask(factors), "definition", cites).number

    def _state(self, mask: int, claim: str) -> Line:
        """The fact that `mask` is consistent, as C(mask) or as R(\\mask)."""
        line = self._establish(mask, claim)
        if line.claim == claim:
            return line
        if mask not in self._turned:
            self._turned[mask] = self._write(claim, mask, "complement", (line.number,))
        return self._turned[mask]

    def _establish(self, mask: int, claim: str) -> Line:
        """The same fact in whichever form comes first; `claim` settles a free choice."""
        if mask not in self._first:
            self._first[mask] = self._derive(mask, claim)
        return self._first[mask]

    def _derive(self, mask: int, claim: str) -> Line:
        if mask in (0, self.guarantees.everything):
            return self._write(claim, mask, "trivial")
        if premise := self.guarantees.premises.get(mask):
            return self._write("R" if premise.kind == "change" else "C", mask, _GIVEN[premise.kind])
        union, parts = self._split(mask)
        forms = {self._establish(part, claim).claim for part in parts}
        claim = forms.pop() if len(forms) == 1 else claim
        cites = tuple(sorted(self._state(part, claim).number for part in parts))
        subject = "consistency" if claim == "C" else "restrictiveness"
        operation = "union" if union == (claim == "C") else "intersection"  # De Morgan.
        return self._write(claim, mask, f"{subject} {operation}", cites)

    def _split(self, mask: int) -> tuple[bool, list[int]]:
        """A few consistent sets whose union (True) or intersection (False) is `mask`."""
        premises, everything = self.guarantees.premises, self.guarantees.everything
        parts, left = _cover(mask, [p for p in premises if not p & ~mask])
        if not left:  # Unions come first, since they assume nothing of the support.
            return True, parts
        outside = [everything & ~p for p in premises if not mask & ~p]
        cuts, uncut = _cover(everything & ~mask, outside)
        if not uncut:
            return False, [everything & ~cut for cut in cuts]
        hulls = [self.guarantees.hulls[i] for i in members(left)]
        if functools.reduce(operator.or_, hulls) & ~mask:
            raise ValueError(f"C{members(mask)} does not follow from the supervision.")
        return True, _cover(mask, parts + hulls)[0]

    def _write(self, claim: str, mask: int, rule: str, cites: tuple[int, ...] = ()) -> Line:
        shown = self.guarantees.everything & ~mask if claim == "R" else mask
        line = Line(len(self.lines) + 1, claim, members(shown), rule, cites)
        self.lines.append(line)
        self.zigzag[line.number] = line.needs_zigzag or any(self.zigzag[n] for n in cites)
        return line


def _cover(goal: int, masks: Sequence[int]) -> tuple[list[int], int]:
    """Greedily, a few `masks` that cover what they can of `goal`, and what is left of it."""
    queue = [(-(mask & goal).bit_count(), order, mask) for order, mask in enumerate(masks)]
    heapq.heapify(queue)
    chosen = []
    while queue and goal:
        promised, order, mask = heapq.heappop(queue)
        gain = (mask & goal).bit_count()
        if gain and gain == -promised:  # Gains only fall, so none behind it can be better.
            chosen.append(mask)
            goal &= ~mask
        elif gain:
            heapq.heappush(queue, (-gain, order, mask))
    return chosen, goal
