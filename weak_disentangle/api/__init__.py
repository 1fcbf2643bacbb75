"""Train and load: what notebooks call."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from weak_disentangle.api.run import Run as Run
from weak_disentangle.engine import runtime
from weak_disentangle.engine.hosts import Cluster
from weak_disentangle.errors import UserError
from weak_disentangle.runs.folder import RunFolder
from weak_disentangle.settings.loading import config_name, load_config, override
from weak_disentangle.supervision.sampler import Batch
from weak_disentangle.training import running, study
from weak_disentangle.training.batches import iterate
from weak_disentangle.training.identity import locate
from weak_disentangle.training.job import Job
from weak_disentangle.uses.model import Model as Model

Path = str | os.PathLike[str]


def train(
    config: str | ConfigDict = "rank:factor=3",
    overrides: Mapping[str, Any] | None = None,
    *,
    workdir: Path | None = None,
    quiet: bool = False,
) -> Run:
    """Trains, scores and shows what `config` describes, resuming whatever `workdir` holds.

    Args:
      config: as `--config` takes it, or a ConfigDict.
      overrides: fields to replace, such as {"steps": 2000, "model.width": 2}.
      workdir: the run folder. By default one under runs/, named after the config.
      quiet: show no progress.

    Returns:
      The finished run.
    """
    return run_training(_config(config, overrides), _name(config), workdir, quiet=quiet)


def train_study(
    config: str | ConfigDict,
    data: Sequence[Path],
    overrides: Mapping[str, Any] | None = None,
    *,
    workdir: Path | None = None,
    quiet: bool = False,
) -> list[Run]:
    """Trains one config on several data sets, each in a run folder below `workdir`.

    Args:
      config, overrides, quiet: as `train` takes them.
      data: the data sets, each as `config.data` takes it.
      workdir: the study's folder, which `compare` reads. By default one under runs/.

    Returns:
      A run for each data set.
    """
    sources = [str(data)] if isinstance(data, str) else list(map(str, data))
    planned = study.plan(_config(config, overrides), sources, _name(config), workdir)
    return [run_training(one, _name(config), folder, quiet=quiet) for one, folder in planned]


def load(
    workdir: Path,
    *,
    data: Path | None = None,
    labels: Path | None = None,
    moved: Mapping[str, Path] | None = None,
) -> Run:
    """Opens a run, which may still be training.

    Args:
      workdir: the run folder.
      data, labels: where those are, if they have moved.
      moved: the same of other files, by config field: {"joint.prior": path}.

    Returns:
      The run. Its data and its weights are read on first use.
    """
    runtime.configure()
    places = {"data": data, "labels": labels, **(moved or {})}
    return Run(RunFolder(workdir), {name: str(path) for name, path in places.items() if path})


def batches(
    config: str | ConfigDict, overrides: Mapping[str, Any] | None = None
) -> Iterator[Batch]:
    """The batches that `train` would draw, for a training loop of your own.

    Args:
      config, overrides: as `train` takes them, for one member.

    Returns:
      An endless iterator of {kind: Draw}, with NumPy arrays.
    """
    job = Job.prepare(_config(config, overrides))
    if len(job.members) > 1:
        raise UserError(f"This config has {len(job.members)} members. Batches are those of one.")
    return iterate(job)


def run_training(
    config: ConfigDict,
    name: str,
    workdir: Path | None,
    *,
    quiet: bool = False,
    cluster: Cluster | None = None,
    owns_process: bool = False,
) -> Run:
    """`train`, with what only a command may ask for."""
    job, folder = locate(config, name, workdir)
    running.run(job, folder, name, cluster, quiet, owns_process)
    return Run(folder, loaded=(job.dataset, job.inputs))


def _name(config: str | ConfigDict) -> str:
    return config_name(config) if isinstance(config, str) else "run"


def _config(config: str | ConfigDict, overrides: Mapping[str, Any] | None) -> ConfigDict:
    if isinstance(config, str):
        return load_config(config, overrides)
    return override(config, overrides or {})
