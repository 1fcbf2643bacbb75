"""A comparison of groups, as `contrast --json` prints it. It carries its own sentences."""

from typing import Literal, TypedDict

VERSION = 1


class Bounded(TypedDict):
    value: float
    low: float
    high: float


class GroupRecord(TypedDict):
    name: str
    images: int
    specimens: int


class Narrowing(TypedDict):
    """What would take a quarter off an interval's width."""

    by: Literal["judgements", "specimens"]
    judgements: int  # In all, of pairs that cross the two groups.
    specimens: list[int]  # In all, in each of the two.
    most_by_judging: float  # The share of the width that endless judgements would take off.


class Contrast(Bounded):
    """The probability that an image of a random specimen of group a is judged to have more than
    one of group b, a tie counting half. The bounds and p allow for all the comparisons.
    """

    a: str
    b: str
    p: float
    judgements: int
    specimens: list[int]  # Of a and of b, that have a partner in the other.
    alone: Bounded  # From the judgements alone.
    codes_alone: float  # From the codes alone. It is not corrected, and has no valid interval.
    worth: int  # The judgements that would be as precise without the codes.
    narrowing: Narrowing
    headline: str
    sentences: list[str]


class Unanswered(TypedDict):
    a: str
    b: str
    judgements: int
    lacks: Literal["judgements", "specimens"]
    why: str


class Contrasts(TypedDict):
    version: int
    factor: str
    by: str
    within: str | None
    specimen: str | None
    level: float  # With this probability all intervals hold at once.
    comparisons: int  # That the intervals allow for.
    groups: list[GroupRecord]
    contrasts: list[Contrast]
    unanswered: list[Unanswered]
    sentences: list[str]  # What is estimated, and from what.
    warnings: list[str]  # What the estimate cannot correct.
