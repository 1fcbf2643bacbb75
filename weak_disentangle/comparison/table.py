"""The comparison, and the forms in which it is shown and saved."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from weak_disentangle import files, storage
from weak_disentangle.comparison import markup
from weak_disentangle.comparison.estimates import FEWEST_SEEDS, Estimate
from weak_disentangle.comparison.markup import Text
from weak_disentangle.comparison.rows import Row
from weak_disentangle.comparison.verdicts import is_accuracy
from weak_disentangle.report.records import title_of
from weak_disentangle.scores import display

if TYPE_CHECKING:
    import pandas

FORMAT = 1
FILES = tuple(f"comparison.{suffix}" for suffix in ("md", "tex", "csv", "png", "pdf"))
LABELS = 2  # The columns that name a row: its data and its setting.
_COUNTS = ("seeds", "diverged", "unfinished")
_COSTS = ("steps", "cpu_seconds", "settled")


@dataclasses.dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` returns. Notebooks show it as a table and a figure."""

    rows: list[Row]
    metrics: list[str]
    statistic: str  # "mean" or "median"
    warnings: list[str]

    def __repr__(self) -> str:
        return self.to_markdown()

    def to_dict(self) -> dict[str, object]:
        """Strict JSON, as `compare --json` prints it."""
        return {"format": FORMAT, **dataclasses.asdict(self), "notes": self.notes}

    def to_frame(self) -> "pandas.DataFrame":
        """A tidy data frame, with a row for each data set, setting and metric."""
        rows = [
            {key: row.get(key) for key in ("data", "setting", *_COUNTS)}
            | {"metric": name}
            | {key: found and found.get(key) for key in ("value", "low", "high", "best")}
            | dict(zip(_COSTS, _costs(row), strict=True))
            for row in self.rows
            for name, found in row["metrics"].items() or [(None, None)]
        ]
        return display.frame(rows, ("value", "low", "high"))

    def to_markdown(self) -> str:
        return markup.markdown(self.lines(self.metrics), LABELS, self.notes + self.warnings)

    def to_latex(self) -> str:
        """A table that needs the package booktabs. The warnings stand before it, as comments."""
        comments = "".join(f"% {ascii(warning)[1:-1]}\n" for warning in self.warnings)
        return comments + markup.latex(self.lines(self.metrics), LABELS, self.notes)

    def save(self, folder: storage.PathLike, *, overwrite: bool = False) -> list[Path]:
        """Writes comparison.md, .tex, .csv, .png and .pdf.

        Args:
          folder: where to. It is made if need be.
          overwrite: replace files of those names even if `compare` did not leave them as they are.

        Returns:
          Their paths.
        """
        paths = [storage.path(folder).expanduser() / name for name in FILES]
        for path in paths:
            files.check_output(path, "compare", overwrite)
        texts = self.to_markdown().encode(), self.to_latex().encode(), self._csv()
        for path, content in zip(paths, (*texts, *self._figure()), strict=True):
            files.write_output(path, content, "compare")
        return paths

    def lines(self, metrics: Sequence[str], costs: bool = True) -> markup.Lines:
        """The header and the rows as text, with a column for each of `metrics`."""
        counts = [x for x in _COUNTS if x == "seeds" or any(row.get(x) for row in self.rows)]
        lines = [[Text(title_of(x)) for x in ("data", "setting", *counts, *metrics)]]
        for row in self.rows:
            cells = [Text(str(row.get(key))) for key in ("data", "setting", *counts)]
            lines.append(cells + [self._cell(x, row) for x in metrics])
        for title, describe in _COST_COLUMNS.items() if costs else ():
            if any(texts := list(map(describe, self.rows))):
                for line, text in zip(lines, [title, *texts], strict=True):
                    line.append(Text(text))
        return lines

    @property
    def notes(self) -> list[str]:
        """What a reader needs to know of the cells."""
        everything = [(name, row, x) for row in self.rows for name, x in row["metrics"].items()]
        cells = [(row, found) for name, row, found in everything if not is_accuracy(name)]
        judged = [found for name, _, found in everything if is_accuracy(name)]
        if self.statistic == "mean":
            notes = ["Means over seeds, ± half of Student's 95% interval."]
            short, test = "With one seed there is no interval.", "Welch's test"
        else:
            notes = ["Medians over seeds, with 95% intervals from their order statistics."]
            fewest, test = FEWEST_SEEDS["median"], "Mann and Whitney's test"
            short = f"With one seed, or any fewer than {fewest}, there is no interval."
        if any(found["low"] is None for _, found in cells):
            notes.append(short)
        if judged:
            notes = [
                "An accuracy is on the test pairs that all the rows of its data share, with a 95% "
                "interval over those pairs.",
                *(notes if cells else ()),
            ]
        if any(found["best"] for _, found in cells):
            notes.append(f"Bold beats every other row of its data set ({test}, p < 0.05).")
        if any(found["best"] for found in judged):
            notes.append("Bold accuracy beats every other row's, pair by pair (p < 0.05).")
        rivals = len({row["data"] for row in self.rows}) < len(self.rows)
        if rivals and not any(found["best"] for *_, found in everything):
            notes.append(f"No best is marked: the {'pairs' if judged else 'seeds'} support none.")
        if any(row["cpu_seconds"] for row in self.rows):
            notes.append("Steps and CPU time are a seed's median, without compiling or scoring.")
        if any(set(row["trends"]) - {"settled"} for row in self.rows):
            notes.append("A row that has not settled shows where it stood, and not where it ends.")
        if any(len(found["values"]) < row["seeds"] for row, found in cells):
            notes.append("A score that only some seeds have is followed by their count, n.")
        if any(row["diverged"] or row["unfinished"] for row in self.rows):
            notes.append(
                "Members that diverged or are unfinished are counted, and are in no score."
            )
        return notes

    def _cell(self, name: str, row: Row) -> Text:
        if (found := row["metrics"].get(name)) is None:
            return Text("")
        text, low, high = display.number(found["value"]), found["low"], found["high"]
        if low is not None and high is not None:
            half, ends = display.number((high - low) / 2), map(display.number, (low, high))
            symmetric = self.statistic == "mean" and not is_accuracy(name)
            text += f" ± {half}" if symmetric else f" [{', '.join(ends)}]"
        if len(found["values"]) < row["seeds"]:
            text += f" (n={len(found['values'])})"
        return Text(text.replace("-", "−"), found["best"])

    def _csv(self) -> bytes:
        def cells(found: Estimate | None) -> tuple[object, ...]:
            if found is None:
                return None, None, None, 0, False
            return found["value"], found["low"], found["high"], len(found["values"]), found["best"]

        labels, parts = ("data", "setting", *_COUNTS), ("", ".low", ".high", ".seeds", ".best")
        rows = (
            [row.get(key) for key in labels]
            + [cell for name in self.metrics for cell in cells(row["metrics"].get(name))]
            + list(_costs(row))
            for row in self.rows
        )
        scores = (x + part for x in self.metrics for part in parts)
        return files.to_csv([*labels, *scores, *_COSTS], rows)

    def _figure(self) -> tuple[bytes, bytes]:
        from weak_disentangle.comparison import figure  # Matplotlib is slow to import.

        return figure.draw(self.rows, self.metrics, self.statistic)

    def _repr_html_(self) -> str:
        header, *rows = (
            [f"★ {text}" if bold else text for text, bold in cells]
            for cells in self.lines(self.metrics)
        )
        notes = [note.replace("Bold", "★") for note in self.notes] + self.warnings
        picture = display.html_picture(self._figure()[0], "The table as a figure")
        return display.html_table(header, rows) + display.html_notes(notes) + picture


def _costs(row: Row) -> tuple[int | None, float | None, int | None]:
    """As `_COSTS` names them. The last counts seeds."""
    settled = row["trends"].get("settled", 0) if row["trends"] else None
    return row["steps"], row["cpu_seconds"], settled


def _duration(row: Row) -> str:
    if (seconds := row["cpu_seconds"]) is None:
        return ""
    unit, length = ("s", 1) if seconds < 100 else ("min", 60) if seconds < 6000 else ("h", 3600)
    return f"{seconds / length:.{int(seconds / length < 10)}f} {unit}"


def _settled(row: Row) -> str:
    """Such as "yes", "no: improving" or "2 of 3; 1 stalled"."""
    others = {name: count for name, count in row["trends"].items() if name != "settled"}
    settled = row["trends"].get("settled", 0)
    if not row["trends"] or settled == row["seeds"]:
        return "yes" if settled else ""
    if list(others.values()) == [row["seeds"]]:
        return f"no: {next(iter(others))}"
    rest = ", ".join(f"{count} {name}" for name, count in others.items())
    return "; ".join(filter(None, [f"{settled} of {row['seeds']}", rest]))


_COST_COLUMNS: dict[str, Callable[[Row], str]] = {
    "Steps": lambda row: f"{row['steps']:,}" if row["steps"] else "",
    "CPU time": _duration,
    "Settled": _settled,
}
