"""Scores as tables in the terminal. Names are the user's text, never markup."""

from collections.abc import Collection, Iterable, Sequence

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from weak_disentangle.scores.display import number
from weak_disentangle.scores.score import EncoderScores, Leak, Score
from weak_disentangle.scores.selection import MeritName, Ranked

_MOST_LEAKS = 20
GUARANTEED = "*"


def console(stderr: bool = False) -> Console:
    """A console that, in a pipe or a log, is wide enough to cut no table."""
    made = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not made.is_terminal:
        made.width = 200
    return made


def plain(text: object, style: str = "") -> Text:
    return Text("".join(c if c.isprintable() else " " for c in str(text)), style)


def cell(score: Score, guaranteed: bool = False) -> Text:
    """A value and its 95% interval."""
    if score["value"] is None:
        return Text("undefined", "dim")
    text = Text(number(score["value"]), "bold" if guaranteed else "")
    if score.get("exact"):
        text.append(" exact", "dim")
    elif score.get("low") is not None:
        text.append(f" [{number(score['low'])}, {number(score['high'])}]", "dim")
    return text.append(f" {GUARANTEED}" if guaranteed else "")


def new_table(*headers: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in headers:
        table.add_column(plain(header), overflow="fold")
    return table


def factor_table(
    names: Sequence[str],
    result: EncoderScores,
    *,
    consistent: Collection[int] = (),
    restrictive: Collection[int] = (),
    code_names: Sequence[str] | None = None,
    baselines: bool = False,
) -> RenderableType:
    """c and r of each factor and set.

    `consistent` and `restrictive` are the factors to mark as guaranteed. With `code_names` the
    match is shown, and with `baselines` each score's chance level and ceiling.
    """
    extra = ["chance", "ceiling"] if baselines else []
    codes = ["code"] if code_names else []
    table = new_table("factor", *codes, "consistency", *extra, "restrictiveness", *extra)
    singles = zip(result["consistency"], result["restrictiveness"], strict=True)
    rows = [([k], c, r) for k, (c, r) in enumerate(singles)]
    rows += [(s["factors"], s["consistency"], s["restrictiveness"]) for s in result.get("sets", ())]
    marked, labelled = False, []
    for factors, c, r in rows:
        label = "+".join(names[k] for k in factors)
        cells = [plain(label)]
        if code_names:
            owned = [code_names[d] for d, k in enumerate(result["owners"]) if k in factors]
            cells.append(plain("+".join(owned) or "none"))
        for letter, score, promised in (("c", c, consistent), ("r", r, restrictive)):
            mark = len(factors) == 1 and factors[0] in promised
            cells += [cell(score, mark), *(_baselines(score) if baselines else ())]
            marked |= mark and score["value"] is not None
            labelled.append((f"{letter}({label})", score))
        table.add_row(*cells)
    legend = [Text(f"{GUARANTEED} guaranteed by the supervision", "dim")] if marked else []
    return Group(table, *legend, *reasons(labelled))


def metric_table(names: Sequence[str], result: EncoderScores) -> RenderableType:
    """Each metric beside what shuffled codes and the true factors would score."""
    rows = list(result["metrics"].items())
    if "ranking_accuracy" in result["metrics"]:
        each = zip(names, result.get("ranking_accuracy", ()), strict=False)
        rows += [(f"  of {name}", score) for name, score in each if score["value"] is not None]
    table = new_table("metric", "value", "chance", "ceiling")
    for name, score in rows:
        table.add_row(plain(name), cell(score), *_baselines(score))
    return Group(table, *reasons(rows))


def leak_table(
    names: Sequence[str], result: EncoderScores, code_names: Sequence[str]
) -> RenderableType:
    """How much each unmatched code depends on each factor."""
    table = new_table("unmatched code", *names)
    leaks = result["unmatched"]
    if (hidden := len(leaks) - _MOST_LEAKS) > 0:
        leaks = sorted(leaks, key=_strength, reverse=True)[:_MOST_LEAKS]
    for leak in leaks:
        cells = map(_leak_cell, leak["explained_variance"], leak["information"])
        name = code_names[leak["code"]]
        table.add_row(plain(f"{name} (constant)" if leak["constant"] else name), *cells)
    if hidden > 0:
        table.add_row(f"{hidden:,} weaker ones, in --json")
    legend = (
        "share of the code's variance that the factor explains / share of the factor it reveals"
    )
    return Group(table, Text(legend, "dim"))


def member_table(models: Sequence[Ranked], columns: Sequence[MeritName]) -> RenderableType:
    """A row per model, and a column for each key in `columns` that holds a score."""
    table = new_table("", "model", *(name.replace("_", " ") for name in columns))
    for model in models:
        place = str(model.get("rank") or "")
        table.add_row(place, plain(model["id"]), *(cell(model[name]) for name in columns))
    return Group(table, *reasons((model["id"], model[columns[0]]) for model in models))


def reasons(scores: Iterable[tuple[str, Score]]) -> list[Text]:
    """Why the undefined ones are, each reason said once."""
    by_reason: dict[str, list[str]] = {}
    for label, score in scores:
        if score["value"] is None:
            by_reason.setdefault(score["why"].rstrip("."), []).append(label)
    return [plain(f"{', '.join(labels)}: {why}.", "dim") for why, labels in by_reason.items()]


def _strength(leak: Leak) -> float:
    return max(share or 0 for share in (*leak["explained_variance"], *leak["information"]))


def _leak_cell(share: float | None, bits: float | None) -> Text:
    if share is None or bits is None:
        return Text("")
    return Text(f"{share:.2f} / {bits:.2f}", "bold" if max(share, bits) >= 0.1 else "dim")


def _baselines(score: Score) -> list[Text]:
    return [Text(number(score.get("chance"))), Text(number(score.get("ceiling")))]
