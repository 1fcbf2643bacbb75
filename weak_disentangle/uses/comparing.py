"""Finds and reads the run folders and saved scores that `compare` is given. It needs no JAX."""

import dataclasses
import functools
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from weak_disentangle import files, storage
from weak_disentangle.comparison import rows, trials
from weak_disentangle.comparison.copies import without_copies
from weak_disentangle.comparison.estimates import FEWEST_SEEDS
from weak_disentangle.comparison.table import Comparison
from weak_disentangle.comparison.trials import Trial
from weak_disentangle.engine import cost
from weak_disentangle.errors import UserError, unknown, warn
from weak_disentangle.io.text import natural_order
from weak_disentangle.report.study import Study
from weak_disentangle.runs import results
from weak_disentangle.runs.folder import RunFolder

if TYPE_CHECKING:
    from weak_disentangle.runs.saved import SavedRun

    Comparable = str | os.PathLike[str] | SavedRun | Mapping[str, Any]

_DEEPEST = 3  # Runs are looked for this many folders down.
_SEED = re.compile(r"(^|[-_./ ])seed[-_=]?\d+", re.IGNORECASE)
_SCORES = ("factors", "consistency", "restrictiveness", "metrics")  # The keys of saved scores.
_FAULTS = (AttributeError, LookupError, TypeError, ValueError)  # Of JSON in another shape.


def compare(
    *sources: "Comparable | Iterable[Comparable]",
    metrics: str | Iterable[str] | None = None,
    statistic: str = "mean",
) -> Comparison:
    """Makes one table of runs and outside encoders, with a row for each data set and setting.

    Args:
      sources: runs, run folders, folders that hold run folders, what `score_encoder` and
        `score_codes` return, JSON files of that, or lists of any of these. Scores that have one
        `name` are seeds of one encoder.
      metrics: the columns, such as "mig,lowest_consistency,consistency.size". By default, every
        score that is not one factor's.
      statistic: "mean" or "median", over seeds.

    Returns:
      The rows, with a 95% interval for each score, and warnings of whatever is not alike.
    """
    if statistic not in FEWEST_SEEDS:
        raise unknown("statistic", statistic, FEWEST_SEEDS)
    if isinstance(metrics, str):
        metrics = [name.strip() for name in metrics.split(",") if name.strip()]
    warnings: list[str] = []
    found, copies = without_copies(list(_read(sources, warnings)))
    unfinished = list(_unfinished(found))
    if all(trial.status == "running" for trial in found):
        raise UserError(" ".join(["There is nothing to compare yet.", *unfinished[:3]]))
    table, columns, cautions = rows.tabulate(found, list(dict.fromkeys(metrics or ())), statistic)
    warnings += [*copies, *unfinished, *rows.differences(found), *cautions]
    for warning in warnings:
        warn(warning)
    return Comparison(table, columns, statistic, warnings)


def _read(sources: Iterable[Any], warnings: list[str]) -> Iterator[Trial]:
    seen = set()
    flat = [x for one in sources for x in (one if isinstance(one, list | tuple) else [one])]
    if not flat:
        raise UserError("Give compare some run folders, or files of scores.")
    for n, source in enumerate(flat, 1):
        if isinstance(source, Mapping):
            yield _encoder(f"scores {n}", source, f"encoder {n}")
            continue
        for path in _paths(getattr(source, "workdir", source)):
            if (place := RunFolder(path).path) in seen:
                continue
            seen.add(place)
            if path.is_dir():
                yield from _run(RunFolder(path), warnings)
            else:
                name = (
                    _SEED.sub("", path.as_posix().removesuffix(".json")).strip("-_/") or "encoder"
                )
                yield _encoder(str(path), files.read_json(path), name)


def _paths(source: object) -> list[Path]:
    """The run folders and files of scores that `source` stands for."""
    if not isinstance(source, str | os.PathLike):
        raise UserError(f"compare takes runs, paths and scores, not {type(source).__name__}.")
    path = storage.path(source).expanduser()
    if not path.exists():
        raise UserError(f"There is no folder or file {source}.")
    if not path.is_dir():
        of_run = path.name in ("run.json", "scores.json") and RunFolder(path.parent).exists()
        return [path.parent if of_run else path]
    if found := list(_below(path, _DEEPEST)):
        return found
    raise UserError(
        f"{source} is not a run folder: it has no run.json, and holds neither run folders nor "
        "saved scores. Give the --workdir of `train`, or the output of `score --json`."
    )


def _below(folder: Path, depth: int) -> Iterator[Path]:
    if RunFolder(folder).exists():
        yield folder
        return
    visible = (path for path in folder.iterdir() if not path.name.startswith("."))
    for path in sorted(visible, key=lambda path: natural_order(path.name)):
        if path.is_dir():
            yield from _below(path, depth - 1) if depth else ()
        elif path.suffix == ".json":
            content = files.read_json(path)  # One that is damaged may be a seed, so it is refused.
            if isinstance(content, dict) and content.keys() >= set(_SCORES):
                yield path


def _run(folder: RunFolder, warnings: list[str]) -> list[Trial]:
    record, summary = folder.read(), folder.path / "scores.json"
    if summary.exists() and not (folder.path / "members").exists():
        scores = files.read_json(summary)  # The run was copied without its members' folders.
    else:
        scores = results.gather(folder, strict=True)
        if summary.exists() and not isinstance(files.read_derived(summary), dict):
            warnings.append(
                f"{folder.name}/scores.json is damaged, so its members' own results were read. "
                "`evaluate` writes it again."
            )
    try:
        study = Study.of(record, scores)
        found = [_with_its_files(one, folder) for one in trials.of_run(folder.name, study)]
    except _FAULTS as error:
        raise UserError(
            f"The scores in {folder.name} are damaged ({error!r}). Run `evaluate` on it again."
        ) from None
    if study.repeats:
        warnings.append(
            f"{len(study.repeats)} of the members of {folder.name} differ from others only in an "
            "option that their method ignores. They do not count as seeds."
        )
    return found


def _with_its_files(trial: Trial, folder: RunFolder) -> Trial:
    member = folder.member(str(trial.member))
    return dataclasses.replace(
        trial,
        cpu_seconds=cost.cpu_seconds(member, trial.steps),
        as_trained=functools.partial(results.read_saved, member / "result.json"),
    )


def _encoder(source: str, result: Any, unnamed: str) -> Trial:
    if isinstance(result, Mapping) and "models" in result:
        raise UserError(
            f"{source} holds a run's scores, but not its settings. Give the run itself."
        )
    try:
        if missing := [key for key in _SCORES if key not in result]:
            raise KeyError(missing[0])
        return trials.of_encoder(source, result.get("name") or unnamed, result)
    except _FAULTS as error:
        raise UserError(
            f"{source} is damaged, or holds no scores ({error!r}). "
            "Save them again, with `score --json` or from `score_encoder`."
        ) from None


def _unfinished(found: list[Trial]) -> Iterator[str]:
    members = Counter(trial.source for trial in found)
    for source, count in Counter(t.source for t in found if t.status == "running").items():
        yield (
            f"{source} is still training, or was stopped: {count} of its {members[source]} members "
            "have not finished, and are left out. `train` finishes them."
        )
