"""The method `probe`: fits every factor on the host, and encodes in JAX.

Its state holds the basis, and a linear map from that to the codes:

    mean (D,), axes_00 ... (a block's width, its components)
    weights (R, codes), offset (codes,)
    root_00 ... (R, R or fewer), one for each factor: z root root' z' is a code's posterior variance
    floor (codes,): the variance that adds to it, which is a category's scatter
"""

import dataclasses
import functools
import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import joblib
import numpy as np
from threadpoolctl import threadpool_limits

from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.errors import UserError
from weak_disentangle.methods.base import Config, Learner, Method, Solution, Task
from weak_disentangle.probe import verdict, wording
from weak_disentangle.probe.basis import Basis, Design
from weak_disentangle.probe.categories import labels_are_names
from weak_disentangle.probe.evidence import GREATER, LESS, Evidence
from weak_disentangle.probe.fitting import fit
from weak_disentangle.probe.gathering import Gathered, gather
from weak_disentangle.probe.record import FactorVerdict
from weak_disentangle.scores import ranking
from weak_disentangle.scores.score import undefined
from weak_disentangle.theory.supervision import Supervision, parse_sets

Arrays = dict[str, jax.Array]
MOST_PIXELS = 64 * 64 * 3
MOST_THREADS = 4  # Each holds a copy of its factor's rows.


def build(task: Task, config: Config) -> Learner:
    def project(state: Arrays, inputs: jax.Array) -> jax.Array:
        basis = Basis(state["mean"], {k: state[k] for k in sorted(state) if k.startswith("axes_")})
        return jnp.concatenate(basis.project(inputs.reshape(inputs.shape[0], -1)), axis=1)

    def encode(state: Arrays, inputs: jax.Array) -> jax.Array:
        return project(state, inputs) @ state["weights"] + state["offset"]

    def uncertainty(state: Arrays, inputs: jax.Array) -> jax.Array:
        z = project(state, inputs)
        variance = {k: jnp.square(z @ state[f"root_{k:02}"]).sum(axis=1) for k in set(task.owners)}
        return jnp.sqrt(jnp.stack([variance[k] for k in task.owners], axis=1) + state["floor"])

    return Learner(None, None, encode, uncertainty=uncertainty)


def check(task: Task, config: Config) -> None:
    if (task.kinds == ("none",) and task.oracle) or not task.factors:
        raise UserError(
            "The method probe learns from judgements or labels, and has none. "
            "Give a CSV of pairs or of labels as --config.data, with --config=photos."
        )
    if task.image_shape[0] > 1 and np.prod(task.image_shape) > MOST_PIXELS:
        raise UserError(
            "With no backbone the method probe reads at most 64x64 pixels. "
            "Lower --config.image_size, or use --config=photos."
        )
    if config.model.codes or config.model.codes_per_factor:
        raise UserError(
            "The method probe gives each factor as many codes as it needs. "
            "Leave out model.codes and model.codes_per_factor."
        )


class _Learned(NamedTuple):
    """One factor's part of the state, and its verdict."""

    weights: np.ndarray
    root: np.ndarray
    floor: np.ndarray
    verdict: FactorVerdict


def solve(task: Task, config: Config, dataset: Dataset) -> Solution:
    rows, gathered = _gather(config, dataset)
    # The matrices are small, so BLAS's own threads cost more than they save. Factors take them.
    with threadpool_limits(1, "blas"):
        basis, design = _reduce(dataset, rows)
        learn = joblib.delayed(functools.partial(_learn, config, dataset, design, rows))
        threads = joblib.Parallel(min(joblib.cpu_count(), MOST_THREADS), backend="threading")
        learned = threads(itertools.starmap(learn, gathered.items()))

    state = {"mean": basis.mean} | {f"axes_{i:02}": x for i, x in enumerate(basis.axes.values())}
    owners: list[int] = []
    for k, one in zip(gathered, learned, strict=True):
        state[f"root_{k:02}"] = one.root
        one.verdict["codes"] = [len(owners) + code for code in one.verdict["codes"]]
        owners += [k] * len(one.floor)
    state["weights"] = np.hstack([one.weights for one in learned])
    state["floor"] = np.concatenate([one.floor for one in learned], dtype=np.float32)
    codes = design.values @ state["weights"]
    state["offset"] = -codes.mean(axis=0)

    factors = [one.verdict for one in learned]
    ranked = {one["name"]: one["accuracy"] for one in factors if one["kind"] == "ordered"}
    unranked = undefined("nothing puts it in order")
    accuracies = [ranked.get(name, unranked) for name in dataset.factor_names]
    scores = {
        "verdict": verdict.conclude(factors, codes, rows),
        "ranking_accuracy": accuracies,
        "metrics": {"ranking_accuracy": ranking.overall(accuracies)},
    }
    return Solution(state, tuple(owners), scores)


def _learn(
    config: Config, dataset: Dataset, design: Design, rows: np.ndarray, k: int, evidence: Evidence
) -> _Learned:
    as_names = _numbers_are_names(config.probe.numbers, dataset.table.kinds[k], design, evidence)
    if as_names:
        evidence = dataclasses.replace(evidence, ordered=False)
    fitted, images = fit(design, evidence), verdict.image_names(dataset, rows)
    found = verdict.assess(dataset.factor_names[k], design, evidence, fitted, images)
    if as_names and config.probe.numbers == "auto":
        found["sentences"].append(wording.NUMBERS_AS_NAMES)
    # A factor's first code has a standard deviation of 1. Its others keep their proportion.
    unit = np.float32((design.values @ fitted.weights[:, 0]).std() or 1)
    return _Learned(fitted.weights / unit, fitted.root() / unit, fitted.scatter / unit**2, found)


def _gather(config: Config, dataset: Dataset) -> Gathered:
    given, names = config.supervision, dataset.factor_names
    texts = given.label, given.share, given.change, given.rank
    label, share, change, rank = (parse_sets(text, names) if text else () for text in texts)
    gathered = gather(
        dataset,
        Supervision(label, share, change, rank),
        dataset.split_rows(held_out=False),
        budget=given.budget,
        noise=given.noise,
        seed=config.seed,
    )
    if not gathered.evidence:
        raise UserError(f"{dataset.name} has no judgement or label that probe can learn from.")
    return gathered


def _reduce(dataset: Dataset, rows: np.ndarray) -> tuple[Basis, Design]:
    if dataset.features is None:
        values = dataset.images.read(rows).reshape(len(rows), -1)
        basis = Basis.fit(values, {"pixels": values.shape[1]})
        return basis, basis.design(values)
    values, blocks = dataset.features.values, dataset.features.blocks
    basis = Basis.fit(values, {name: part.stop - part.start for name, part in blocks.items()}, rows)
    return basis, basis.design(values, rows)


def _numbers_are_names(choice: str, kind: str, design: Design, evidence: Evidence) -> bool:
    ranked = np.isin(evidence.answers, (GREATER, LESS)).any()
    if kind != "ordered" or not evidence.ordered or ranked or choice == "ordered":
        return False
    return choice == "names" or labels_are_names(design, evidence)


METHOD = Method(
    build,
    options={"probe": {"numbers": "auto"}},
    check=check,
    limits={"probe.numbers": ("auto", "ordered", "names")},
    solve=solve,
)
