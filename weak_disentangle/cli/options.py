"""Flags that several commands share."""

import argparse

from weak_disentangle import api
from weak_disentangle.errors import UserError
from weak_disentangle.io.text import ENCODING_HELP
from weak_disentangle.methods.registry import load_plugin


def add_plugin(parser: argparse.ArgumentParser) -> None:
    text = "a Python file that registers a method of your own"
    parser.add_argument("--plugin", action="append", default=[], metavar="FILE", help=text)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def add_run(parser: argparse.ArgumentParser, needs_data: bool = True) -> None:
    parser.add_argument("--workdir", required=True, help="the run folder")
    parser.add_argument("--encoding", help=f"{ENCODING_HELP} (default: the run's)")
    add_plugin(parser)
    if needs_data:
        parser.add_argument("--data", help="where the run's data is, if it has moved")
        parser.add_argument("--labels", help="where the run's CSV of labels is, if it has moved")
        text = "the same for a method's own file, as in joint.prior=PATH"
        parser.add_argument("--moved", action="append", metavar="FIELD=PATH", help=text)


def add_model(parser: argparse.ArgumentParser) -> None:
    """For a command that puts images through one model, and writes to --out."""
    add_run(parser, needs_data=False)
    add = parser.add_argument
    add("--images", required=True, help="an image, a folder of them, or an .npz, .npy or .h5 file")
    add("--member", help="the id of a member of a sweep (default: the first)")
    add(
        "--features", help="the embeddings of these images, for a run that learned from such a file"
    )
    add("--backbone", help="the folder of the run's backbone, if it has moved")
    add("--overwrite", action="store_true", help="replace what is at --out already")


def load_model(args: argparse.Namespace) -> api.Model:
    return load_run(args).model(args.member)


def load_plugins(args: argparse.Namespace) -> None:
    for path in args.plugin:
        load_plugin(path)


def load_run(args: argparse.Namespace) -> api.Run:
    load_plugins(args)
    given = vars(args)
    moved = dict(text.partition("=")[::2] for text in given.get("moved") or ())
    if not all(moved.values()):
        raise UserError("--moved takes FIELD=PATH, as in --moved=joint.prior=samples.csv.")
    fields = "data", "labels", "features", "backbone", "encoding"
    moved |= {name: given[name] for name in fields if given.get(name)}
    return api.load(args.workdir, moved=moved)
