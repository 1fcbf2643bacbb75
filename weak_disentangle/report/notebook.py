"""How notebooks show a run and a model: tables, and the pictures that training saved."""

import html
from collections.abc import Callable, Sequence
from pathlib import Path

from weak_disentangle import files
from weak_disentangle.report import album, pictures
from weak_disentangle.report.choice import choose
from weak_disentangle.report.records import RunRecord, RunScores
from weak_disentangle.report.study import Study
from weak_disentangle.scores import display


def run_html(
    workdir: str, record: RunRecord, scores: RunScores, folder_of: Callable[[str], Path]
) -> str:
    """Its scores, and the pictures of the member that a report would choose."""
    entry, why = choose(Study.of(record, scores), None, None)
    title = _title(f"Run {workdir}", f"{record['name']} on {record['data']['name']}")
    chosen = display.html_notes([f"{entry.id}, {entry.status}. {why}"])
    return title + display.Scores(scores).to_html() + chosen + _pictures(folder_of(entry.id))


def model_html(id: str, status: str, code_names: Sequence[str], folder: Path) -> str:
    codes = display.html_notes([f"Codes: {', '.join(code_names[:64])}"])
    return _title(f"Model {id}", status) + codes + _pictures(folder)


def _title(name: str, about: str) -> str:
    return f"<p><b>{html.escape(name)}</b>: {html.escape(about)}</p>"


def _pictures(folder: Path) -> str:
    """A user's images by their codes, if the member has those, and else its PNG files."""
    saved: album.Album | None = files.read_derived(folder / "album.json")
    if not saved or saved["format"] != album.FORMAT:
        found = pictures.saved_in(folder)[0].items()
        return "".join(f"<p>{display.html_picture(png, name)}</p>" for name, png in found)
    parts = []
    for one in saved["arrangements"]:
        parts.append(_title(one["name"], "from low to high" if one["ordered"] else "in groups"))
        columns = (
            "<br>".join(_thumbnail(saved["images"][str(row)]) for row in column)
            for column in one["columns"]
        )
        parts.append(f"<table><tr>{''.join(f'<td>{x}</td>' for x in columns)}</tr></table>")
    return "".join(parts)


def _thumbnail(image: album.Thumbnail) -> str:
    source, name = html.escape(image["source"]), html.escape(image["name"])
    return f'<img src="{source}" alt="{name}" title="{name}" width="80">'
