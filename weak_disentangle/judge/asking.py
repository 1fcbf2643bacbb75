"""Which pair a judge is asked next: by turns, within quotas, and with a share common to all."""

import itertools
import math
import secrets
import string
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from weak_disentangle.judge.learning import Learning
from weak_disentangle.judge.store import AnswerStore
from weak_disentangle.judge.study import Factor, JudgingStudy
from weak_disentangle.judgements.judgements import EQUAL, Judgements
from weak_disentangle.probe.choosing import Pair

TURN = 25  # Questions on one factor, before the next factor's turn.
FORGOTTEN = 30  # A judge's answers after which one of their pairs may be repeated.
Offer = tuple[Sequence[int], str]  # Two images, and how they come to be asked.
Held = set[frozenset[int]]


class OpenPair(NamedTuple):
    """A question that a tab holds."""

    id: str  # Its answer's, in the file.
    judge: str
    factor: str
    left: int
    right: int
    asked: str
    overlap: bool  # Whether it goes to every judge.

    @property
    def images(self) -> frozenset[int]:
        return frozenset((self.left, self.right))


def new_id(tab: str) -> str:
    """Begins with the tab's, so the file says whose undo it is. No spreadsheet alters letters."""
    return f"{tab}-{''.join(secrets.choice(string.ascii_lowercase) for _ in range(8))}"


class Dealer:
    """Deals one judge's questions, from the record as it is at one moment."""

    def __init__(
        self,
        store: AnswerStore,
        study: JudgingStudy,
        learning: Learning,
        judge: str,
        rng: np.random.Generator,
    ) -> None:
        self._learning, self._rng = learning, rng
        self._store, self._study, self.judge = store, study, judge
        self.own = store.judgements.judges == judge  # (n,) bool, over the store's rows.
        self.absent = store.absent()
        self._rows: dict[Factor, Judgements] = {}

    def rows(self, factor: Factor) -> Judgements:
        """The judge's rows about a factor, skips too."""
        if factor not in self._rows:
            rows = np.flatnonzero(self.own & self._store.on(factor.name))
            self._rows[factor] = self._store.judgements.take(rows)
        return self._rows[factor]

    def done(self, factor: Factor) -> int:
        return int(np.sum(self.rows(factor).relations <= EQUAL))

    def left(self, factor: Factor) -> float:
        """How many more answers the quota takes."""
        quota = self._study.quota(self.judge, factor)
        return math.inf if quota is None else quota - self.done(factor)

    def may_ask(self, factor: Factor, pair: Sequence[int], asked: str = "") -> bool:
        """No judge gets a pair twice for one factor, but for one repeat."""
        (a, b), (first, second) = pair, self.rows(factor).images.T
        times = np.sum(((first == a) & (second == b)) | ((first == b) & (second == a)))
        return bool(times <= (asked == "repeat")) and self.absent.isdisjoint(pair)

    def by_turn(self, factors: Sequence[Factor], queue: Sequence[OpenPair]) -> list[Factor]:
        """Those that the judge still owes answers on, the one whose turn it is first."""
        queued = {f: sum(each.factor == f.name for each in queue) for f in factors}
        owed = (factor for factor in factors if self.left(factor) > queued[factor])
        return sorted(owed, key=lambda factor: (len(self.rows(factor)) + queued[factor]) // TURN)

    def deal(
        self, factor: Factor, tab: str, queue: Sequence[OpenPair], elsewhere: Sequence[OpenPair]
    ) -> OpenPair | None:
        """The next question for a tab that holds `queue`, while other tabs hold `elsewhere`."""
        queue, elsewhere = ([q for q in x if q.factor == factor.name] for x in (queue, elsewhere))
        here = {each.images for each in queue}
        beside = {each.images for each in elsewhere if each.judge == self.judge}
        common = self._in_common(factor, [*queue, *elsewhere], here, beside)
        if not (offer := common or self._their_own(factor, here, beside)):
            return None
        left, right = self._rng.permutation(offer[0]).tolist()
        return OpenPair(new_id(tab), self.judge, factor.name, left, right, offer[1], bool(common))

    def _first(self, factor: Factor, offers: Iterable[Offer], held: Held) -> Offer | None:
        free = (offer for offer in offers if frozenset(offer[0]) not in held)
        return next((offer for offer in free if self.may_ask(factor, *offer)), None)

    def _in_common(
        self, factor: Factor, held: Sequence[OpenPair], here: Held, beside: Held
    ) -> Offer | None:
        """Every judge works down one list of pairs, which grows as the first of them needs."""
        wanted = math.floor(self._study.overlap * (self.done(factor) + len(here) + 1) + 0.5)
        common = self._common(factor, held) if wanted else {}
        seen = here.union(map(frozenset, self.rows(factor).images.tolist() if wanted else ()))
        listed = itertools.islice(common.items(), wanted)
        due = [(sorted(pair), asked) for pair, asked in listed if pair not in seen]
        # Near the quota's end there is no waiting for another tab, which may have been closed.
        last_chance = self.left(factor) - len(here) <= len(due)
        offer = self._first(factor, due, set() if last_chance else beside)
        if offer or len(common) >= wanted:
            return offer
        drawn = self._learning.drawn(self.absent, self._rng)
        return self._first(factor, drawn, {*common, *here, *beside})

    def _their_own(self, factor: Factor, here: Held, beside: Held) -> Offer | None:
        answers = int(np.sum(self._store.on(factor.name) & self._store.is_answer()))
        how = self._learning.how_to_ask(factor.name, factor.kind, answers, self._rng)
        sources = {"chosen": self._learning.planned(factor.name), "repeat": self._repeats(factor)}
        # In a small folder the last pairs may be held by a tab that has been closed.
        for held in (here | beside, here):
            wished = ((pair, how) for pair in sources.get(how, ()))
            offers = itertools.chain(wished, self._learning.drawn(self.absent, self._rng))
            if offer := self._first(factor, offers, held):
                return offer
        return None

    def _common(self, factor: Factor, held: Sequence[OpenPair]) -> dict[frozenset[int], str]:
        """The pairs that go to every judge, in the order of their first answers, with how each
        was drawn.
        """
        rows = self._store.judgements
        marked = np.flatnonzero(self._store.on(factor.name) & (self._store.notes["overlap"] != ""))
        common = dict(
            zip(map(frozenset, rows.images[marked].tolist()), rows.asked[marked], strict=True)
        )
        common |= {each.images: each.asked for each in held if each.overlap}
        return {
            p: asked for p, asked in common.items() if len(p) == 2 and p.isdisjoint(self.absent)
        }

    def _repeats(self, factor: Factor) -> Iterator[Pair]:
        """Pairs that were drawn at random, so that agreement can be set beside the accuracy."""
        rows = self.rows(factor)
        earlier = rows.take(np.flatnonzero(rows.relations <= EQUAL)[:-FORGOTTEN])
        yield from self._rng.permutation(earlier.images[earlier.at_random]).tolist()
