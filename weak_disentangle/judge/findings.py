"""What has been learned so far: for the page's Learned and Review views, and as codes."""

import itertools
import threading
from typing import NamedTuple, TypedDict

import numpy as np

from weak_disentangle import files
from weak_disentangle.errors import UserError
from weak_disentangle.io.text import natural_order
from weak_disentangle.judge.factors import Factor
from weak_disentangle.judge.gallery import Shown
from weak_disentangle.judge.learning import Known, Preparation
from weak_disentangle.judge.session import Session
from weak_disentangle.judge.store import StoredRow
from weak_disentangle.probe import choosing, verdict, wording
from weak_disentangle.probe.evidence import Evidence
from weak_disentangle.probe.fitting import Fit, fit
from weak_disentangle.probe.record import FactorVerdict

SETTLED = 0.05  # The share of predictions that the last quarter of the answers may still change.
ENOUGH = 100  # Answers before which the advice is never to stop.
_IN_ORDER = 120  # Images shown along a ranked factor.
_GROUPS, _IN_GROUP = 6, 12  # Of images shown for a shared factor.
_DOUBTS = 24


class Fitted(NamedTuple):
    """A factor's fit, and all that it rests on."""

    known: Known
    rows: dict[int, StoredRow]
    fit: Fit


class StopAdvice(TypedDict):
    stop: bool
    why: str


class Lesson(TypedDict):
    verdict: FactorVerdict
    understated: bool  # Random pairs are too few as yet, so the accuracy is on chosen ones too.
    advice: StopAdvice
    strips: list[list[Shown]]  # One from least to most, or several of images that are alike.


class FactorProgress(TypedDict):
    name: str
    kind: str
    count: int
    lesson: Lesson | None  # None until there are answers and features.


class Learned(TypedDict):
    factors: list[FactorProgress]
    features: Preparation


class Doubt(TypedDict):
    row: int
    factor: str
    kind: str
    left: Shown
    right: Shown
    relation: str
    judge: str
    probability: float


class Review(TypedDict):
    doubts: list[Doubt]
    left_out: list[Shown]
    unusable: list[str]
    features: Preparation


class Findings:
    """Works while answers come in, and remembers what it found until the rows change."""

    def __init__(self, session: Session) -> None:
        self._session, self._gallery = session, session.gallery
        self._models: dict[Factor, Fitted] = {}
        self._lessons: dict[Factor, tuple[Fitted, Lesson]] = {}
        self._working = threading.Lock()  # One fit at a time leaves a core for judging.

    def learned(self) -> Learned:
        with self._working:
            factors: list[FactorProgress] = [
                {
                    "name": factor.name,
                    "kind": factor.kind,
                    "count": self._session.store.answers[factor.key],
                    "lesson": self._lesson(factor, model) if model else None,
                }
                for factor, model in self._fitted().items()
            ]
        return {"factors": factors, "features": self._session.learning.preparation}

    def review(self) -> Review:
        shown, doubts = self._gallery.shown, list[Doubt]()
        with self._working:
            models = {factor: model for factor, model in self._fitted().items() if model}
        for factor, model in models.items():
            for (serial, row), doubt in zip(model.rows.items(), model.fit.doubt, strict=True):
                if doubt >= verdict.DOUBTFUL and not row.before_review and len(row.factors) == 1:
                    tie = factor.kind == "rank" and row.relation == "same"
                    doubts.append(
                        {
                            "row": serial,
                            "factor": factor.name,
                            "kind": factor.kind,
                            "left": shown(row.a),
                            "right": shown(row.b),
                            "relation": "equal" if tie else row.relation,
                            "judge": row.judge,
                            "probability": float(doubt),
                        }
                    )
        with self._session.lock:
            left_out = list(map(shown, +self._session.store.left_out))
        return {
            "doubts": sorted(doubts, key=lambda doubt: -doubt["probability"])[:_DOUBTS],
            "left_out": left_out,
            "unusable": list(self._gallery.unusable.values()),
            "features": self._session.learning.preparation,
        }

    def codes(self) -> bytes:
        """A CSV as `encode` writes it: a row per image, and codes with mean 0 and deviation 1."""
        preparation = self._session.learning.preparation
        if preparation["done"] < preparation["total"]:
            raise UserError(preparation["fault"] or "The images are still being read. Try later.")
        with self._working:
            models = {factor.name: model for factor, model in self._fitted().items() if model}
        if not models:
            raise UserError("There are no codes yet. Judge some pairs first.")
        header, columns = ["image"], []
        for name in sorted(models, key=natural_order):
            known, _, fitted = models[name]
            codes = known.design.values @ fitted.weights
            columns.append((codes - codes.mean(axis=0)) / (codes[:, 0].std() or 1))
            count = codes.shape[1]
            header += [name] if count == 1 else [f"{name}_{i}" for i in range(count)]
        table, order = np.hstack(columns), np.argsort(known.images)
        return files.to_csv(
            header, ([self._gallery.name(known.images[i]), *table[i]] for i in order)
        )

    def _fitted(self) -> dict[Factor, Fitted | None]:
        session, known = self._session, self._session.learning.known
        with session.lock:
            session.store.refresh()
            answers = {
                each: session.store.about(key) for key, each in session.factors.known.items()
            }
        found: dict[Factor, Fitted | None] = dict.fromkeys(answers)
        for factor, about in answers.items():
            if known and (rows := {s: row for s, row in about.items() if known.covers(row)}):
                model = self._models.get(factor)
                if not model or model.known is not known or model.rows != rows:
                    evidence = known.evidence(factor, rows.values())
                    model = self._models[factor] = Fitted(known, rows, fit(known.design, evidence))
                found[factor] = model
        return found

    def _lesson(self, factor: Factor, model: Fitted) -> Lesson:
        if factor not in self._lessons or self._lessons[factor][0] is not model:
            # Only answers that the model disputes are reviewed, so changed ones would flatter it.
            evidence = model.known.evidence(factor, model.rows.values(), as_first=True)
            found = verdict.assess(factor.name, model.known.design, evidence, model.fit)
            advice = advise(found, unsettled(model.fit, evidence))
            understated = wording.STEERED in found["sentences"]
            lesson = Lesson(verdict=found, understated=understated, advice=advice, strips=[])
            self._lessons[factor] = model, lesson
        return self._lessons[factor][1] | {"strips": self._strips(factor, model)}

    def _strips(self, factor: Factor, model: Fitted) -> list[list[Shown]]:
        with self._session.lock:
            kept = ~np.isin(model.known.images, self._session.store.absent())
        images, codes = (
            model.known.images[kept],
            (model.known.design.values @ model.fit.weights)[kept],
        )
        if factor.kind == "rank":
            places = np.linspace(0, len(images) - 1, min(_IN_ORDER, len(images))).round()
            strips = [np.argsort(codes[:, 0])[places.astype(int)]]
        else:
            strips = _groups(codes)
        return [list(map(self._gallery.shown, images[strip])) for strip in strips]


def unsettled(latest: Fit, evidence: Evidence) -> float:
    """The share of random pairs whose predicted answer the last quarter of the rows has changed."""
    earlier = fit(latest.design, evidence.take(np.arange(len(evidence)) < 0.75 * len(evidence)))
    draws = choosing.random_pairs(np.arange(len(latest.design.values)), np.random.default_rng(0))
    pairs = np.array(list(itertools.islice(draws, 2000)))
    return float(np.mean((earlier.probability(pairs) > 0.5) != (latest.probability(pairs) > 0.5)))


def advise(found: FactorVerdict, changed: float) -> StopAdvice:
    """The accuracy rests on few pairs, so it is slow to show a plateau. The predictions show it."""
    count = found["judgements"]
    if count < ENOUGH or found["status"] == "untested":
        return {"stop": False, "why": "It is too early to tell. Most factors need a few hundred."}
    if found["status"] == "not learned":
        if found["more"] == "unlikely":
            return {"stop": True, "why": "The model does not see this factor in these images."}
        return {"stop": False, "why": "The model has not found this factor yet."}
    why = f"The last {count // 4:,} answers changed the model's mind on {changed:.0%} of pairs"
    if changed < SETTLED:
        return {"stop": True, "why": f"{why}, so more would add little."}
    return {"stop": False, "why": f"{why}. Below {SETTLED:.0%}, more would add little."}


def _groups(codes: np.ndarray) -> list[np.ndarray]:
    """The images nearest the centres of a few clusters of `codes` (n, k)."""
    from sklearn.cluster import KMeans  # Slow to import.

    count = min(_GROUPS, len(np.unique(codes, axis=0)))
    clusters = KMeans(count, n_init=1, random_state=0).fit(codes)
    order = np.argsort(clusters.transform(codes).min(axis=1))
    return [order[clusters.labels_[order] == k][:_IN_GROUP] for k in range(count)]
