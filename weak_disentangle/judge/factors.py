"""The factors that can be asked about: those of the command, and those of the file."""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from weak_disentangle.errors import UserError, unknown
from weak_disentangle.io.text import fold, tidy
from weak_disentangle.judge.store import AnswerStore
from weak_disentangle.judgements.rows import name_fault
from weak_disentangle.theory.supervision import MAX_FACTORS

MAX_NAME = 100  # Characters, of a factor or a judge.
RELATIONS = {"rank": ("greater", "less", "equal"), "share": ("same", "different")}


class Factor(NamedTuple):
    key: str  # The folded name.
    name: str
    kind: str  # "rank" or "share".


class Factors:
    """`in_turn` are those that are asked about unless the judge picks one."""

    def __init__(
        self, store: AnswerStore, rank: str | Sequence[str], share: str | Sequence[str]
    ) -> None:
        self._store = store
        self.known: dict[str, Factor] = {}
        self.in_turn: list[Factor] = []
        for kind, names in (("rank", rank), ("share", share)):
            for name in filter(str.strip, names.split(",") if isinstance(names, str) else names):
                self.add(name, kind)
        for key, name in store.spellings.items():
            if key not in self.known and (said := self._said(key)):
                kind = "share" if said.isdisjoint(RELATIONS["rank"]) else "rank"
                self.known[key] = Factor(key, name, kind)
        self.in_turn = self.in_turn or list(self.known.values())

    def add(self, name: str, kind: str) -> None:
        name = plain_name(name)
        key = fold(name)
        if kind not in RELATIONS:
            raise unknown("kind of factor", kind, RELATIONS)
        if fault := name_fault(name):
            raise UserError(f"{fault[0].upper()}{fault[1:]}.")
        if "+" in name:
            raise UserError(f"A factor cannot be called {name!r}: in the file, + joins two names.")
        if len({key, *self._store.spellings}) > MAX_FACTORS:
            raise UserError(
                f"A file has at most {MAX_FACTORS} factors. Start another for {name!r}."
            )
        ranked = not self._said(key).isdisjoint(RELATIONS["rank"])
        had = self.known[key].kind if key in self.known else "rank" if ranked else kind
        if had != kind:
            raise UserError(
                f"{name!r} is already a factor to {had}. Choose another name to {kind}."
            )
        self.known[key] = Factor(key, self._store.spellings.setdefault(key, name), kind)
        if self.known[key] not in self.in_turn:
            self.in_turn.append(self.known[key])

    def find(self, name: str) -> Factor:
        if (key := fold(tidy(name))) not in self.known:
            raise unknown("factor", name, (factor.name for factor in self.known.values()))
        return self.known[key]

    def _said(self, key: str) -> set[str]:
        return {row.relation for row in self._store.about(key).values()}


def plain_name(text: str) -> str:
    """A factor's or a judge's name as it is written to the file."""
    name = tidy(text)
    if len(name) > MAX_NAME or any(unicodedata.category(c) in ("Cc", "Cs") for c in name):
        raise UserError(f"A name must be plain text of at most {MAX_NAME} characters.")
    return name
