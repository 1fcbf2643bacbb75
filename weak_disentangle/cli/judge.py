"""Opens a local page that asks about pairs of images, and writes the answers as a CSV of pairs.

  weak-disentangle judge photos --rank=size,age --share=colour --out=pairs.csv

The model learns as you answer, and chooses the pairs that teach it most. Every answer is saved
at once. Stop with Ctrl-C; the same command goes on where you were.
"""

import argparse
import contextlib
import shlex
import sys
import time

from weak_disentangle.judge.serving import LOOPBACK, PORT, judge_images


def add_subject(parser: argparse.ArgumentParser) -> None:
    """What is judged, and how the model sees it."""
    parser.add_argument("images", help="a folder of images, at any depth")
    for flag, text in (("--rank", "has more or less"), ("--share", "is the same or different in")):
        text = f"factors that an image {text}, between commas"
        parser.add_argument(flag, action="append", default=[], metavar="FACTORS", help=text)
    text = "a pretrained model's name or folder, or pixels (default: as the photos config)"
    parser.add_argument("--backbone", help=text)
    parser.add_argument("--features", metavar="FILE", help="your own embeddings of the images")
    parser.add_argument("--seed", type=int, help="fixes the random pairs and sides")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_subject(parser)
    text = "the CSV of pairs to write or add to (%(default)s)"
    parser.add_argument("--out", default="pairs.csv", help=text)
    parser.add_argument("--judge", metavar="NAME", help="who is judging (default: your login)")
    parser.add_argument("--port", type=int, help=f"default: {PORT}, or a free one if that is busy")
    text = "the address to listen on (%(default)s, which only this machine reaches)"
    parser.add_argument("--host", default=LOOPBACK[0], help=text)
    parser.add_argument("--no_browser", action="store_true", help="only print the address")


def run(args: argparse.Namespace) -> None:
    page = judge_images(
        args.images,
        rank=",".join(args.rank),
        share=",".join(args.share),
        out=args.out,
        judge=args.judge,
        backbone=args.backbone,
        features=args.features,
        host=args.host,
        port=args.port,
        browser=not args.no_browser,
        seed=args.seed,
    )
    with page, contextlib.suppress(KeyboardInterrupt):
        print(page.address, flush=True)
        print(f"Open that address. Answers go to {args.out}. Ctrl-C stops.", file=sys.stderr)
        while True:
            time.sleep(60)
    print(f"\n{args.out} holds {page.answers:,} answers.", file=sys.stderr)
    if page.answers:
        given = {"data": args.out, "backbone": args.backbone, "features": args.features}
        flags = [f"--config.{name}={value}" for name, value in given.items() if value]
        train = shlex.join(["weak-disentangle", "train", "--config=photos", *flags])
        print(f"For a model that encodes new images, and a report:\n  {train}", file=sys.stderr)
