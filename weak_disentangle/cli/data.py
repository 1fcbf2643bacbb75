"""Lists, fetches, describes, previews and imports data sets.

DATA is a name from `data list`, tfds:NAME, an .npz, .npy or .h5 file, a CSV of pairs or of
labels, or a folder.
"""

import argparse
from collections.abc import Sequence

from weak_disentangle import files
from weak_disentangle.cli import data_import
from weak_disentangle.datasets import load, overview
from weak_disentangle.datasets.benchmarks.published import download_dir
from weak_disentangle.datasets.builtin.example import write_example
from weak_disentangle.io import notices, pixels, shell
from weak_disentangle.io.text import ENCODING_HELP

_SOURCE_FLAGS = ("data_dir", "labels", "factors", "skip_missing", "range", "bands", "encoding")
_DESCRIBING = {
    "table": "a CSV with a row for each image: `image`, and any other columns",
    "specimen": "the column in which the images of one specimen have one value",
    "ignore": "the columns that codes must not follow, as a,b",
    "questions": "a CSV with a row for each factor: `factor`, `low` and `high`",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)

    def action(name: str, summary: str) -> argparse.ArgumentParser:
        return actions.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    listing = action("list", "list the named data sets, and which are on this machine")
    fetch = action("fetch", "download a named data set, or have TFDS prepare tfds:NAME")
    info = action("info", "describe and check a data set; downloads nothing")
    preview = action("preview", "write a contact sheet for each factor")
    example = action("example", "write the tutorial's images and pairs.csv")
    data_import.add_arguments(action("import", data_import.SUMMARY))
    example.add_argument("folder", metavar="DIR", help="a new or empty folder")
    for each in (fetch, info, preview):
        each.add_argument("data", metavar="DATA")
    for each in (listing, fetch, info, preview):
        each.add_argument("--data_dir", help="where the benchmarks' files or TFDS's folders are")
    for each in (info, preview):
        each.add_argument("--labels", help="a CSV of labels, to go with a CSV of pairs")
        each.add_argument("--factors", help="a TFDS data set's factor features, as a,b,c")
        each.add_argument(
            "--skip_missing", action="store_true", help="go on without missing or unreadable images"
        )
        each.add_argument("--encoding", help=ENCODING_HELP)
        add_reading(each)
    for each in (listing, info):
        each.add_argument("--json", action="store_true", help="print one JSON object")
    info.add_argument("--held_out", type=float, help="the fraction of images kept from training")
    for name, text in _DESCRIBING.items():
        info.add_argument(f"--{name}", help=text)
    preview.add_argument("--out", default="preview", help="the folder to write (%(default)s)")
    preview.add_argument("--image_size", type=int, default=64, help="in pixels (%(default)s)")
    preview.add_argument("--fit", choices=pixels.FITS, default="crop", help="how to make squares")
    preview.add_argument(
        "--overwrite", action="store_true", help="replace other files of those names"
    )


def add_reading(parser: argparse.ArgumentParser) -> None:
    """The flags that say how deep and many-banded images become pictures."""
    text = "the values of black and white, as in --range=0,4095 (default: from the images)"
    parser.add_argument("--range", metavar="BLACK,WHITE", help=text)
    text = "the band to use as grey, or three as red, green and blue, counted from 1: --bands=4,1,2"
    parser.add_argument("--bands", help=text)


def run(args: argparse.Namespace) -> None:
    actions = {"list": _list, "fetch": _fetch, "info": _info, "preview": _preview}
    (actions | {"example": _example, "import": data_import.run})[args.action](args)


def _list(args: argparse.Namespace) -> None:
    listed = overview.list_datasets(args.data_dir)
    if args.json:
        print(files.to_json({"datasets": listed}))
        return
    rows = [
        [each["name"], f"{each['images']:,}", len(each["factors"]), here, each["summary"]]
        for each in listed
        for here in ["yes" if each["available"] else "no"]
    ]
    _print_table([["name", "images", "factors", "here", ""], *rows])
    folder = download_dir(load.optional(args.data_dir))
    print(f"\n`weak-disentangle data fetch NAME` downloads to {folder}")


def _fetch(args: argparse.Namespace) -> None:
    paths = overview.fetch_dataset(args.data, args.data_dir)
    print("\n".join(map(str, paths)) or f"{args.data} is built in: there is nothing to fetch.")


def _info(args: argparse.Namespace) -> None:
    options = {key: getattr(args, key) for key in (*_SOURCE_FLAGS, *_DESCRIBING, "held_out")}
    facts = overview.describe_dataset(args.data, **options)
    if args.json:
        print(files.to_json(facts))
        return
    notes = [
        f"{facts['name']}: {facts['images']:,} images of {'x'.join(map(str, facts['shape']))}",
        "a complete grid" if facts["grid"] else "",
        "with nuisance" if facts["nuisance"] and facts["factors"] else "",
        f"{facts['held_out']:,} held out" if facts["held_out"] else "",
        "" if facts["factors"] else "no factors",
    ]
    print(", ".join(filter(None, notes)))
    if len(set(sizes := [f"{width}x{height}" for width, height in facts["image_sizes"]])) > 1:
        print(f"Width x height runs from {sizes[0]} to {sizes[2]}; the median is {sizes[1]}.")
    for kind, span in facts["ranges"].items():
        if span != [0, 255]:
            black, white = map(notices.shown, span)
            print(f"In {notices.KINDS[kind]} images, black is {black} and white is {white}.")
    if facts["factors"]:
        print()
        _print_factors(facts)


def _print_factors(facts: overview.Description) -> None:
    counts = facts["supervision"] or overview.SupervisionCounts(
        sets="", all={}, training={}, held_out={}
    )
    rows: list[list[object]] = [["", "factor", "classes", *counts["all"]]]
    for k, (name, size) in enumerate(zip(facts["factors"], facts["sizes"], strict=True)):
        note = f" ({facts['kinds'][k]})" if facts["kinds"][k] in ("text", "continuous") else ""
        rows.append([k, name, f"{size or '-'}{note}"])
        for kind, totals in counts["all"].items():
            train = counts["training"][kind][k]
            held = counts["held_out"][kind][k] if counts["held_out"] else 0
            rows[-1].append(f"{totals[k]:,} ({train:,} / {held:,})" if totals[k] else "-")
    _print_table(rows)
    if counts["all"]:
        print("\nCounts are of distinct pairs or labels: all (for training / held out).")


def _print_table(rows: Sequence[Sequence[object]]) -> None:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(f"{cell!s:{w}}" for cell, w in zip(row, widths, strict=True)).rstrip())


def _preview(args: argparse.Namespace) -> None:
    from weak_disentangle.datasets.preview import preview_dataset  # Matplotlib is slow to import.

    options = {key: getattr(args, key) for key in (*_SOURCE_FLAGS, "fit")}
    dataset = load.load_dataset(args.data, args.image_size, held_out=0, **options)
    print(*preview_dataset(dataset, args.out, overwrite=args.overwrite), sep="\n")


def _example(args: argparse.Namespace) -> None:
    pairs = str(write_example(args.folder))
    print(f"Wrote images/, pairs.csv and new/ in {args.folder}. Next:")
    print(" ", shell.command("data", "preview", pairs))
    print(" ", shell.command("train", "--config=mixed", f"--config.data={pairs}"))
