"""A table of text as Markdown or LaTeX, in which users' names stay text."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

_LATEX = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{char: f"{{{char}}}" for char in "[]*"},  # After \\, these would be its arguments.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
    "−": "$-$",
    "µ": r"$\mu$",
    **{
        char: f"$\\{unicodedata.name(char).split()[-1].lower()}$"
        for char in "αβγδεζηθικμνξπρστυφχψω"
    },
    **{char: f"$\\{unicodedata.name(char).split()[-1].title()}$" for char in "ΓΔΘΞΠΣΦΨΩ"},
    "λ": r"$\lambda$",  # Unicode spells it lamda.
    "Λ": r"$\Lambda$",
}
# pdfLaTeX stops at any other letter unless the document loads further fonts.
_ACCENTED = re.compile("[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]|[ßæÆøØœŒłŁ×°–—]")


class Text(NamedTuple):
    text: str
    bold: bool = False


Lines = Sequence[Sequence[Text]]  # The header, then the rows.


def markdown(lines: Lines, labels: int, notes: Sequence[str]) -> str:
    """The first `labels` columns are aligned left, and the others right."""
    header, *rows = _escaped(lines, _as_markdown, "**{}**")
    rule = ["---"] * labels + ["--:"] * (len(header) - labels)
    table = "".join(f"| {' | '.join(cells)} |\n" for cells in (header, rule, *rows))
    return f"{table}\n" + "".join(f"- {_as_markdown(note)}\n" for note in notes)


def latex(lines: Lines, labels: int, notes: Sequence[str]) -> str:
    """A float that needs the package booktabs alone. A rule parts the first column's values."""
    header, *rows = _escaped(lines, _as_latex, r"\textbf{{{}}}")
    body = []
    for before, row in zip([header, *rows], rows, strict=False):
        if before is header or before[0] != row[0]:
            body.append(r"\midrule")
        body.append(" & ".join(row) + r" \\")
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs}.",
            r"\begin{table}",
            r"\centering\small",
            rf"\begin{{tabular}}{{{'l' * labels}{'r' * (len(header) - labels)}}}",
            r"\toprule",
            " & ".join(header) + r" \\",
            *body,
            r"\bottomrule",
            r"\end{tabular}",
            rf"\caption{{{_as_latex(' '.join(notes))}}}",
            "\\end{table}\n",
        ]
    )


def _escaped(lines: Lines, escape: Callable[[str], str], strong: str) -> list[list[str]]:
    return [
        [strong.format(escape(text)) if bold else escape(text) for text, bold in cells]
        for cells in lines
    ]


def _one_line(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)


def _as_markdown(text: str) -> str:
    """An underscore inside a word, and a bracket that opens no link, mean nothing there."""
    special = r"[\\`*<>|$&~]|\](?=[(\[])|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(special, r"\\\g<0>", _one_line(text))


def _as_latex(text: str) -> str:
    def escape(char: str) -> str:
        known = char.isascii() or _ACCENTED.fullmatch(unicodedata.normalize("NFD", char))
        return _LATEX.get(char, char if known else f"(U+{ord(char):04X})")

    escaped = "".join(map(escape, unicodedata.normalize("NFC", _one_line(text))))
    return re.sub("-(?=-)", "-{}", escaped)
