"""The verdict, as scores.json holds it. It carries its own sentences."""

from typing import Literal, TypedDict

from weak_disentangle.scores.score import Score

VERSION = 1
Status = Literal["learned", "partly learned", "not learned", "untested"]
Outlook = Literal["likely", "unlikely", "unknown"]


class CurvePoint(TypedDict):
    judgements: int  # And labels.
    value: float
    low: float
    high: float


class JudgeRecord(TypedDict):
    name: str
    judgements: int
    accuracy: float | None  # Of the codes on this judge's answers.


class Mistake(TypedDict):
    line: int | None
    rows: list[int]  # The two images of a judgement, or the one of a label.
    images: list[str]
    said: str
    judge: str | None
    probability: float


class FactorVerdict(TypedDict):
    name: str
    kind: Literal["ordered", "category"]
    codes: list[int]
    judgements: int
    labels: int
    images: int
    tested: int  # Pairs of unseen images.
    status: Status
    accuracy: Score
    pixels: Score  # The same method on 16x16 pixels.
    agreement: Score  # Of two votes on one pair.
    more: Outlook  # That more judgements would help.
    curve: list[CurvePoint]
    blocks: dict[str, float]  # Each block's share of the codes.
    judges: list[JudgeRecord]
    mistakes: list[Mistake]
    headline: str
    sentences: list[str]


class Duplicate(TypedDict):
    factors: list[str]
    correlation: float
    sentence: str


class Verdict(TypedDict):
    version: int
    summary: str
    factors: list[FactorVerdict]
    duplicates: list[Duplicate]
