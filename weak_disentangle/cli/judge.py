"""Opens a local page that asks about pairs of images, and writes the answers as a CSV of pairs.

  weak-disentangle judge photos --rank=size,age --share=colour --out=pairs.csv
  weak-disentangle judge photos --questions=questions.csv --judges=a,b,c --quota=200

The model learns as you answer, and chooses the pairs that teach it most. Every answer is saved
at once. Stop with Ctrl-C; the same command goes on where you were.
"""

import argparse
import contextlib
import sys
import time
from typing import Any

from weak_disentangle.cli.data import add_reading
from weak_disentangle.io.text import ENCODING_HELP, counted
from weak_disentangle.judge.serving import LOOPBACK, PORT, judge_images

# The flags that `judge` and `next-pairs` share and pass on as they are, with their values' names.
_SUBJECT = {
    "questions": ("CSV", "factors to ask about, with their wording and their two ends"),
    "table": ("CSV", "a row for each image: `image`, and any other columns"),
    "specimen": ("COLUMN", "images with one value here are tested as one"),
    "ignore": ("COLUMNS", "what the codes must not follow, between commas"),
    "between": ("COLUMN", "ask only random pairs from two groups of this column, for `contrast`"),
    "within": ("COLUMN", "ask only random pairs that share a value of this column"),
    "backbone": (None, "a pretrained model's name or folder, or pixels (default: as for photos)"),
    "features": ("FILE", "your own embeddings of the images"),
    "encoding": (None, ENCODING_HELP),
}


def add_subject(parser: argparse.ArgumentParser) -> None:
    """What is judged, and how the model sees it."""
    parser.add_argument("images", help="a folder of images, at any depth")
    for flag, text in (("--rank", "has more or less"), ("--share", "is the same or different in")):
        text = f"factors that an image {text}, between commas"
        parser.add_argument(flag, action="append", default=[], metavar="FACTORS", help=text)
    for name, (metavar, text) in _SUBJECT.items():
        parser.add_argument(f"--{name}", metavar=metavar, help=text)
    add_reading(parser)
    parser.add_argument("--seed", type=int, help="fixes the random pairs and sides")


def subject(args: argparse.Namespace) -> dict[str, Any]:
    """The flags of `add_subject`, as arguments."""
    given = {name: getattr(args, name) for name in ("images", *_SUBJECT, "range", "bands", "seed")}
    return given | {"rank": ",".join(args.rank), "share": ",".join(args.share)}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_subject(parser)
    text = "the CSV of pairs to write or add to (%(default)s)"
    parser.add_argument("--out", default="pairs.csv", help=text)
    parser.add_argument("--judge", metavar="NAME", help="your own name (default: your login)")
    text = "judges who each get a blind link, between commas"
    parser.add_argument("--judges", action="append", default=[], metavar="NAMES", help=text)
    text = "answers from each judge on each factor (default: no limit)"
    parser.add_argument("--quota", type=int, metavar="N", help=text)
    text = "the share of pairs that go to every judge (default: 0.1 with several judges)"
    parser.add_argument("--overlap", type=float, metavar="SHARE", help=text)
    parser.add_argument("--port", type=int, help=f"default: {PORT}, or a free one if that is busy")
    text = "the address to listen on (%(default)s, which only this machine reaches)"
    parser.add_argument("--host", default=LOOPBACK[0], help=text)
    parser.add_argument("--no_browser", action="store_true", help="only print the address")


def run(args: argparse.Namespace) -> None:
    page = judge_images(
        **subject(args),
        out=args.out,
        judge=args.judge,
        judges=",".join(args.judges),
        quota=args.quota,
        overlap=args.overlap,
        host=args.host,
        port=args.port,
        browser=not args.no_browser,
    )
    with page, contextlib.suppress(KeyboardInterrupt):
        print(page.address, flush=True)
        print(f"Open that address. Answers go to {args.out}. Ctrl-C stops.", file=sys.stderr)
        if page.links:
            print("It shows everything, so send each judge their own link:", file=sys.stderr)
            print(*(f"{link}  {name}" for name, link in page.links.items()), sep="\n", flush=True)
        while True:
            time.sleep(60)
    print(f"\n{args.out} holds {counted(page.answers, 'answer')}.", file=sys.stderr)
    if page.answers:
        use = "For a model that encodes new images, and a report"
        print(f"{use}:\n  {page.train_command}", file=sys.stderr)
