"""Lists, fetches, describes and previews data sets.

DATA is a name from `data list`, tfds:NAME, an .npz, .npy or .h5 file, a CSV of pairs or of
labels, or a folder.
"""

import argparse
import shlex
import sys
from pathlib import Path
from typing import Any

from weak_disentangle import files
from weak_disentangle.data import load
from weak_disentangle.data.benchmarks.download import instructions
from weak_disentangle.data.benchmarks.published import Published, download_dir
from weak_disentangle.data.builtin.example import write_example
from weak_disentangle.data.catalog import CATALOG
from weak_disentangle.data.dataset import Dataset
from weak_disentangle.data.io import pixels, tfds
from weak_disentangle.errors import unknown


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)

    def action(name: str, summary: str) -> argparse.ArgumentParser:
        return actions.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    listing = action("list", "list the named data sets, and which are on this machine")
    fetch = action("fetch", "download a named data set, or have TFDS prepare tfds:NAME")
    info = action("info", "describe and check a data set; downloads nothing")
    preview = action("preview", "write a contact sheet for each factor")
    example = action("example", "write the tutorial's images and pairs.csv")
    example.add_argument("folder", metavar="DIR", help="a new or empty folder")
    for each in (fetch, info, preview):
        each.add_argument("data", metavar="DATA")
    for each in (listing, fetch, info, preview):
        each.add_argument("--data_dir", help="where the benchmarks' files or TFDS's folders are")
    for each in (info, preview):
        each.add_argument("--labels", help="a CSV of labels, to go with a CSV of pairs")
        each.add_argument("--factors", help="a TFDS data set's factor features, as a,b,c")
    for each in (listing, info):
        each.add_argument("--json", action="store_true", help="print one JSON object")
    info.add_argument("--held_out", type=float, help="the fraction of images kept from training")
    preview.add_argument("--out", default="preview", help="the folder to write (%(default)s)")
    preview.add_argument("--image_size", type=int, default=64, help="in pixels (%(default)s)")
    preview.add_argument("--fit", choices=pixels.FITS, default="crop", help="how to make squares")


def run(args: argparse.Namespace) -> None:
    {"list": _list, "fetch": _fetch, "info": _info, "preview": _preview, "example": _example}[
        args.action
    ](args)


def _data_dir(args: argparse.Namespace) -> Path | None:
    return load.local(args.data_dir) if args.data_dir else None


def _absent(name: str, data_dir: Path | None) -> list[Published]:
    return [part for part in CATALOG[name].needs if not part.find(data_dir)]


def _list(args: argparse.Namespace) -> None:
    listed: list[dict[str, Any]] = [
        {
            "name": name,
            "images": entry.outline.count,
            "factors": entry.outline.factor_names,
            "available": not _absent(name, _data_dir(args)),
            "summary": entry.summary,
        }
        for name, entry in CATALOG.items()
    ]
    if args.json:
        print(files.to_json({"datasets": listed}))
        return
    rows = [
        [each["name"], f"{each['images']:,}", len(each["factors"]), here, each["summary"]]
        for each in listed
        for here in ["yes" if each["available"] else "no"]
    ]
    _print_table([["name", "images", "factors", "here", ""], *rows])
    print(f"\n`weak-disentangle data fetch NAME` downloads to {download_dir(_data_dir(args))}")


def _fetch(args: argparse.Namespace) -> None:
    if args.data.startswith("tfds:"):
        root, name = _data_dir(args) or tfds.default_dir(), args.data.removeprefix("tfds:")
        print(tfds.find(root, name) or tfds.prepare(name, root))
        return
    if (known := load.catalog_name(args.data)) is None:
        raise unknown("data set", args.data, [*CATALOG, "tfds:NAME"])
    paths = [path for part in CATALOG[known].needs for path in part.fetch(_data_dir(args))]
    print("\n".join(map(str, paths)) or f"{known} is built in: there is nothing to fetch.")


def _info(args: argparse.Namespace) -> None:
    name = load.catalog_name(args.data)
    if name and (absent := _absent(name, _data_dir(args))):
        remotes = [remote for part in absent for remote in part.remotes]
        print(
            f"{name} is not on this machine, so these are its published figures. "
            f"`weak-disentangle data fetch {name}` downloads it. Or, by hand:\n"
            + instructions(remotes, download_dir(_data_dir(args))),
            file=sys.stderr,
        )
        facts = _published_facts(name)
    else:
        options = {key: getattr(args, key) for key in ("data_dir", "labels", "factors", "held_out")}
        facts = _facts(load.peek(args.data, **options))
    if args.json:
        print(files.to_json(facts))
    else:
        _print_facts(facts)


def _published_facts(name: str) -> dict[str, Any]:
    outline = CATALOG[name].outline
    return {
        "name": name,
        "available": False,
        "factors": outline.factor_names,
        "sizes": outline.sizes,
        "images": outline.count,
        "shape": outline.shape,
        "nuisance": outline.nuisance_latents > 0,
        "grid": True,
        "held_out": 0,
        "supervision": None,
    }


def _facts(dataset: Dataset) -> dict[str, Any]:
    own = bool(dataset.factor_names) and not dataset.is_oracle
    held_out = 0 if dataset.held_out is None else int(dataset.held_out.sum())

    def counts(side: bool | None) -> dict[str, list[int]]:
        return {kind: each.tolist() for kind, each in dataset.evidence(side).items()}

    supervision = own and {
        "sets": dataset.supervision.describe(dataset.factor_names),
        "all": counts(None),
        "training": counts(False),
        "held_out": counts(True) if held_out else {},
    }
    return {
        "name": dataset.name,
        "available": True,
        "factors": dataset.factor_names,
        "sizes": [size or None for size in dataset.sizes],  # Pairs reveal no classes.
        "images": dataset.images.count,
        "shape": dataset.images.shape,
        "nuisance": dataset.nuisance_latents > 0,
        "grid": dataset.is_grid,
        "held_out": held_out,
        "supervision": supervision or None,
    }


def _print_facts(facts: dict[str, Any]) -> None:
    notes = [
        f"{facts['name']}: {facts['images']:,} images of {'x'.join(map(str, facts['shape']))}",
        "a complete grid" if facts["grid"] else "",
        "with nuisance" if facts["nuisance"] and facts["factors"] else "",
        f"{facts['held_out']:,} held out" if facts["held_out"] else "",
        "" if facts["factors"] else "no factors",
    ]
    print(", ".join(filter(None, notes)))
    counts = facts["supervision"] or {"all": {}}
    rows: list[list[Any]] = [["", "factor", "classes", *counts["all"]]]
    for k, (name, size) in enumerate(zip(facts["factors"], facts["sizes"], strict=True)):
        rows.append([k, name, size or "-"])
        for kind, totals in counts["all"].items():
            train, held = (counts[s].get(kind, [0] * (k + 1))[k] for s in ("training", "held_out"))
            rows[-1].append(f"{totals[k]:,} ({train:,} / {held:,})" if totals[k] else "-")
    if facts["factors"]:
        print()
        _print_table(rows)
    if counts["all"]:
        print("\nCounts are of distinct pairs or labels: all (for training / held out).")


def _print_table(rows: list[list[Any]]) -> None:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(f"{cell!s:{w}}" for cell, w in zip(row, widths, strict=True)).rstrip())


def _preview(args: argparse.Namespace) -> None:
    from weak_disentangle.data.preview import write_previews  # Matplotlib is slow to import.

    options = {key: getattr(args, key) for key in ("data_dir", "labels", "factors", "fit")}
    dataset = load.load_dataset(args.data, args.image_size, held_out=0, **options)
    print(*write_previews(dataset, Path(args.out).expanduser()), sep="\n")


def _example(args: argparse.Namespace) -> None:
    folder = Path(args.folder).expanduser()
    write_example(folder)
    pairs = shlex.quote(str(folder / "pairs.csv"))
    print(f"Wrote images/, pairs.csv and new/ in {folder}. Next:")
    print(f"  weak-disentangle data preview {pairs}")
    print(f"  weak-disentangle train --config=mixed --config.data={pairs}")
