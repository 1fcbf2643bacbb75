"""Who is asked what: each tab's questions, and what an answer or an undo does to the file."""

import contextlib
import dataclasses
import itertools
import threading
from collections.abc import Iterator
from typing import NamedTuple, TypedDict

import numpy as np

from weak_disentangle.errors import UserError, unknown, warn
from weak_disentangle.judge.factors import RELATIONS, Factor, Factors, plain_name
from weak_disentangle.judge.gallery import Shown
from weak_disentangle.judge.learning import Learning, Preparation
from weak_disentangle.judge.store import AnswerStore, StoredRow
from weak_disentangle.probe import choosing
from weak_disentangle.probe.choosing import Pair

TURN = 25  # Questions on one factor, before the next factor's turn.
FORGOTTEN = 30  # Answers after which a pair may be repeated.
_AHEAD = 2  # Questions that a tab holds: the one on show, and one whose images it loads meanwhile.
_SKIPS = 50  # The latest skips, which steer the choice away from pairs like them.
_RELATIONS = {"left": "greater", "right": "less"}


class Visitor(NamedTuple):
    tab: str  # The page makes this up, and keeps it through a reload.
    judge: str  # Empty for the command's judge.
    factor: str  # Empty for each in turn.


class Question(NamedTuple):
    id: int
    factor: Factor
    left: int
    right: int
    asked: str

    @property
    def pair(self) -> Pair:
        return self.left, self.right


@dataclasses.dataclass
class Tab:
    judge: str
    factor: Factor | None
    queue: list[Question]
    # What undo takes back, latest last: rows' serial numbers, and what was asked if that is known.
    history: dict[int, Question | None]


class ShownQuestion(TypedDict):
    id: int
    factor: str
    kind: str
    left: Shown
    right: Shown


class FactorCount(TypedDict):
    name: str
    count: int


class PageState(TypedDict):
    """All that the judging view shows."""

    judge: str
    factor: str
    factors: list[FactorCount]
    questions: list[ShownQuestion]
    undo: int | None
    features: Preparation
    unusable: int


class Session:
    """No request waits for the model: a thread refits it, and leaves a plan of pairs to ask."""

    def __init__(
        self, store: AnswerStore, learning: Learning, factors: Factors, judge: str, seed: int | None
    ) -> None:
        self.store, self.gallery = store, store.gallery
        self.learning, self.factors = learning, factors
        self.lock = threading.RLock()  # Over the store, the factors, the tabs and the plans.
        self._judge = plain_name(judge)
        self._rng, self._planning_rng = np.random.default_rng(seed).spawn(2)
        self._ids = itertools.count(1)
        self._tabs: dict[str, Tab] = {}
        self._plans: dict[Factor, list[Pair]] = {}
        self._stale: dict[Factor, None] = {}  # Whose plans are out of date, the longest first.
        self._changed = threading.Condition(self.lock)
        self._closed = False

    def questions(self, visitor: Visitor) -> PageState:
        with self._tab(visitor) as tab:
            self._fill(tab, _AHEAD)
            return self._state(tab)

    def answer(self, visitor: Visitor, question_id: int, given: str) -> PageState:
        """Saves the answer to the tab's first question. Sending it again does no harm."""
        with self._tab(visitor) as tab:
            if tab.queue and tab.queue[0].id == question_id:
                question = tab.queue[0]
                tab.history[self.store.add(_row(question, given, tab.judge))] = question
                del tab.queue[0]
                self._replan(question.factor)
            elif not self._is_saved(tab, question_id, given):
                raise UserError("This pair has been answered already. Reload the page to go on.")
            self._fill(tab, 1)  # The page asks for more once it shows this one.
            return self._state(tab)

    def undo(self, visitor: Visitor, serial: int) -> PageState:
        """Takes back a row of the tab's history, and asks its question again."""
        with self._tab(visitor) as tab:
            if serial in tab.history and (row := self.store.rows.get(serial)):
                self.store.remove(serial)
                if question := tab.history.pop(serial) or self._question_of(row):
                    tab.queue.insert(0, question._replace(id=next(self._ids)))
                    self._replan(question.factor)
            self._fill(tab, 1)
            return self._state(tab)

    def add_factor(self, name: str, kind: str) -> None:
        with self.lock:
            self.factors.add(name, kind)
            self._replan(self.factors.find(name))

    def settle(self, serial: int, relation: str) -> None:
        """Confirms or changes an answer."""
        with self.lock:
            self.store.refresh()
            row = self.store.rows.get(serial)
            if not row or not row.is_answer or len(row.factors) > 1:
                raise UserError("That answer has changed in the file. Reload the page.")
            factor = self.factors.find(row.factors[0])
            if relation not in RELATIONS[factor.kind]:
                raise unknown("relation", relation, RELATIONS[factor.kind])
            self.store.review(serial, relation)
            self._replan(factor)

    def restore(self, image: int) -> None:
        """Puts back an image that was left out, and with it the answers about it."""
        with self.lock:
            self.store.refresh()
            rows = self.store.rows.items()
            self.store.remove(
                *(s for s, row in rows if (row.relation, row.a) == ("exclude", image))
            )

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        """Computes features and refits the model in the background, during the block."""
        threads = [threading.Thread(target=work, daemon=True) for work in (self._read, self._plan)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            with self.lock:
                self._closed = True
                self._changed.notify()
            for thread in threads:
                thread.join(10)  # A download may take longer, and can be left.

    @contextlib.contextmanager
    def _tab(self, visitor: Visitor) -> Iterator[Tab]:
        with self.lock:
            self.store.refresh()
            judge = plain_name(visitor.judge) or self._judge
            factor = self.factors.find(visitor.factor) if visitor.factor else None
            tab = self._tabs.get(visitor.tab)
            if not tab or tab.judge != judge:
                # Undo reaches back before a closed tab or a kill, but not into a tab beside this.
                own = (s for s, row in self.store.rows.items() if row.judge == judge and row.asked)
                tab = self._tabs[visitor.tab] = Tab(judge, factor, [], dict.fromkeys(own))
            if tab.factor != factor:
                tab.factor, tab.queue = factor, []
            yield tab

    def _state(self, tab: Tab) -> PageState:
        shown = self.gallery.shown
        return {
            "judge": tab.judge,
            "factor": tab.factor.name if tab.factor else "",
            "factors": [
                {"name": factor.name, "count": self.store.answers[key]}
                for key, factor in self.factors.known.items()
            ],
            "questions": [
                {"id": id_, "factor": f.name, "kind": f.kind, "left": shown(a), "right": shown(b)}
                for id_, f, a, b, _ in tab.queue
            ],
            "undo": next(filter(self.store.rows.__contains__, reversed(tab.history)), None),
            "features": self.learning.preparation,
            "unusable": len(self.gallery.unusable),
        }

    def _is_saved(self, tab: Tab, question_id: int, given: str) -> bool:
        return any(
            self.store.rows.get(serial) == _row(question, given, tab.judge)
            for serial, question in tab.history.items()
            if question and question.id == question_id
        )

    def _question_of(self, row: StoredRow) -> Question | None:
        if row.relation == "exclude" or row.factors[0] not in self.factors.known:
            return None
        return Question(0, self.factors.known[row.factors[0]], row.a, row.b, row.asked)

    def _fill(self, tab: Tab, length: int) -> None:
        tab.queue = [q for q in tab.queue if self._may_ask(tab.judge, q.factor, q.pair, q.asked)]

        def turns(factor: Factor) -> int:
            queued = sum(question.factor == factor for question in tab.queue)
            return (self.store.questions[tab.judge, factor.key] + queued) // TURN

        while len(tab.queue) < length:
            factors = [tab.factor] if tab.factor else sorted(self.factors.in_turn, key=turns)
            question = next(filter(None, (self._next(tab, factor) for factor in factors)), None)
            if not question:
                return
            tab.queue.append(question)

    def _may_ask(self, judge: str, factor: Factor, pair: Pair, asked: str) -> bool:
        times = self.store.times_asked[judge, factor.key, frozenset(pair)]
        return times <= (asked == "repeat") and all(map(self._available, pair))

    def _available(self, image: int) -> bool:
        return not self.store.left_out[image] and self.gallery.usable(image)

    def _next(self, tab: Tab, factor: Factor) -> Question | None:
        how = choosing.how_to_ask(factor.kind, self.store.answers[factor.key], self._rng)
        sources = {"chosen": self._planned(factor), "repeat": self._repeats(factor)}
        siblings = [other for other in self._tabs.values() if other.judge == tab.judge]
        pool = np.setdiff1d(self.learning.pool, self.store.absent())
        # In a small folder the last pairs may be held by a tab that has been closed.
        for tabs in (siblings, [tab]):
            held = {frozenset(q.pair) for each in tabs for q in each.queue if q.factor == factor}
            offers = itertools.chain(
                zip(sources.get(how, ()), itertools.repeat(how)),
                zip(choosing.random_pairs(pool, self._rng), itertools.repeat("random")),
            )
            for pair, asked in offers:
                if frozenset(pair) not in held and self._may_ask(tab.judge, factor, pair, asked):
                    left, right = self._rng.permutation(pair).tolist()
                    return Question(next(self._ids), factor, left, right, asked)
        return None

    def _planned(self, factor: Factor) -> Iterator[Pair]:
        while plan := self._plans.get(factor):
            yield plan.pop(0)
        self._replan(factor)

    def _repeats(self, factor: Factor) -> Iterator[Pair]:
        """Pairs that were drawn at random, so that agreement can be set beside the accuracy."""
        earlier = list(self.store.about(factor.key).values())[:-FORGOTTEN]
        pairs = [(row.a, row.b) for row in earlier if row.asked == "random"]
        yield from self._rng.permutation(pairs).tolist()

    def _replan(self, *factors: Factor) -> None:
        with self.lock:
            self._stale |= dict.fromkeys(factors)
            self._changed.notify()

    def _read(self) -> None:
        with self.lock:
            judged = {image for row in self.store.rows.values() for image in row.pair}
        known = None
        try:
            for _ in self.learning.read_images(judged):
                if self._closed:
                    return
                if self.learning.known is not known:
                    known = self.learning.known
                    self._replan(*self.factors.in_turn)
        except Exception as error:  # Whatever stops the model, judging can go on.
            warn(f"The images have no features, so pairs are random. {error}")
            self.learning.give_up(str(error))

    def _plan(self) -> None:
        while True:
            with self.lock:
                self._changed.wait_for(
                    lambda: self._closed or (self._stale and self.learning.known)
                )
                if self._closed or not (known := self.learning.known):
                    return
                factor = next(iter(self._stale))
                del self._stale[factor]
                rows, open_ = self.store.about(factor.key).values(), self._open(factor)
                left_out = self.store.absent()
            pairs = known.informative(factor, rows, open_, left_out, self._planning_rng)
            plan = list(itertools.islice(pairs, choosing.ROUND))
            with self.lock:
                self._plans[factor] = plan

    def _open(self, factor: Factor) -> list[Pair]:
        """The pairs that were asked and have no answer."""
        about = (row for row in self.store.rows.values() if factor.key in row.factors)
        skipped = [(row.a, row.b) for row in about if row.relation == "skip"]
        queued = (question for tab in self._tabs.values() for question in tab.queue)
        return skipped[-_SKIPS:] + [q.pair for q in queued if q.factor == factor]


def _row(question: Question, given: str, judge: str) -> StoredRow:
    _, factor, a, b, asked = question
    relation = _RELATIONS.get(given, given)
    if given in ("exclude_left", "exclude_right"):
        relation, (a, b) = "exclude", (a, a) if given == "exclude_left" else (b, b)
    elif relation not in (*RELATIONS[factor.kind], "skip"):
        raise UserError(f"{given!r} is no answer to a question about {factor.name!r}.")
    return StoredRow(a, b, relation, (factor.key,), judge, asked)
