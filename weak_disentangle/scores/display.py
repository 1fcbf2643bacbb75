"""Scores as a tidy table, one score to a row, and how notebooks show them."""

import base64
import html
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from weak_disentangle.errors import UserError
from weak_disentangle.scores.score import Score

if TYPE_CHECKING:
    import pandas

_PROPERTIES = ("consistency", "restrictiveness")
_NUMBERS = ("value", "low", "high", "chance", "ceiling")
_MEMBER = ("id", "seed", "method", "status", "step")
_MOST_ROWS = 64


class NamedScore(NamedTuple):
    name: str  # Such as "mig", "consistency" or "generator_consistency".
    factor: str | None  # Or a set, such as "size+shape". None for a metric of all the factors.
    score: Score


def tidy(result: Mapping[str, Any], names: Sequence[str]) -> Iterator[NamedScore]:
    """Every score of one encoder, generator or member. `names` are the factors'."""
    for kind in (*_PROPERTIES, "ranking_accuracy"):
        for factor, score in zip(names, result.get(kind, ()), strict=False):
            yield NamedScore(kind, factor, score)
    for found in result.get("sets", ()):
        factors = "+".join(names[k] for k in found["factors"])
        yield from (NamedScore(kind, factors, found[kind]) for kind in _PROPERTIES)
    for name, score in result.get("metrics", {}).items():
        yield NamedScore(name, None, score)
    for one in tidy(result["generator"], names) if result.get("generator") else ():
        yield one._replace(name=f"generator_{one.name}")


class Scores(dict[str, Any]):
    """A run's or an encoder's scores: a dict of strict JSON, which notebooks show as tables."""

    def to_frame(self) -> "pandas.DataFrame":
        """The scores as a tidy data frame.

        Returns:
          A row for each score, with the columns score, factor, value, low, high, chance and
          ceiling. A run's rows start with the member's id, seed, method, status, step and swept
          settings. An undefined number is NaN.
        """
        rows = [
            {key: result[key] for key in _MEMBER if key in result}
            | result.get("settings", {})
            | {"score": name, "factor": factor}
            | {key: score.get(key) for key in _NUMBERS}
            for result in self.get("models", [self])
            for name, factor, score in tidy(result, self._names)
        ]
        return frame(rows, _NUMBERS)

    def to_html(self) -> str:
        """The scores as tables: in full for one member or encoder, and else a row for each."""
        results = self.get("models", [self])
        return self._in_full(results[0]) if len(results) == 1 else self._by_member(results)

    _repr_html_ = to_html

    @property
    def _names(self) -> list[str]:
        return self.get("factors") or [
            f"factor_{k}" for k in range(len(self.get("consistency", ())))
        ]

    def _in_full(self, result: Mapping[str, Any]) -> str:
        everything = list(tidy(result, self._names))
        scores = [one for one in everything if one.score["value"] is not None]
        cells = {(factor, name): _cell(score) for name, factor, score in scores if factor}
        factors, kinds = (dict.fromkeys(key[n] for key in cells) for n in (0, 1))
        by_factor = [[name, *(cells.get((name, kind), "") for kind in kinds)] for name in factors]
        metrics = [
            [name, _cell(score), number(score.get("chance")), number(score.get("ceiling"))]
            for name, factor, score in scores
            if not factor
        ]
        whys = dict.fromkeys(one.score["why"] for one in everything if "why" in one.score)
        verdict = result["verdict"]["factors"] if "verdict" in result else ()
        return (
            "".join(
                f"<p>{html.escape(x['headline'])}</p>{html_notes(x['sentences'])}" for x in verdict
            )
            + html_table(["factor", *kinds], by_factor)
            + html_table(["metric", "value", "chance", "ceiling"], metrics)
            + html_notes(f"Left out where {why}." for why in whys)
        )

    def _by_member(self, results: Sequence[Mapping[str, Any]]) -> str:
        shown = results[:_MOST_ROWS]
        values = [
            {
                f"{name} of {factor}" if factor else name: score["value"]
                for name, factor, score in tidy(result, self._names)
                if score["value"] is not None and (name == "consistency" or not factor)
            }
            for result in shown
        ]
        titles = dict.fromkeys(title for found in values for title in found)
        rows = [
            [result["id"], result["status"], *(number(found.get(title)) for title in titles)]
            for result, found in zip(shown, values, strict=True)
        ]
        note = f"{len(shown)} of {len(results)} members. to_frame() has every score and interval."
        return html_table(["member", "status", *titles], rows) + html_notes([note])


def frame(rows: Sequence[Mapping[str, object]], numbers: Sequence[str]) -> "pandas.DataFrame":
    """The columns `numbers` are floats, even where every one is None."""
    try:
        import pandas
    except ImportError:
        raise UserError("A data frame needs pandas. Install it: pip install pandas") from None
    table = pandas.DataFrame(rows)
    return table.astype({name: float for name in numbers if name in table})


def html_table(header: Iterable[str], rows: Sequence[Iterable[str]]) -> str:
    """Empty if there are no rows. The classes stop Jupyter from taking $ for a formula."""

    def line(tag: str, cells: Iterable[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"

    head, body = line("th", header), "".join(line("td", row) for row in rows)
    table = f'<table class="tex2jax_ignore mathjax_ignore"><thead>{head}</thead>{body}</table>'
    return table if rows else ""


def html_notes(notes: Iterable[str]) -> str:
    return "".join(f"<p><small>{html.escape(note)}</small></p>" for note in notes)


def html_picture(content: bytes, alt: str, form: str = "png") -> str:
    return f'<img src="{data_uri(content, form)}" alt="{html.escape(alt)}" style="max-width:100%">'


def data_uri(content: bytes, form: str = "png") -> str:
    return f"data:image/{form};base64,{base64.b64encode(content).decode()}"


def number(value: float | None, digits: int = 3) -> str:
    return "" if value is None else f"{value:z.{digits}f}"


def _cell(score: Score) -> str:
    interval = "" if score["low"] is None else f" [{number(score['low'])}, {number(score['high'])}]"
    return number(score["value"]) + interval
