"""Trains a model or a sweep, then scores and shows it. Running a command again resumes it.

  weak-disentangle train --config=rank:factor=3
  weak-disentangle train --config=change:factor=all,preset=standard --config.seeds=4
  weak-disentangle train --config=mixed --config.data=pairs.csv --config.method=guided
  weak-disentangle train --config=full --sweep=data=dsprites,cars3d --workdir=runs/full

--config.FIELD=VALUE sets any field of the config; --dry_run shows what would be trained.
"""

import argparse
import os
from collections.abc import Sequence
from typing import Any

from weak_disentangle import api
from weak_disentangle.cli import options, summary
from weak_disentangle.engine.hosts import Cluster
from weak_disentangle.errors import UserError, warn
from weak_disentangle.settings.loading import config_name, load_config
from weak_disentangle.settings.sweeps import product
from weak_disentangle.training import study
from weak_disentangle.training.dry_run import describe_plan


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", default="rank:factor=3", help="a file or a bundled name, then :NAME=VALUE,...")
    add("--workdir", help="the run folder, local or gs:// (default: under runs/, by the config)")
    add("--sweep", action="append", default=[], metavar="FIELD=A,B", help="a member per value")
    add("--dry_run", action="store_true", help="list the members, groups, memory and disk")
    options.add_plugin(parser)
    options.add_json(parser)
    add = parser.add_argument_group("several hosts").add_argument
    add("--distributed", action="store_true", help="join the hosts of a TPU pod or a Slurm job")
    for flag, kind, text in (
        ("coordinator", str, "HOST:PORT of host 0, in the place of --distributed"),
        ("num_hosts", int, "with --coordinator"),
        ("host_id", int, "with --coordinator, from 0"),
    ):
        default = os.environ.get(f"WEAK_DISENTANGLE_{flag.upper()}")
        add(f"--{flag}", type=kind, default=default, help=text)
    add("--host_timeout", type=float, default=60, help="seconds until a silent host counts as dead")
    parser.set_defaults(overrides=[])


def run(args: argparse.Namespace) -> int:
    options.load_plugins(args)
    overrides = _overrides(args.overrides)
    axes = _axes(args.sweep)
    sources, name, cluster = axes.pop("data", None), config_name(args.config), _cluster(args)
    if axes:
        overrides["sweep"] = product(load_config(args.config).sweep, axes)
    config = load_config(args.config, overrides)
    if sources and (cluster or "data" in overrides):
        other = "several hosts" if cluster else "--config.data"
        raise UserError(f"--sweep=data=... does not go with {other}. Make a run for each data set.")
    planned = (
        study.plan(config, sources, name, args.workdir) if sources else [(config, args.workdir)]
    )
    if args.dry_run:
        for one, _ in planned:
            print(*([f"{one.data}:"] if sources else []), *describe_plan(one), sep="\n")
        return 0
    runs = [
        api.run_training(one, name, at, cluster=cluster, owns_process=True) for one, at in planned
    ]
    scores = {finished.workdir: finished.scores for finished in runs}
    if sources:
        summary.show_study(scores, args.json)
    else:
        summary.show(scores[runs[0].workdir], runs[0].workdir, args.json)
    return int(all(m["status"] == "diverged" for one in scores.values() for m in one["models"]))


def _overrides(arguments: Sequence[str]) -> dict[str, Any]:
    overrides: dict[str, str] = {}
    rest = list(arguments)
    while rest:
        flag, equals, value = rest.pop(0).partition("=")
        if not flag.startswith("--config."):
            raise UserError(
                f"Unknown argument {flag}. Config fields are set with --config.FIELD=VALUE; "
                "--help lists the other flags."
            )
        if not equals:  # As in `--config.steps 100`, or a bare `--config.model.extra_dense`.
            value = rest.pop(0) if rest and not rest[0].startswith("--") else "true"
        field = flag.removeprefix("--config.")
        if overrides.get(field, value) != value:
            warn(f"{flag} is given twice. The last one counts: {value}.")
        overrides[field] = value
    return overrides


def _axes(sweeps: Sequence[str]) -> dict[str, list[str]]:
    axes = {}
    for text in sweeps:
        field, _, values = text.partition("=")
        field = field.strip().removeprefix("config.")
        if not values:
            raise UserError(f"Cannot read --sweep={text}. Write --sweep=model.width=1,2.")
        if field in axes:
            raise UserError(f"--sweep names {field} twice. Join its values: --sweep={field}=A,B.")
        axes[field] = [value.strip() for value in values.split(",")]
    return axes


def _cluster(args: argparse.Namespace) -> Cluster | None:
    explicit = args.coordinator, args.num_hosts, args.host_id
    if not args.distributed and explicit == (None, None, None):
        return None
    if None in explicit and any(value is not None for value in explicit):
        raise UserError("--coordinator, --num_hosts and --host_id go together: give all three.")
    if args.coordinator and not args.coordinator.rpartition(":")[2].isdecimal():
        raise UserError(f"--coordinator takes HOST:PORT, not {args.coordinator!r}.")
    if not args.workdir:
        raise UserError("Several hosts need a --workdir that all of them can reach.")
    if not args.host_timeout >= 1:
        raise UserError(f"--host_timeout is in seconds, 1 or more, not {args.host_timeout}.")
    return Cluster(*explicit, args.host_timeout)
