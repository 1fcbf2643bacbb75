"""Says what some supervision guarantees, with proofs, and what to collect next.

  weak-disentangle guarantees --factors=size,shape,colour change=size/shape
  weak-disentangle guarantees --factors=6 --nuisance share=0+1 change=3 rank=2 label=4
  weak-disentangle guarantees --factors=pairs.csv --plan=all --can=share,rank=size

A factor is a name or an index from 0. 0+1 is one set, 0+1/1+2 is two sets, and all is every factor
singly.
"""

import argparse
import json

from weak_disentangle.errors import UserError
from weak_disentangle.io.text import ENCODING_HELP
from weak_disentangle.supervision.guarantees import guarantees, read_kind
from weak_disentangle.theory.supervision import KINDS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, switch = parser.add_argument, argparse.BooleanOptionalAction
    add("supervision", nargs="*", metavar="KIND=SETS", help=f"KIND is one of {', '.join(KINDS)}")
    add("--factors", required=True, help="a count, names, a data set, or a CSV of pairs or factors")
    add("--nuisance", action=switch, help="images vary in more than the factors")
    add(
        "--change_shares_nuisance",
        action=switch,
        help="a change pair differs in nothing else at all (the default for a CSV of pairs)",
    )
    add("--ask", action="append", default=[], metavar="SETS", help="judge these sets too")
    add("--plan", action="append", default=[], metavar="SETS", help="plan to disentangle these")
    add(
        "--can",
        action="append",
        metavar="KINDS",
        help="what a plan may use, such as share,rank=0/2 (default: share,change)",
    )
    add("--max_set", type=int, default=1, metavar="N", help="factors per planned pair (default: 1)")
    add("--table", help="a CSV of factors or a data set: check zig-zag connectedness on it")
    add("--encoding", help=ENCODING_HELP)
    add("--json", action="store_true", help="print one JSON object")
    parser.set_defaults(overrides=[])  # Receives the KIND=SETS that argparse drops after a flag.


def run(args: argparse.Namespace) -> None:
    sets: dict[str, list[str]] = {kind: [] for kind in KINDS}
    for word in (*args.supervision, *args.overrides):
        kind, equals, text = word.partition("=")
        if word.startswith("-") or not equals:
            raise UserError(
                f"{word!r} is neither a flag of this command nor supervision such as share=0+1. "
                "See --help."
            )
        sets[read_kind(kind)].append(text)
    answer = guarantees(
        args.factors,
        label=sets["label"],
        share=sets["share"],
        change=sets["change"],
        rank=sets["rank"],
        nuisance=args.nuisance,
        change_shares_nuisance=args.change_shares_nuisance,
        ask=args.ask,
        plan=args.plan,
        can=",".join(args.can or ["share", "change"]),
        max_set=args.max_set,
        table=args.table,
        encoding=args.encoding,
    )
    # On one line: indenting a long proof's sets would take longer than proving it.
    print(json.dumps(answer.to_dict(), allow_nan=False) if args.json else answer)
