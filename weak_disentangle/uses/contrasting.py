"""Comparing the groups of a run's images on one of its factors."""

import dataclasses
import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from weak_disentangle import files
from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.errors import UserError, collected_notices
from weak_disentangle.io import shell
from weak_disentangle.io.text import fold
from weak_disentangle.judgements.judgements import GREATER, LESS, Judgements
from weak_disentangle.probe import gathering
from weak_disentangle.probe.contrast import contrasting, telling
from weak_disentangle.probe.contrast.contrasting import Grouping
from weak_disentangle.probe.contrast.record import Contrasts
from weak_disentangle.probe.orders import IMPLIED
from weak_disentangle.probe.probe import Probe
from weak_disentangle.runs.saved import SavedRun
from weak_disentangle.theory.supervision import parse_factor
from weak_disentangle.uses.encoding import of_data

_ENDINGS = (
    ".json",
    ".txt",
    ".bib",
    *(a + b for a in ("", "_codes") for b in (".png", ".pdf", ".csv")),
)


def contrast(
    run: SavedRun,
    factor: str,
    by: str,
    within: str | None,
    groups: str | Sequence[str] | None,
    comparisons: int | None,
    out: str | os.PathLike[str] | None,
    overwrite: bool,
) -> Contrasts:
    """As `Run.contrast`."""
    with collected_notices():  # Training has given those about the data, which is unchanged.
        k, dataset = parse_factor(factor, run.factor_names), run.dataset
    table, rows = dataset.image_table, _comparisons(dataset, k)
    assert table is not None
    only = groups.split(",") if isinstance(groups, str) else list(map(str, groups or ()))
    grouping = Grouping.of(table, by, within, only)  # A wrong column is refused before the fit.
    stem = None if out is None else _stem(out, dataset.factor_names[k], grouping, overwrite)

    probe = _fit_alone(dataset, k)
    grouping = grouping if grouping.specimen else grouping.with_lookalikes(probe.groups)
    found = contrasting.contrast(grouping, rows, contrasting.refitting(probe, rows), comparisons)
    if not found["contrasts"]:
        raise UserError(_unanswered(run, dataset, found))
    found["warnings"] += _reversed_judges(run, found["factor"])
    if IMPLIED in probe.joint.factors[0].judgements.asked:
        found["warnings"].append(telling.SORTED)
    if stem:
        model = run.model()
        codes = of_data(model, "encode", dataset)[:, model.matched_owners.index(k)]
        _write(stem, found, grouping, codes)
    return found


def _comparisons(dataset: Dataset, k: int) -> Judgements:
    name = dataset.factor_names[k]
    rows = dataset.votes.about(k) if dataset.votes and dataset.image_table else None
    if not rows:
        raise UserError(
            f"{dataset.name} has no judgement of a pair on {name}, and `contrast` rests on those. "
            f"Collect some with `judge --rank={name} --between=COLUMN`, and train on them."
        )
    if not np.isin(rows.relations, (GREATER, LESS)).any():
        raise UserError(
            f"{name} is a factor that images share or not. It has no more and less, so no group "
            "can have more of it. Compare a ranked factor."
        )
    return rows


def _fit_alone(dataset: Dataset, k: int) -> Probe:
    """Predictions need not be restrictive, so the other factors are left out, which is quicker."""
    name, gathered = dataset.factor_names[k], gathering.gather(dataset, dataset.supervision)
    own = gathered.judgements.with_factors([name])
    prompts = tuple(each for each in dataset.prompts if fold(each.factor) == fold(name))
    gathered = gathered._replace(judgements=own.take(own.factors[:, 0]))
    return gathering.fit_dataset(dataclasses.replace(dataset, prompts=prompts), gathered)


def _unanswered(run: SavedRun, dataset: Dataset, found: Contrasts) -> str:
    lines = [f"{x['a']} and {x['b']} cannot be compared. {x['why']}" for x in found["unanswered"]]
    if any(x["lacks"] == "judgements" for x in found["unanswered"]):
        sources = run.record["data"]["sources"]
        flags = {"rank": found["factor"], "out": sources["data"], "table": sources.get("table")}
        flags |= {"specimen": run.record["config"].get("specimen"), "between": found["by"]}
        flags |= {"within": found["within"]}
        words = [f"--{flag}={value}" for flag, value in flags.items() if value]
        command = shell.command(
            "judge", os.path.commonpath(list(map(os.path.dirname, dataset.paths))), *words
        )
        lines.append(f"Judge about 300 such pairs, and train again:\n  {command}")
    return "\n".join(lines)


def _reversed_judges(run: SavedRun, factor: str) -> list[str]:
    verdicts = (model["verdict"] for model in run.scores["models"] if "verdict" in model)
    own = (one for verdict in verdicts for one in verdict["factors"] if one["name"] == factor)
    names = {judge["name"] for one in own for judge in one["judges"] if judge.get("reversed")}
    return [
        f"{name} seems to have the scale of {factor} backwards, which draws every figure to 50%. "
        "The verdict says how to turn or drop those rows."
        for name in sorted(names)
    ]


def _stem(out: str | os.PathLike[str], factor: str, grouping: Grouping, overwrite: bool) -> Path:
    """The path of the files, less their endings. Other comparisons can share the folder."""
    folder = Path(out).expanduser()
    if folder.is_file():
        raise UserError(f"{out} is a file. --out takes a folder.")
    words = [factor, "by", grouping.groups.column]
    words += ["within", grouping.within] if grouping.within else []
    stem = folder / "_".join(re.sub(r"\W+", "_", word)[:24] for word in words)
    for ending in _ENDINGS:
        files.check_output(f"{stem}{ending}", "contrast", overwrite)
    return stem


def _write(stem: Path, found: Contrasts, grouping: Grouping, codes: np.ndarray) -> None:
    from weak_disentangle.report import drawing  # Matplotlib is slow to import.
    from weak_disentangle.report.kit import citations, contrasts

    table, by_group = grouping.table, {}
    labels = table.column(grouping.specimen) if grouping.specimen else table.names
    for k, group in enumerate(grouping.groups.names):
        images = np.flatnonzero(grouping.groups.of_image == k)
        _, first, which = np.unique(
            grouping.specimens[images], return_index=True, return_inverse=True
        )
        means = np.bincount(which, codes[images]) / np.bincount(which)
        names = (str(labels[image]) or table.names[image] for image in images[first])
        by_group[group] = dict(zip(names, means.tolist(), strict=True))
    text = contrasts.paragraphs(found)
    texts = {"json": files.to_json(found) + "\n", "txt": text, "bib": citations.bibtex(text)}
    contents = {f"{stem.name}.{ending}": x.encode() for ending, x in texts.items()}
    contents |= drawing.render(contrasts.intervals(found, stem.name)).as_files()
    contents |= drawing.render(contrasts.codes(found, by_group, f"{stem.name}_codes")).as_files()
    for name, content in contents.items():
        files.write_output(stem.with_name(name), content, "contrast")
