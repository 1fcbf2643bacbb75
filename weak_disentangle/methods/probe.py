"""The method `probe`: the library of that name fits it, and it encodes in JAX.

Its state holds the basis, and a linear map from that to the codes:

    mean (D,), axes_00 ... (a block's width, its components)
    weights (R, codes), offset (codes,)
    root_00 ... (R, R or fewer), one for each factor: z root root' z' is a code's posterior variance
    floor (codes,): the variance that adds to it, which is a category's scatter
"""

import jax
import jax.numpy as jnp
import numpy as np

from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.errors import UserError
from weak_disentangle.methods.base import Config, Learner, Method, Solution, Task
from weak_disentangle.probe.basis import Basis
from weak_disentangle.probe.gathering import Gathered, fit_dataset, gather
from weak_disentangle.probe.probe import Probe, ProbeOptions
from weak_disentangle.scores import ranking
from weak_disentangle.scores.score import undefined
from weak_disentangle.theory.supervision import Supervision, parse_sets

Arrays = dict[str, jax.Array]
MOST_PIXELS = 64 * 64 * 3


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


def fit_as_configured(config: Config, dataset: Dataset) -> tuple[Probe, Gathered]:
    gathered = _gather(config, dataset)
    options = ProbeOptions(
        config.probe.numbers, restrictive=config.probe.restrictive, seed=config.seed
    )
    return fit_dataset(dataset, gathered, options), gathered


def solve(task: Task, config: Config, dataset: Dataset) -> Solution:
    probe, gathered = fit_as_configured(config, dataset)
    numbers = list(map(dataset.factor_names.index, probe.factor_names))
    state = {"mean": probe.basis.mean, "weights": probe.weights, "offset": probe.offset}
    state |= {f"axes_{i:02}": axes for i, axes in enumerate(probe.basis.axes.values())}
    roots, floors = zip(*map(probe.uncertainty, range(len(numbers))), strict=True)
    state |= {f"root_{k:02}": root for k, root in zip(numbers, roots, strict=True)}
    state["floor"] = np.concatenate(floors, dtype=np.float32)

    verdict = probe.verdict()
    factors = verdict["factors"]
    for mistake in (mistake for one in factors for mistake in one["mistakes"]):
        mistake["rows"] = gathered.rows[mistake["rows"]].tolist()
    if shown := verdict.get("lookalikes"):
        shown["rows"] = [gathered.rows[rows].tolist() for rows in shown["rows"]]
    ranked = {one["name"]: one["accuracy"] for one in factors if one["kind"] == "ordered"}
    unranked = undefined("nothing puts it in order")
    accuracies = [ranked.get(name, unranked) for name in dataset.factor_names]
    scores = {
        "verdict": verdict,
        "ranking_accuracy": accuracies,
        "metrics": {"ranking_accuracy": ranking.overall(accuracies)},
    }
    return Solution(state, tuple(numbers[k] for k in probe.owners), scores)


def _gather(config: Config, dataset: Dataset) -> Gathered:
    given, names = config.supervision, dataset.factor_names
    texts = given.label, given.share, given.change, given.rank
    label, share, change, rank = (parse_sets(text, names) if text else () for text in texts)
    return gather(
        dataset,
        Supervision(label, share, change, rank),
        dataset.split_rows(held_out=False),
        budget=given.budget,
        noise=given.noise,
        seed=config.seed,
    )


METHOD = Method(
    build,
    options={"probe": {"numbers": "auto", "restrictive": True}},
    check=check,
    limits={"probe.numbers": ("auto", "ordered", "names")},
    solve=solve,
)
