"""`data import`: turns another tool's table of comparisons or labels into a CSV for `train`."""

import argparse
import dataclasses

from weak_disentangle import files
from weak_disentangle.errors import UserError
from weak_disentangle.io import shell
from weak_disentangle.io.text import ENCODING_HELP, counted, some

SUMMARY = "turn another tool's table of comparisons or labels into a CSV for `train`"
_COLUMNS = {
    "left": "the first image of each pair",
    "right": "the second image",
    "winner": "the image with more of the factor",
    "loser": "the image with less",
    "image_column": "the image, in a table of labels",
    "folder_column": "the folder that a row's images are in",
    "factor_column": "what was judged",
    "count_column": "how often a row's answer was given; beside --votes, their total",
    "judge": "who answered",
    "asked_column": "how `next-pairs` chose the pair",
}
_LISTS = {
    "answer": "a side, an image, a relation or a label; several columns are a factor each",
    "raters": "columns with one judge's answers each, as in ann,bob or rater*",
    "ignore_column": "columns that get no role",
}
_ABOUT_COLUMNS = """Give a name, or a number from 1. With no value, there is no such column.
{A}/{B} builds one from others, COLUMN~PATTERN takes what a regular expression's
brackets match, and COLUMN:PATH takes a value out of JSON. Put these in quotes."""
_OPTIONS = (
    "factor",
    "relation",
    "majority",
    "sheet",
    "encoding",
    "no_quotes",
    "skip_missing",
    "keep",
    "drop",
    "unknown",
    "overwrite",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("table", metavar="TABLE", help="a CSV or other text table, or an .xlsx workbook")
    add("--images", required=True, metavar="FOLDER", help="where the images that it names are")
    add("--out", required=True, metavar="CSV", help="the file to write")
    add("--factor", metavar="NAME", help="what was judged, if the table does not say")
    add("--skip_missing", action="store_true", help="leave out rows whose images are not found")
    text = "what an unusual answer means, as in 1=left; may be repeated"
    add("--means", action="append", default=[], metavar="ANSWER=MEANING", help=text)
    text = "answers that stand for no answer, as in -99"
    add("--unknown", action="append", metavar="VALUES", help=text)
    text = "use only such rows, as in phase=main,extra or score>0.5; may be repeated"
    add("--keep", action="append", metavar="CONDITION", help=text)
    add("--drop", action="append", metavar="CONDITION", help="leave out such rows")
    add("--relation", help="every row's, for pairs with no answers, as in `same`")
    add("--majority", action="store_true", help="of several numeric labels, take the commonest")
    add("--sheet", help="of a workbook (default: the first)")
    add("--encoding", help=ENCODING_HELP)
    add("--no_quotes", action="store_true", help="quotes are mere text: each line is one row")
    add("--overwrite", action="store_true", help="replace what is at --out already")
    add("--json", action="store_true", help="print one JSON object")
    group = parser.add_argument_group("columns, where the header does not tell", _ABOUT_COLUMNS)
    for flag, text in _COLUMNS.items():
        group.add_argument(f"--{flag}", metavar="COLUMN", help=text)
    for flag, text in _LISTS.items():
        group.add_argument(f"--{flag}", action="append", metavar="COLUMNS", help=text)
    parser.set_defaults(answer=[])
    text = "a column that counts the votes for an answer, as in win1=left; may be repeated"
    group.add_argument("--votes", action="append", metavar="COLUMN=ANSWER", help=text)


def _mapping(texts: list[str], usage: str) -> dict[str, str]:
    if not all("=" in each for each in texts):
        raise UserError(usage)
    return dict(each.rpartition("=")[::2] for each in texts)


def run(args: argparse.Namespace) -> None:
    from weak_disentangle.judgements.importing import convert  # Arrow is slow to import.

    chosen = {name: getattr(args, name) for name in (*_COLUMNS, *_LISTS, *_OPTIONS)}
    chosen["means"] = _mapping(args.means, "--means takes ANSWER=MEANING, as in --means=1=left.")
    if args.votes:
        usage = "--votes takes COLUMN=ANSWER, as in --votes=win1=left."
        chosen["votes"] = _mapping([each for each in args.votes if each], usage)
    done = convert.import_table(args.table, args.images, args.out, **chosen)
    if args.json:
        print(files.to_json(dataclasses.asdict(done)))
        return
    print(f"Read {counted(done.rows_read, 'row')} of {args.table}, with these columns:")
    for role in dict.fromkeys(done.columns.values()):
        print(f"  {role}: {some((c for c, taken in done.columns.items() if taken == role), 64)}")
    print(f"Kept {counted(done.rows_kept, 'row')}.")
    for why, lines in done.dropped.items():
        where = f"line{'s' if len(lines) > 1 else ''} {some(lines)}"
        print(f"Dropped {len(lines):,} where {why}: {where}.")
    for note in done.notes if done.dropped else ["No row was dropped.", *done.notes]:
        print(note)
    print(f"Wrote {done.out}: {counted(done.rows_written, 'row')} of {done.kind}.")
    for factor, counts in done.counts.items():
        print(f"  {factor}: {', '.join(f'{n:,} {what}' for what, n in counts.items())}")
    print("Next:", shell.command("train", "--config=photos", f"--config.data={done.out}"))
