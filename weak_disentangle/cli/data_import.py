"""`data import`: turns another tool's table of comparisons or labels into a CSV for `train`."""

import argparse
import dataclasses

from weak_disentangle import files
from weak_disentangle.errors import UserError
from weak_disentangle.io import shell
from weak_disentangle.io.text import counted, some

SUMMARY = "turn another tool's table of comparisons or labels into a CSV for `train`"
_COLUMNS = {
    "left": "the first image of each pair",
    "right": "the second image",
    "winner": "the image with more of the factor",
    "loser": "the image with less",
    "image_column": "the image, in a table of labels",
    "factor_column": "what was judged; with no value, there is no such column",
    "judge": "who answered",
}
_OPTIONS = ("factor", "answer", "relation", "majority", "sheet", "skip_missing", "overwrite")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("table", metavar="TABLE", help="a CSV or other text table, or an .xlsx workbook")
    add("--images", required=True, metavar="FOLDER", help="where the images that it names are")
    add("--out", required=True, metavar="CSV", help="the file to write")
    add("--factor", metavar="NAME", help="what was judged, if the table does not say")
    add("--skip_missing", action="store_true", help="leave out rows whose images are not found")
    text = "what an unusual answer means, as in 1=left; may be repeated"
    add("--means", action="append", default=[], metavar="ANSWER=MEANING", help=text)
    add("--relation", help="every row's, for pairs with no answers, as in `same`")
    add("--majority", action="store_true", help="of several numeric labels, take the commonest")
    add("--sheet", help="of a workbook (default: the first)")
    add("--overwrite", action="store_true", help="replace what is at --out already")
    add("--json", action="store_true", help="print one JSON object")
    group = parser.add_argument_group("columns, by name or number, where the header does not tell")
    for flag, text in _COLUMNS.items():
        group.add_argument(f"--{flag}", metavar="COLUMN", help=text)
    text = "a side, an image, a relation or a label; several columns are a factor each"
    group.add_argument("--answer", action="append", default=[], metavar="COLUMN", help=text)


def run(args: argparse.Namespace) -> None:
    from weak_disentangle.judgements.importing.convert import (
        import_table,  # Arrow is slow to import.
    )

    if not all("=" in each for each in args.means):
        raise UserError("--means takes ANSWER=MEANING, as in --means=1=left.")
    means = dict(each.rpartition("=")[::2] for each in args.means)
    chosen = {name: getattr(args, name) for name in (*_COLUMNS, *_OPTIONS)}
    done = import_table(args.table, args.images, args.out, means=means, **chosen)
    if args.json:
        print(files.to_json(dataclasses.asdict(done)))
        return
    print(f"Read {counted(done.rows_read, 'row')} of {args.table}, with these columns:")
    for role in dict.fromkeys(done.columns.values()):
        print(f"  {role}: {some((c for c, taken in done.columns.items() if taken == role), 64)}")
    for why, lines in done.dropped.items():
        where = f"line{'s' if len(lines) > 1 else ''} {some(lines)}"
        print(f"Dropped {len(lines):,} where {why}: {where}.")
    for note in done.notes if done.dropped else ["No row was dropped.", *done.notes]:
        print(note)
    print(f"Wrote {done.out}: {counted(done.rows_written, 'row')} of {done.kind}.")
    for factor, counts in done.counts.items():
        print(f"  {factor}: {', '.join(f'{n:,} {what}' for what, n in counts.items())}")
    print("Next:", shell.command("train", "--config=photos", f"--config.data={done.out}"))
