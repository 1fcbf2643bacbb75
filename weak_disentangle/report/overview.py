"""The first screen of a report on a user's judgements: each code against everything else."""

from typing import NamedTuple

from weak_disentangle.probe.record import ColumnCheck, FactorVerdict, Verdict
from weak_disentangle.scores.display import number
from weak_disentangle.scores.score import Score

STATES = {
    "learned": "reached",
    "partly learned": "partly",
    "not learned": "missed",
    "untested": "unknown",
}
MOST_COLUMNS = 12  # Of the table of images. Those with a warning come first.


class MatrixCell(NamedTuple):
    text: str = ""
    detail: str = ""
    state: str = ""  # A class of the page's style.


class Matrix(NamedTuple):
    """A row for each code."""

    factors: list[str]  # The columns: judgements of these,
    columns: list[str]  # then columns of the table of images,
    scores: list[str]  # then the paper's scores.
    rows: dict[str, list[MatrixCell]]


def matrix(verdict: Verdict) -> Matrix:
    factors = verdict["factors"]
    checks = [check for one in factors for check in one.get("columns", ())]
    checks.sort(key=lambda check: not (check["follows"] or check["inseparable"]))
    columns = list(dict.fromkeys(check["column"] for check in checks))[:MOST_COLUMNS]
    paper = {one["name"]: (one.get("consistency"), one.get("restrictiveness")) for one in factors}
    known = [i for i in (0, 1) if any(_percent(both[i]) for both in paper.values())]
    apart = {frozenset(x["factors"]): x["told_apart"] for x in verdict.get("pairs", ())}
    rows = {}
    for code in factors:
        own = {check["column"]: check for check in code.get("columns", ())}
        rows[code["name"]] = [
            *(_against(code, judged, apart) for judged in factors),
            *(_column(own[name]) if name in own else MatrixCell() for name in columns),
            *(_paper(paper[code["name"]][i]) for i in known),
        ]
    scores = [("consistency c", "restrictiveness r")[i] for i in known]
    return Matrix([one["name"] for one in factors], columns, scores, rows)


def _against(
    code: FactorVerdict, judged: FactorVerdict, apart: dict[frozenset[str], bool]
) -> MatrixCell:
    if code is judged:
        detail = code["status"] + ", with a warning" * bool(code.get("warnings"))
        return MatrixCell(_percent(code["accuracy"]) or "?", detail, STATES[code["status"]])
    text = _percent(judged.get("other_codes", {}).get(code["name"]))
    if apart.get(frozenset((code["name"], judged["name"]))) is False:
        return MatrixCell(text, "not told apart", "partly")
    return MatrixCell(text)


def _column(check: ColumnCheck) -> MatrixCell:
    text = number(check["code"], 2)
    if check["inseparable"]:
        return MatrixCell(text, "cannot be separated", "missed")
    if check["follows"]:
        return MatrixCell(text, f"judgements explain {number(check['expected'], 2)}", "missed")
    return MatrixCell(text, "ignored" if check["ignored"] else "")


def _paper(score: Score | None) -> MatrixCell:
    if not score or score["value"] is None:
        return MatrixCell()
    return MatrixCell(
        number(score["value"], 2), f"{number(score['low'], 2)} to {number(score['high'], 2)}"
    )


def _percent(score: Score | None) -> str:
    return "" if not score or score["value"] is None else f"{score['value']:.0%}"
