"""Writes the pairs to ask next as a CSV, for a crowd platform or a spreadsheet.

  weak-disentangle next-pairs photos --rank=size --pairs=pairs.csv --count=100 --out=next.csv

Once its `relation` column is filled in, the file is a CSV of pairs.
"""

import argparse

from weak_disentangle.cli.judge import add_subject, subject
from weak_disentangle.io.text import counted
from weak_disentangle.judge.crowd import next_pairs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_subject(parser)
    parser.add_argument("--pairs", metavar="CSV", help="the judgements so far")
    text = "how many pairs, shared among the factors (%(default)s)"
    parser.add_argument("--count", type=int, default=100, help=text)
    parser.add_argument("--out", default="next.csv", help="the CSV to write (%(default)s)")
    text = "where the folder is on the web: adds the columns a_url and b_url"
    parser.add_argument("--url", default="", help=text)
    text = "spell paths as the table of images does, or in full (default: from the folder of --out)"
    parser.add_argument("--names", choices=("table", "full"), help=text)
    parser.add_argument("--overwrite", action="store_true", help="replace --out, whatever it holds")


def run(args: argparse.Namespace) -> None:
    rows = next_pairs(
        **subject(args),
        pairs=args.pairs,
        count=args.count,
        out=args.out,
        url=args.url,
        names=args.names,
        overwrite=args.overwrite,
    )
    chosen = sum(row.asked == "chosen" for row in rows)
    how = f"{chosen:,} of them chosen by the model" if chosen else "all drawn at random"
    print(f"Wrote {args.out}: {counted(len(rows), 'pair')}, {how}.")
