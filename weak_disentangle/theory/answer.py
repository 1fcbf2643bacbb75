"""The answer to "what does this guarantee?": verdicts with their reasons, as data and as text."""

import dataclasses
import textwrap
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from weak_disentangle.theory.calculus import Guarantees, PossibleLeak
from weak_disentangle.theory.proofs import Line, Prover
from weak_disentangle.theory.supervision import FactorSet

if TYPE_CHECKING:  # These import NumPy, which a plain question can do without.
    from weak_disentangle.theory.planning import Advice
    from weak_disentangle.theory.zigzag import ZigZag

PROPERTIES = ("consistent", "restrictive", "disentangled")

_PREMISE = (
    "This is what such supervision would guarantee of a generative model that matches the "
    "distribution of the data. The probe of --config=photos is no such model, and does not check "
    "that premise. Its verdict tests each code on held-out judgements instead."
)


class Conclusion(NamedTuple):
    """A yes has the line that concludes its proof. A no has the leaks that are still possible."""

    line: int | None = None
    zigzag: bool = False  # Whether the proof rests on zig-zag connectedness.
    leaks: tuple[PossibleLeak, ...] = ()

    @property
    def guaranteed(self) -> bool:
        return self.line is not None


Conclusions = dict[FactorSet, dict[str, Conclusion]]  # By set, then by property.


def judge(guarantees: Guarantees, sets: Sequence[FactorSet]) -> tuple[Conclusions, list[Line]]:
    """The three verdicts on each set, and the lines of all their proofs."""
    prover = Prover(guarantees)
    verdicts: Conclusions = {}
    for factors in dict.fromkeys(sets):
        mask = guarantees.mask(factors)
        inward, outward = guarantees.leak(mask), guarantees.leak(guarantees.all_factors & ~mask)
        verdicts[factors] = {}
        for name, ways in zip(PROPERTIES, ([inward], [outward], [inward, outward]), strict=True):
            if leaks := tuple(leak for leak in ways if leak.sources):
                verdicts[factors][name] = Conclusion(leaks=leaks)
            else:
                line = getattr(prover, name)(factors)
                verdicts[factors][name] = Conclusion(line, prover.zigzag[line])
    return verdicts, prover.lines


@dataclasses.dataclass(frozen=True, repr=False)
class Answer:
    """Print it for the proofs, or call `to_dict` for what `guarantees --json` prints."""

    _guarantees: Guarantees
    _verdicts: Conclusions
    _lines: list[Line]
    _checks: "dict[int, ZigZag] | None" = None  # By line. None: there was no table.
    _plan: "Advice | None" = None
    _judged: bool = False  # Whether the supervision is that of a user's own file.

    @property
    def factors(self) -> list[str]:
        return list(self._guarantees.names)

    @property
    def consistent(self) -> list[int]:
        """The indices of the single factors that are guaranteed consistent."""
        return self._singles("consistent")

    @property
    def restrictive(self) -> list[int]:
        return self._singles("restrictive")

    @property
    def disentangled(self) -> list[int]:
        return self._singles("disentangled")

    def to_dict(self) -> dict[str, object]:
        checks, unsupported = self._checks, self._unsupported()
        return {
            "factors": self.factors,
            "nuisance": self._guarantees.nuisance,
            "supervision": self._guarantees.supervision.describe(self.factors),
            **{name: self._singles(name) for name in PROPERTIES},
            "sets": [
                {"factors": list(factors)}
                | {name: _verdict_dict(each, unsupported) for name, each in verdicts.items()}
                for factors, verdicts in self._verdicts.items()
            ],
            "proof": [_record(line) | {"zigzag": line.needs_zigzag} for line in self._lines],
            "zigzag": None
            if checks is None
            else [{"line": n} | _record(checks[n]) for n in checks],
            "premise": _PREMISE if self._judged else None,
            "plan": self._plan and _plan_dict(self._plan),
        }

    def __repr__(self) -> str:
        blocks = (self._heading(), self._table(), self._proofs(), self._leaks(), self._support())
        premise = textwrap.wrap(_PREMISE, 96) if self._judged else []
        texts = ("\n".join(block) for block in (*blocks, self._advice(), premise))
        return "\n\n".join(text for text in texts if text)

    def _singles(self, name: str) -> list[int]:
        count = len(self._guarantees.names)
        return [i for i in range(count) if self._verdicts[i,][name].guaranteed]

    def _unsupported(self) -> set[int]:
        """The lines that rest on a connectedness which the table does not have."""
        failed = {n for n, check in (self._checks or {}).items() if check.connected is False}
        for line in self._lines:
            if not failed.isdisjoint(line.cites):
                failed.add(line.number)
        return failed

    def _name(self, factors: FactorSet) -> str:
        names = self._guarantees.names + ("nuisance",) * self._guarantees.nuisance
        if len(factors) > 6 and 2 * len(factors) > len(names):
            rest = sorted(set(range(len(names))) - set(factors))
            return f"all but {'+'.join(names[i] for i in rest)}" if rest else "everything"
        return "+".join(names[i] for i in factors) or "∅"

    def _leak(self, leak: PossibleLeak) -> str:
        return f"{self._name(leak.sources)} may leak into the code of {self._name(leak.targets)}"

    def _heading(self) -> Iterator[str]:
        supervision, nuisance = self._guarantees.supervision, self._guarantees.nuisance
        yield f"Supervision: {supervision.describe(self.factors)}"
        if nuisance:
            yield "With nuisance, a set I counts as restrictive when R(I+nuisance) holds."
        if nuisance and supervision.change:
            verb = "share" if supervision.change_shares_nuisance else "redraw"
            yield f"Change pairs {verb} the nuisance."

    def _table(self) -> Iterator[str]:
        unsupported = self._unsupported()

        def cell(verdict: Conclusion) -> str:
            mark = "!" if verdict.line in unsupported else "*" * verdict.zigzag
            return f"yes{mark} (line {verdict.line})" if verdict.guaranteed else "not guaranteed"

        rows: list[tuple[str, ...]] = [("factor", *PROPERTIES)]
        rows += [(self._name(f), *map(cell, each.values())) for f, each in self._verdicts.items()]
        width = max(len(row[0]) for row in rows)
        for name, *cells in rows:
            yield f"{name:<{width}}  {''.join(f'{text:<18}' for text in cells)}".rstrip()
        if any(line.needs_zigzag for line in self._lines):
            yield "* rests on zig-zag connectedness of the factors' support"
        if unsupported:
            yield "! rests on connectedness that the table lacks: do not rely on it"

    def _proofs(self) -> Iterator[str]:
        if not self._lines:
            return
        yield "Proofs (C consistent, R restrictive, D disentangled)"
        claims = [f"{line.claim}({self._name(line.factors)})" for line in self._lines]
        width, digits = min(max(map(len, claims)), 48), len(str(len(claims)))
        for line, claim in zip(self._lines, claims, strict=True):
            cites = f" of {', '.join(map(str, line.cites))}" if line.cites else ""
            note = " (needs zig-zag connectedness)" if line.needs_zigzag else ""
            yield f"  {line.number:>{digits}}. {claim:<{width}}  {line.rule}{cites}{note}"

    def _leaks(self) -> list[str]:
        found = [
            f"  {name[0].upper()}({self._name(factors)}): {self._leak(leak)}"
            for factors, verdicts in self._verdicts.items()
            for name in ("consistent", "restrictive")
            for leak in verdicts[name].leaks
        ]
        return ["Not guaranteed, since", *found] if found else []

    def _support(self) -> Iterator[str]:
        if self._checks is None:
            return
        yield "Zig-zag connectedness in the table" + (
            "" if self._checks else ": no proof needs it."
        )
        for number, check in self._checks.items():
            if check.apart:
                found = f"NOT connected: no path joins rows {check.apart[0]} and {check.apart[1]}"
                found += " (from 0)"
            else:
                found = "connected" if check.connected else "unknown: no two rows differ only there"
            yield f"  line {number}, steps in {' or '.join(map(self._name, check.moves))}: {found}"

    def _advice(self) -> Iterator[str]:
        if (plan := self._plan) is None:
            return
        every = len(plan.targets) > 1 and plan.targets == tuple(
            (i,) for i in range(len(self.factors))
        )
        goal = "every factor" if every else ", ".join(map(self._name, plan.targets))
        if plan.blocked:
            yield f"No plan disentangles {goal}: with all that you can collect,"
            yield f"  {self._leak(plan.blocked)}. Allow another kind of supervision."
        elif not plan.collect:
            yield f"Nothing more is needed to disentangle {goal}."
        else:
            proved = "the fewest of those allowed" if plan.minimal else "too large to prove minimal"
            yield f"To disentangle {goal}, collect {len(plan.collect)} more ({proved}):"
            for kind, factors in plan.collect:
                yield f"  {kind}={'+'.join(self.factors[i] for i in factors)}"


def _record(value: NamedTuple) -> dict[str, object]:
    return {key: _plain(item) for key, item in value._asdict().items()}


def _plain(value: object) -> object:
    """Leaks as dicts and other tuples as lists, as JSON would give them back."""
    if isinstance(value, PossibleLeak):
        return _record(value)
    if isinstance(value, tuple):
        return [item if isinstance(item, int) else _plain(item) for item in value]
    return value


def _verdict_dict(verdict: Conclusion, unsupported: set[int]) -> dict[str, object]:
    fails = verdict.line in unsupported
    return {"guaranteed": verdict.guaranteed} | _record(verdict) | {"zigzag_fails": fails}


def _plan_dict(plan: "Advice") -> dict[str, object]:
    return {
        "targets": _plain(plan.targets),
        "collect": [{"kind": kind, "factors": list(factors)} for kind, factors in plan.collect],
        "minimal": plan.minimal,
        "blocked": _plain(plan.blocked),
    }
