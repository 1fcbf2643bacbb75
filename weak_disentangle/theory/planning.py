"""The fewest further pairings that disentangle some target sets.

Variable b cannot leak into the code of a once some consistent set holds a and not b. Each target
forbids some leaks and each pairing stops some, so planning is set cover: greedy for a first plan,
then an integer program to find the smallest and prove it so.
"""

import dataclasses
import itertools
import math
from collections.abc import Sequence

import numpy as np

from weak_disentangle.errors import UserError
from weak_disentangle.theory.calculus import Guarantees, PossibleLeak, members
from weak_disentangle.theory.supervision import FactorSet

Offer = tuple[str, FactorSet]  # A kind of supervision on one set.

MAX_FACTORS = 200
MAX_LISTED = 2048  # Sets of one kind. Past this they are grown one factor at a time instead.
MAX_CELLS = 10_000_000  # Leaks times offers, in the integer program.
SECONDS = 5.0  # For the integer program.


@dataclasses.dataclass(frozen=True)
class Advice:
    targets: tuple[FactorSet, ...]
    collect: tuple[Offer, ...]
    minimal: bool  # Whether it is proved that no shorter plan exists.
    blocked: PossibleLeak | None = (
        None  # Leaks that nothing on offer stops. Then `collect` is empty.
    )


def plan(
    guarantees: Guarantees,
    targets: Sequence[FactorSet],
    kinds: Sequence[str],
    offers: Sequence[Offer] = (),
    max_set: int = 1,
) -> Advice:
    """Chooses among `offers`, and `kinds` on any factor (pairings: on up to `max_set` at once)."""
    count, targets = len(guarantees.names), tuple(targets)
    leaks = _forbidden_leaks(guarantees, targets)
    if not leaks.any():
        return Advice(targets, (), minimal=True)
    if count > MAX_FACTORS:
        raise UserError(f"Plans are limited to {MAX_FACTORS} factors, and there are {count}.")

    max_set = min(max_set, count)
    listable = sum(math.comb(count, size) for size in range(1, max_set + 1)) <= MAX_LISTED
    grown = [] if listable else [kind for kind in kinds if kind in ("share", "change")]
    pool = _list_offers(count, kinds, offers, max_set if listable else 1)
    held = _held(guarantees, pool)
    stuck = leaks & (held.T @ (1 - held) == 0)
    if stuck.any():
        sources, codes = (tuple(np.flatnonzero(stuck.any(axis)).tolist()) for axis in (0, 1))
        return Advice(targets, (), minimal=False, blocked=PossibleLeak(sources, codes))

    chosen = _greedy(guarantees, leaks, pool, grown, max_set)
    minimal = len(chosen) == 1
    if not minimal and not grown and leaks.sum() * len(pool) <= MAX_CELLS:
        best, minimal = _solve(leaks, held)
        if best and len(best) < len(chosen):
            chosen = [pool[i] for i in best]
    return Advice(targets, tuple(sorted(chosen, key=lambda offer: offer[::-1])), minimal)


def _forbidden_leaks(guarantees: Guarantees, targets: Sequence[FactorSet]) -> np.ndarray:
    """(V, V) bool, over factors and nuisance: at [a, b], b may leak into a's code and must not."""
    rows = [0] * len(guarantees.hulls)
    for mask in map(guarantees.mask, targets):
        for goal in (mask, guarantees.all_factors & ~mask):
            for a in members(goal):
                rows[a] |= guarantees.hulls[a] & ~goal
    leaks = np.zeros((len(rows), len(rows)), bool)
    for a, row in enumerate(rows):
        leaks[a, list(members(row))] = True
    return leaks


def _list_offers(
    count: int, kinds: Sequence[str], offers: Sequence[Offer], max_set: int
) -> list[Offer]:
    """Small sets first, then the user's order of kinds: the order that settles ties."""
    pool = list(offers)
    for size, kind in itertools.product(range(1, max_set + 1), kinds):
        if size == 1 or kind in ("share", "change"):
            pool += [(kind, factors) for factors in itertools.combinations(range(count), size)]
    return pool


def _held(guarantees: Guarantees, pool: Sequence[Offer]) -> np.ndarray:
    """(offers, V), 0 or 1: the set that each offer makes consistent."""
    width = len(guarantees.hulls)
    size = (width + 7) // 8
    masks = (next(guarantees.premises_of(*offer)).consistent for offer in pool)
    packed = np.frombuffer(b"".join(mask.to_bytes(size, "little") for mask in masks), np.uint8)
    bits = np.unpackbits(packed.reshape(len(pool), size), axis=1, count=width, bitorder="little")
    return bits.astype(np.float32)


def _gains(held: np.ndarray, leaks: np.ndarray) -> np.ndarray:
    """(offers,): how many of the leaks each stops."""
    return ((held @ leaks.astype(np.float32)) * (1 - held)).sum(axis=1)


def _greedy(
    guarantees: Guarantees,
    leaks: np.ndarray,
    pool: Sequence[Offer],
    grown: Sequence[str],
    max_set: int,
) -> list[Offer]:
    listed, chosen = _held(guarantees, pool), []
    while leaks.any():
        extra = [_grow(guarantees, leaks, kind, max_set) for kind in grown]
        held = np.concatenate([listed, _held(guarantees, extra)])
        best = int(_gains(held, leaks).argmax())
        chosen.append([*pool, *extra][best])
        leaks = leaks & (np.outer(held[best], 1 - held[best]) == 0)
    return chosen


def _grow(guarantees: Guarantees, leaks: np.ndarray, kind: str, max_set: int) -> Offer:
    """A good set to pair on, found by adding the most useful factor while that helps."""
    factors: FactorSet = ()
    gain = -1.0
    while len(factors) < max_set:
        others = sorted(set(range(len(guarantees.names))) - set(factors))
        larger = [(kind, tuple(sorted((*factors, i)))) for i in others]
        gains = _gains(_held(guarantees, larger), leaks)
        if gains.max() <= gain:
            break
        factors, gain = larger[gains.argmax()][1], gains.max()
    return kind, factors


def _solve(leaks: np.ndarray, held: np.ndarray) -> tuple[list[int], bool]:
    """The smallest cover found in the time allowed, and whether it is proved smallest."""
    from scipy import optimize, sparse  # Slow to import, and most questions need no plan.

    codes, sources = np.nonzero(leaks)
    holds = held.T.astype(bool)
    stops = sparse.csr_array(holds[codes] & ~holds[sources], dtype=np.float64)  # (leaks, offers)
    ones = np.ones(len(held))
    result = optimize.milp(
        ones,
        constraints=optimize.LinearConstraint(stops, lb=1),
        integrality=ones,
        bounds=optimize.Bounds(0, 1),
        options={"time_limit": SECONDS, "mip_rel_gap": 0},
    )
    best = [] if result.x is None else np.flatnonzero(result.x > 0.5).tolist()
    return best, result.status == 0
