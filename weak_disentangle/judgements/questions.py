"""The questions in a scientist's own words: each factor's two ends, and what to tell a judge."""

import os
from typing import NamedTuple

from weak_disentangle.errors import UserError, unknown, warn
from weak_disentangle.io import csvfile
from weak_disentangle.io.text import fold, some, tidy
from weak_disentangle.judgements.paths import Finder
from weak_disentangle.judgements.rows import name_fault, one_spelling

COLUMNS = ("factor", "low", "high", "question", "kind", "low_image", "high_image", "instructions")
MAX_TEXT = 2000  # Characters in a cell.
_KINDS = {"": "", "rank": "rank", "ordered": "rank", "share": "share", "category": "share"}


class Prompt(NamedTuple):
    """How one factor is put to a judge, and to a backbone that reads text."""

    factor: str
    kind: str = ""  # "rank" or "share". Empty: as the judgements have it.
    low: str = ""  # As in "a smooth rock"...
    high: str = ""  # ...and "a rough rock".
    question: str = ""
    instructions: str = ""
    low_images: tuple[str, ...] = ()  # The absolute paths of examples of each end.
    high_images: tuple[str, ...] = ()

    @property
    def has_ends(self) -> bool:
        return bool(self.low or self.low_images)

    def fault(self) -> str | None:
        """What is wrong with it, if anything is."""
        for low, high, what in (
            (self.low, self.high, "in words"),
            (self.low_images, self.high_images, "as an image"),
        ):
            if bool(low) != bool(high):
                given, lacking = ("low", "high") if low else ("high", "low")
                return (
                    f"{self.factor!r} has only its {given} end {what}. Give the {lacking} end too: "
                    "a code runs from one to the other"
                )
            if low and (fold(low) == fold(high) if isinstance(low, str) else low == high):  # type: ignore[arg-type]
                return f"the two ends of {self.factor!r} are the same"
        if self.kind == "share" and self.has_ends:
            return f"{self.factor!r} is a factor to share, so it has no low end and no high end"
        if max(map(len, (self.low, self.high, self.question, self.instructions))) > MAX_TEXT:
            return f"a text for {self.factor!r} is over the limit of {MAX_TEXT:,} characters"
        return name_fault(self.factor)


def read_questions(
    path: str | os.PathLike[str], encoding: str | None = None, finder: Finder | None = None
) -> tuple[Prompt, ...]:
    """A row for each factor. A cell of example images may list several, with | between them."""
    table = csvfile.read_table(path, expect=COLUMNS[:3], lenient=True, encoding=encoding)
    places = {fold(name).replace(" ", "_"): i for i, name in enumerate(table.header)}
    if "factor" not in places:
        raise UserError(
            f"{path} has the columns {some(table.header, 12)}. A file of questions needs factor, "
            f"and may have {', '.join(COLUMNS[1:])}."
        )
    if unread := [table.header[i] for name, i in places.items() if name not in COLUMNS]:
        warn(f"{path}: {some(map(repr, unread))} is not read. Its columns: {', '.join(COLUMNS)}.")
    columns = [table.text(places[x]) if x in places else [""] * len(table) for x in COLUMNS]
    finder, folder = finder or Finder(), os.path.dirname(os.path.abspath(table.path))
    problems, prompts, lines = list(table.problems), [], dict[str, int]()

    def examples(cell: str, line: int) -> tuple[str, ...]:
        found = {
            name: finder.find(folder, name) for name in map(str.strip, cell.split("|")) if name
        }
        problems.extend((line, f"there is no image {x}") for x in found if not found[x])
        return tuple(file or name for name, file in found.items())

    for line, *cells in zip(table.lines.tolist(), *columns, strict=True):
        factor, low, high, question, kind = map(tidy, cells[:5])
        if fold(kind) not in _KINDS:
            problems.append((line, str(unknown("kind", kind, ("rank", "share")))))
        images = examples(cells[5], line), examples(cells[6], line)
        prompt = Prompt(factor, _KINDS.get(fold(kind), ""), low, high, question, cells[7], *images)
        if fault := prompt.fault():
            problems.append((line, fault))
        elif (earlier := lines.setdefault(fold(factor), line)) != line:
            problems.append((line, f"{factor!r} has a row already, on line {earlier}"))
        prompts.append(prompt)
    csvfile.refuse(path, problems)
    one_spelling(prompt.factor for prompt in prompts)  # Refuses too many.
    return tuple(prompts)
