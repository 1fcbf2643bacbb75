"""The tabs that are open: the questions that each holds, and what its answers do to the record.

The record is the one truth. Every change names the answer that it is about, so that it can be sent
again with no harm, and a page that has lost a reply can ask what became of it.
"""

import contextlib
import dataclasses
import re
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from weak_disentangle.errors import UserError
from weak_disentangle.io.text import fold
from weak_disentangle.judge.asking import Dealer, OpenPair, new_id
from weak_disentangle.judge.learning import Learning, Standing
from weak_disentangle.judge.pairfile import FileFault
from weak_disentangle.judge.store import AnswerStore
from weak_disentangle.judge.study import ANSWERS, Factor, JudgingStudy
from weak_disentangle.judgements.judgements import (
    EXCLUDE,
    GREATER,
    LESS,
    RELATIONS,
    SKIP,
)
from weak_disentangle.judgements.questions import Prompt

AHEAD = 2  # Questions that a tab holds: the one on show, and one whose images it loads meanwhile.
IDLE = 120  # Seconds of silence after which a tab's questions may go to another.
MAX_TABS = 2000
_GIVEN = {"left": GREATER, "right": LESS, "exclude_left": EXCLUDE, "exclude_right": EXCLUDE}
_GIVEN |= {word: RELATIONS[word] for word in ("equal", "same", "different", "skip")}


class Visitor(NamedTuple):
    tab: str  # The page makes this up, and keeps it through a reload.
    judge: str  # Empty on the owner's link until a name is given.
    factor: str  # Empty for each in turn.
    blind: bool = False  # Whether they came by a judge's link.


@dataclasses.dataclass
class Tab:
    id: str
    judge: str
    factor: str = ""
    queue: list[OpenPair] = dataclasses.field(default_factory=list)
    undone: set[str] = dataclasses.field(default_factory=set)
    heard: float = 0.0  # When it last called.


class Session:
    """No request waits for the model, which `Learning` refits in the background."""

    def __init__(
        self, store: AnswerStore, study: JudgingStudy, learning: Learning, seed: int | None
    ) -> None:
        self.store, self.gallery, self.study, self.learning = store, store.gallery, study, learning
        self.lock = threading.RLock()  # Over the store, the study and the tabs.
        self._rng = np.random.default_rng(seed)
        self._tabs: dict[tuple[str, str], Tab] = {}  # By id and judge, the last to call last.

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """While the file cannot be read, the record is what it last held."""
        with self.lock:
            with contextlib.suppress(FileFault):
                self.store.refresh()
            yield

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        with self.lock:
            self.store.refresh()
            yield

    def judge_of(self, visitor: Visitor) -> str | None:
        """None if the page must ask: the owner's link has been used under other names."""
        if visitor.blind:
            return visitor.judge
        if name := self.study.spelled(visitor.judge):
            return name
        usual = self.study.judge
        alone = set(self.study.plan.names) <= {usual}
        return usual if alone or (visitor.tab, usual) in self._tabs else None

    def tab(self, visitor: Visitor) -> Tab:
        if not re.fullmatch("[a-z0-9]{1,16}", visitor.tab):
            raise UserError("This page is out of date. Reload it.")
        if (judge := self.judge_of(visitor)) is None:
            raise UserError("Say who is judging first: the button is at the top of the page.")
        if (visitor.tab, judge) not in self._tabs and not visitor.blind:
            self.study.note_name(judge)
        tab = self._tabs.pop((visitor.tab, judge), None) or Tab(visitor.tab, judge)
        self._tabs[tab.id, judge], tab.heard = tab, time.monotonic()
        if len(self._tabs) > MAX_TABS:
            del self._tabs[next(iter(self._tabs))]
        chosen = self.study.get(visitor.factor) if visitor.factor and not visitor.blind else None
        if tab.factor != (name := chosen.name if chosen else ""):
            tab.factor, tab.queue = name, []
        return tab

    def dealer(self, judge: str) -> Dealer:
        return Dealer(self.store, self.study, self.learning, judge, self._rng)

    def factors_of(self, tab: Tab) -> list[Factor]:
        return [self.study.find(tab.factor)] if tab.factor else self.study.in_turn

    def fill(self, tab: Tab, length: int) -> Dealer:
        """Drops the tab's questions that no longer hold, and deals it others."""
        dealer, factors = self.dealer(tab.judge), self.factors_of(tab)
        held, tab.queue = tab.queue, []
        for each in held:
            factor = self.study.get(each.factor)
            is_owed = factor in dealer.by_turn(factors, tab.queue)
            if factor and is_owed and dealer.may_ask(factor, (each.left, each.right), each.asked):
                tab.queue.append(each)
        while len(tab.queue) < length:
            elsewhere = self.held(but=tab)
            dealt = (
                dealer.deal(factor, tab.id, tab.queue, elsewhere)
                for factor in dealer.by_turn(factors, tab.queue)
            )
            if not (question := next(filter(None, dealt), None)):
                break
            tab.queue.append(question)
        return dealer

    def held(self, but: Tab | None = None) -> list[OpenPair]:
        """The questions that are on a screen, or about to be. A common pair never lapses."""
        since = time.monotonic() - IDLE
        tabs = (tab for tab in self._tabs.values() if tab is not but)
        return [each for tab in tabs for each in tab.queue if tab.heard > since or each.overlap]

    def standing(self) -> Standing:
        with self.lock:
            held = [(each.factor, (each.left, each.right)) for each in self.held()]
            return Standing(self.store.judgements, self.study.prompts, held)

    def answer(
        self, visitor: Visitor, answer_id: str, given: str, side: str, seconds: float
    ) -> None:
        """Saves the answer to one of the tab's questions."""
        with self.writing():
            tab = self.tab(visitor)
            if self.own_row(tab.judge, answer_id) is not None:
                if self.is_saved(tab.judge, answer_id, given):
                    return
                raise UserError(
                    "You had answered that pair already. History can change the answer."
                )
            question = next((each for each in tab.queue if each.id == answer_id), None)
            factor = question and self.study.get(question.factor)
            if not question or not factor:
                raise UserError(
                    "That pair is no longer asked, as after a restart. Go on with this one."
                )
            relation = _GIVEN.get(given)
            if relation is None or relation not in (*ANSWERS[factor.kind], SKIP, EXCLUDE):
                raise UserError(f"{given!r} is no answer to a question about {factor.name!r}.")
            dealer, a, b = self.dealer(tab.judge), question.left, question.right
            dealer.absent = set()  # An answer keeps, for the day that its image is put back.
            if dealer.left(factor) <= 0 or not dealer.may_ask(factor, (a, b), question.asked):
                raise UserError(
                    "Another tab of yours has answered that pair, or your quota is met."
                )
            if relation == EXCLUDE:
                a, b = (a, a) if given == "exclude_left" else (b, b)
            self.store.add(
                *(a, b, relation, factor.name),
                judge=tab.judge,
                asked=question.asked,
                a_side="top" if side == "top" else "left",
                seconds=f"{seconds:.2f}" if 0 <= seconds < 10**6 else "",
                overlap="yes" if question.overlap and relation != EXCLUDE else "",
                answer_id=answer_id,
            )
            tab.queue.remove(question)
        self.learning.replan(factor.name)

    def undo(self, visitor: Visitor, answer_id: str) -> None:
        """Takes back one of the judge's answers, and asks its question again."""
        with self.writing():
            tab = self.tab(visitor)
            unsaved = answer_id in tab.undone or any(each.id == answer_id for each in tab.queue)
            if unsaved and self.store.find(answer_id) is None:
                return
            row = self._row_to_remove(tab.judge, answer_id)
            rows, factor = self.store.judgements, self.study.get(self.store.cells(row)["factor"])
            overlap = bool(self.store.notes["overlap"][row])
            self.store.remove([row])
            tab.undone.add(answer_id)
            if factor and rows.relations[row] != EXCLUDE:
                (a, b), asked = rows.images[row].tolist(), rows.asked[row]
                again = OpenPair(new_id(tab.id), tab.judge, factor.name, a, b, asked, overlap)
                tab.queue.insert(0, again)
                self.learning.replan(factor.name)

    def last_answer(self, tab: Tab, dealer: Dealer) -> str | None:
        """What undo would take back: the tab's last answer, or else the judge's last from before
        the server started. Never one from a tab beside this.
        """
        rows = np.flatnonzero(dealer.own)[::-1]
        ids = self.store.notes["answer_id"][rows]
        if own := next((each for each in ids if each.startswith(f"{tab.id}-")), None):
            return own
        from_page = ids[self.store.judgements.asked[rows] != ""]
        return next((i for i in from_page if (i.split("-")[0], tab.judge) not in self._tabs), None)

    def own_row(self, judge: str, answer_id: str) -> int | None:
        row = self.store.find(answer_id)
        return row if row is not None and self.store.judgements.judges[row] == judge else None

    def is_saved(self, judge: str, answer_id: str, given: str | None) -> bool:
        """Whether the record has this answer of the judge's. With nothing `given`, any will do."""
        row = self.own_row(judge, answer_id) if answer_id else None
        if row is None or given is None:
            return row is not None
        return bool(self.store.judgements.as_first().relations[row] == _GIVEN.get(given))

    def remove(self, visitor: Visitor, answer_id: str) -> None:
        with self.writing():
            self.store.remove([self._row_to_remove(self.tab(visitor).judge, answer_id)])

    def change(self, visitor: Visitor, answer_id: str, word: str) -> None:
        """Confirms or changes an answer: any for the owner, and their own for a judge."""
        with self.writing():
            judge = self.judge_of(visitor) or self.study.judge
            row = self.own_row(judge, answer_id) if visitor.blind else self.store.find(answer_id)
            if row is None:
                raise UserError("That answer is no longer in the file. Open this view again.")
            factors = self.factors_in(row)
            relation = RELATIONS.get(word)
            if not factors or any(relation not in ANSWERS[factor.kind] for factor in factors):
                raise UserError(f"{word!r} is no answer to that question.")
            self.store.change(row, RELATIONS[word], judge)
        self.learning.replan(*(factor.name for factor in factors))

    def factors_in(self, row: int) -> list[Factor]:
        """Those that a row of the record speaks of."""
        rows = self.store.judgements
        named = (rows.factor_names[k] for k in np.flatnonzero(rows.factors[row]))
        return list(filter(None, map(self.study.get, named)))

    def restore(self, image: int) -> None:
        """Puts back an image that was left out, and with it the answers about it."""
        with self.writing():
            rows = self.store.judgements
            self.store.remove(
                np.flatnonzero((rows.relations == EXCLUDE) & (rows.images[:, 0] == image))
            )

    def put_factor(self, prompt: Prompt, was: str) -> None:
        if not prompt.fault():  # The study says what else is wrong with it.
            self.learning.check(prompt)
        with self.writing():
            with self.study.changing():
                self.study.put(prompt, was)
            name = self.study.find(prompt.factor).name
            for tab in self._tabs.values():  # Their questions follow a factor that is renamed.
                tab.factor = name if was and fold(tab.factor) == fold(was) else tab.factor
                tab.queue = [
                    each._replace(factor=name) if fold(each.factor) == fold(was) else each
                    for each in tab.queue
                ]
        self.learning.replan(name)

    def _row_to_remove(self, judge: str, answer_id: str) -> int:
        if (row := self.own_row(judge, answer_id)) is None:
            raise UserError(
                "That answer of yours is no longer in the file, so nothing was removed."
            )
        return row
