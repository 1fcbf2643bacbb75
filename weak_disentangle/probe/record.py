"""The verdict, as scores.json holds it. It carries its own sentences.

Version 2 only adds to version 1. What it added is not required here, since both are read.
"""

from typing import Literal, NotRequired, TypedDict

from weak_disentangle.probe.reliability import Reliability, SplitHalf
from weak_disentangle.scores.score import Score

VERSION = 2
Status = Literal["learned", "partly learned", "not learned", "untested"]
USEFUL = ("learned", "partly learned")
DOUBTFUL = 0.2  # The probability of being a mistake from which a row is worth a second look.
Outlook = Literal["likely", "unlikely", "unknown"]
# The code is ready; more judgements are needed; a warning comes first; the question does not work.
Action = Literal["use", "judge", "mend", "rethink"]


class CurvePoint(TypedDict):
    judgements: int  # And labels.
    value: float
    low: float
    high: float


class JudgeRecord(TypedDict):
    name: str
    judgements: int
    accuracy: float | None  # Of the codes on this judge's answers.
    reversed: NotRequired[bool]  # Whether this judge has the scale backwards.


class Mistake(TypedDict):
    line: int | None
    rows: list[int]  # The two images of a judgement, or the one of a label.
    images: list[str]
    said: str
    judge: str | None
    probability: float


class NextStep(TypedDict):
    action: Action
    sentence: str


class ColumnCheck(TypedDict):
    """A code against one column of the table of images."""

    column: str
    ignored: bool
    code: float  # Their correlation over held-out pairs.
    expected: float  # That of a code which followed nothing but what was judged.
    follows: bool  # Whether the first is clearly more.
    inseparable: bool  # Whether an ignored column leaves nothing of the factor to learn.


class LookalikeCheck(TypedDict):
    """The accuracy if images that look alike may be on both sides of a fold, and if not."""

    together: Score
    apart: Score
    drops: bool


class EndsCheck(TypedDict):
    """What a factor's ends, in words or as examples, did for it."""

    alone: Score  # The accuracy of their code, with no judgement.
    without: Score  # That of the judgements, with no ends.
    effect: Literal["helped", "did nothing", "backwards", "untested"]


class Tests(TypedDict):
    """The tested pairs, so that runs on one file can be compared on the same ones."""

    keys: list[str]
    groups: list[list[int]]
    credit: list[float]
    sides: list[int]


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
    mistakes: list[Mistake]  # The likeliest few...
    doubtful: NotRequired[int]  # ...of so many.
    headline: str
    sentences: list[str]  # Findings, then the warnings, then the next step.
    warnings: NotRequired[list[str]]
    next_step: NotRequired[NextStep]
    specimens: NotRequired[int]  # How many were judged, if a column names them.
    within_specimens: NotRequired[Score]  # The accuracy on pairs of one specimen.
    lookalikes: NotRequired[LookalikeCheck]
    columns: NotRequired[list[ColumnCheck]]
    confounding: NotRequired[float]  # The share of the factor that goes with ignored columns.
    ends: NotRequired[EndsCheck]
    other_codes: NotRequired[dict[str, Score]]  # Each factor's code, on these judgements.
    consistency: NotRequired[Score]
    restrictiveness: NotRequired[Score]
    reliability: NotRequired[Reliability]
    split_half: NotRequired[SplitHalf]
    tests: NotRequired[Tests]


class Duplicate(TypedDict):
    factors: list[str]
    correlation: float
    sentence: str


class FactorPair(Duplicate):
    z: float  # Of the test that the judgements separate the two.
    told_apart: bool


class Lookalikes(TypedDict):
    images: int  # How many have a near copy or a burst.
    sets: int
    rows: list[list[int]]  # Some of the images of the first few sets.
    names: list[list[str]]
    sentence: str


class Verdict(TypedDict):
    version: int
    summary: str
    factors: list[FactorVerdict]
    duplicates: list[Duplicate]  # Pairs whose codes are nearly one, and were not told apart.
    pairs: NotRequired[list[FactorPair]]  # Of the factors that are at least partly learned.
    specimen: NotRequired[str | None]  # The column.
    ignored: NotRequired[list[str]]
    lookalikes: NotRequired[Lookalikes]


def closing(verdict: Verdict) -> list[str]:
    """The sentences that follow the factors' own."""
    pairs = verdict.get("pairs", verdict["duplicates"])
    found = [pair["sentence"] for pair in pairs if pair["sentence"]]
    return [*found, verdict["lookalikes"]["sentence"]] if "lookalikes" in verdict else found
