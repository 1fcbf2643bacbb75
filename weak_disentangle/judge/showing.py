"""What a page is told of its questions and answers. A blind one is told only what a judge needs."""

import hashlib
from typing import Any

import numpy as np

from weak_disentangle.errors import UserError
from weak_disentangle.io.text import counted
from weak_disentangle.judge.asking import Dealer
from weak_disentangle.judge.session import AHEAD, Session, Tab, Visitor
from weak_disentangle.judge.study import Factor
from weak_disentangle.judgements.judgements import (
    CHANGE,
    EQUAL,
    EXCLUDE,
    NO_REVIEW,
    SAME,
    Relation,
)

Json = dict[str, Any]
PAGE = 24  # Answers of the history at a time.


class Screen:
    """For all who come by one link: the owner's, or a judge's with this `key`."""

    def __init__(self, session: Session, key: str | None = None) -> None:
        self._session, self._key = session, key
        self._store, self._study, self._gallery = session.store, session.study, session.gallery
        self._numbers: dict[str, int] = {}  # Of the images shown on a blind link, by their ids.

    def image(self, number: int) -> Json:
        """A number would tell a judge the order of the files' names, so a blind id is a hash."""
        name = self._gallery.name(number)
        if not self._key:
            return {"id": str(number), "name": name}
        hashed = hashlib.blake2b(name.encode(), key=self._key.encode()[:64], digest_size=12)
        self._numbers[hashed.hexdigest()] = number
        return {"id": hashed.hexdigest(), "name": ""}

    def number_of(self, image_id: str) -> int | None:
        if self._key:
            return self._numbers.get(image_id)
        return int(image_id) if image_id.isdecimal() else None

    def state(
        self, visitor: Visitor, length: int = AHEAD, answer_id: str = "", given: str | None = None
    ) -> Json:
        """All that the judging view shows. `saved` is whether the record has the answer named."""
        while True:
            with self._session.reading():
                found, images = self._state(visitor, length, answer_id, given)
            # Outside the lock, since this opens each file that has not been opened yet.
            if all(map(self._gallery.usable, images)):
                return found

    def history(self, visitor: Visitor, about: str, by: str, before: str | None) -> Json:
        """The latest answers, or those before the one with the id `before`."""
        with self._session.reading():
            rows, judge = self._store.judgements, self._session.judge_of(visitor)
            listed = (rows.relations != CHANGE) & (self._store.on(about) if about else True)
            if by := visitor.judge if self._key else by:
                listed &= rows.judges == by
            last = self._store.find(before) if before else None
            earlier = np.flatnonzero(listed[:last])[::-1]
            if before and last is None:  # It has been removed meanwhile.
                raise UserError("The answers have changed. Open History again.")
            return {
                "answers": [self.answer(row, judge) for row in earlier[:PAGE]],
                "total": int(listed.sum()),
                "more": len(earlier) > PAGE,
                "judges": [] if self._key else sorted(set(rows.judges) - {""}),
            }

    def answer(self, row: int, judge: str | None) -> Json:
        """A row of the record, as `judge` sees it."""
        rows, cells = self._store.judgements, self._store.cells(row)
        said, first = rows.relations[row], rows.before_review[row]
        if self._key and first != NO_REVIEW and cells["reviewed_by"] != judge:
            said, first = first, NO_REVIEW  # Another's review is another judge's answer.
        factors = [] if said == EXCLUDE else self._session.factors_in(row)
        kind = factors[0].kind if len({factor.kind for factor in factors}) == 1 else None

        def word(relation: int) -> str:
            return Relation(EQUAL if (relation, kind) == (SAME, "rank") else relation).word

        return {
            "id": self._store.notes["answer_id"][row],
            "factor": " + ".join(factor.name for factor in factors),
            "question": " ".join(factor.question for factor in factors),
            "kind": kind,
            "left": self.image(rows.images[row, 0]),
            "right": self.image(rows.images[row, 1]),
            "relation": word(said),
            "first": "" if first == NO_REVIEW else word(first),
            "judge": "" if self._key else rows.judges[row],
            "time": cells["time"],
            "own": rows.judges[row] == judge,
        }

    def _state(
        self, visitor: Visitor, length: int, answer_id: str, given: str | None
    ) -> tuple[Json, list[int]]:
        """With the numbers of the questions' images."""
        session, fault = self._session, ""
        try:
            judge = session.judge_of(visitor)
        except UserError as error:
            judge, fault = None, str(error)
        if judge is None:
            tab, dealer = Tab(visitor.tab, ""), session.dealer("")
        else:
            dealer = session.fill(tab := session.tab(visitor), length)
        asked = session.factors_of(tab)
        known = [f for f in self._study.factors if not self._key or f in asked or dealer.done(f)]
        found = {
            "judge": judge,
            "factor": tab.factor,
            "factors": [self._factor(factor, dealer, factor in asked) for factor in known],
            "questions": [
                {"id": each.id, "factor": each.factor, "kind": self._study.find(each.factor).kind}
                | {"left": self.image(each.left), "right": self.image(each.right)}
                for each in tab.queue
            ],
            "ending": None if tab.queue else self._ending(tab, dealer),
            "undo": session.last_answer(tab, dealer) if judge else None,
            "saved": session.is_saved(tab.judge, answer_id, given),
        }
        if not self._key:
            found["owner"] = self._for_owner() | {"name_fault": fault}
        return found, [image for each in tab.queue for image in each.images]

    def _factor(self, factor: Factor, dealer: Dealer, in_turn: bool) -> Json:
        prompt = factor.prompt
        examples = {"low_images": prompt.low_images, "high_images": prompt.high_images}
        return {
            "name": factor.name,
            "kind": factor.kind,
            "in_turn": in_turn,
            "done": dealer.done(factor),
            "quota": self._study.quota(dealer.judge, factor),
            "wording": {"question": factor.question, "instructions": prompt.instructions}
            | {"low": prompt.low, "high": prompt.high}
            | {k: [self.image(self._gallery.example(p)) for p in v] for k, v in examples.items()},
        }

    def _for_owner(self) -> Json:
        store, learning, answers = self._store, self._session.learning, self._store.is_answer()
        dropped = (
            f"Another program saved {store.path.name} without {counted(len(store.dropped), 'row')} "
            f"that it had. They are kept in {store.dropped_path.name}."
        )
        return {
            "names": list(dict.fromkeys([self._study.judge, *self._study.plan.names][::-1]))[::-1],
            "counts": {
                f.name: int(np.sum(answers & store.on(f.name))) for f in self._study.factors
            },
            "features": learning.preparation.copy(),
            "reads_text": learning.reads_text,
            "unusable": len(self._gallery.unusable),
            "dropped": dropped if store.dropped else "",
        }

    def _ending(self, tab: Tab, dealer: Dealer) -> Json:
        """Why a tab has no question, what to do about it, and the view to do that in."""
        asked, left_out = self._session.factors_of(tab), len(self._store.judgements.excluded)
        waits = "This page goes on by itself if there is more to do."
        others = " Or choose another factor at the top." * (len(self._study.factors) > len(asked))
        owner: tuple[str, str, str | None]
        blind: tuple[str, str, str | None]
        if not tab.judge:
            owner = blind = "Who is judging?", "Give a name with the button at the top.", None
        elif not self._study.factors:
            advice = "Press Add factor, and name something that differs between your images."
            owner = "Add a factor to begin", advice, None
            blind = "There is nothing to judge yet", waits, None
        elif not asked:
            owner = "Every factor is paused", "Resume one to go on.", "study"
            blind = "The study is paused", waits, None
        elif all(dealer.left(factor) <= 0 for factor in asked):
            done = counted(sum(map(dealer.done, asked)), "answer")
            owner = "You have met your quota", f"To go on, raise it under Study.{others}", "study"
            advice = f"You gave {done}, and all are saved. You can close this page."
            blind = "You have finished. Thank you!", advice, "history"
        elif left_out or len(self._gallery) - len(dealer.absent) < 2:
            few = len(self._gallery) - len(dealer.absent) < 2
            title = "Too few images are left to compare" if few else "You have judged every pair"
            absent = f"{len(dealer.absent):,} of the {len(self._gallery):,} images"
            advice = f"{absent} are left out or unreadable. Put some back to go on.{others}"
            owner = title, advice, "review"
            advice = "Images that you left out can be put back in History. Otherwise you are done"
            blind = title, f"{advice}: tell whoever sent you the link. {waits}", "history"
        else:
            advice = f"See what has been learned, or add images and start the server again.{others}"
            owner = "You have judged every pair", advice, "learned"
            blind = "You have judged every pair. Thank you!", "You can close this page.", "history"
        return dict(zip(("title", "advice", "view"), blind if self._key else owner, strict=True))
