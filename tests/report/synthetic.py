"""Run folders with real members and made-up results, which cost no training."""

import json

import jax
import numpy as np

from weak_disentangle import files
from weak_disentangle.engine.program import initial_state
from weak_disentangle.runs import scoring
from weak_disentangle.runs.checkpoints import Checkpoints
from weak_disentangle.runs.folder import RunFolder
from weak_disentangle.scores.score import score
from weak_disentangle.settings.loading import load_config
from weak_disentangle.training import identity
from weak_disentangle.training.job import Job

METRICS = ("mig", "modularity", "ranking_accuracy")


def write_run(path, config, overrides=None, *, metrics=METRICS, states=None, points=4):
    """Guaranteed scores lie in [0.96, 1], and the others below 0.9. Returns the members.

    `states` maps a member's position to "diverged", "running" or "waiting". `points` is how many
    times the losses were logged.
    """
    job, folder = Job.prepare(load_config(config, overrides)), RunFolder(path)
    folder.write(identity.record_of(folder, job, config.partition(":")[0], "no device"))
    rng, steps = np.random.default_rng(0), job.config["steps"]
    for n, member in enumerate(job.members):
        state = (states or {}).get(n, "finished")
        if state == "waiting":
            continue
        step = steps if state == "finished" else steps // 2
        result = {"status": state, "step": step}
        scores = _scores(member, job.dataset.factor_names, metrics, rng)
        curves = _curves(scores, job.dataset.factor_names, step, points, rng)
        if state != "diverged":
            checks = scoring.check_guarantees(member, job.dataset, scores, curves, 0.95)
            result |= scores | {"guarantees": checks}
        files.write_json(folder.member(member.id) / "result.json", result)
        files.write_json(folder.member(member.id) / "curves.json", {"format": 1, "points": curves})
    return job.members


def write_weights(path, member, step):
    """A checkpoint of untrained networks, amplified so that they draw noise and not flat grey."""
    state = jax.device_get(initial_state(member.shape, member.values))
    state = jax.tree.map(lambda x: 4 * x if x.ndim > 1 else x, state)
    Checkpoints(RunFolder(path).member(member.id)).save(step, state)


def write_data(path, names, size=2):
    """A grid of noise with these factor names."""
    images = np.random.default_rng(0).integers(256, size=(*[size] * len(names), 8, 8, 3))
    np.savez(path, images=images.astype(np.uint8), factor_names=np.array(names))
    return str(path)


def edit(path, change):
    """Applies `change` to the content of a JSON file."""
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def _scores(member, names, metrics, rng):
    def around(value):
        return score(value, value - 0.004, min(1, value + 0.004), chance=0, ceiling=1)

    promised = scoring.guaranteed(member, names, False) or {}
    free = {"consistency": (0, 0.4), "restrictiveness": (0.6, 0.9)}
    scores = {
        kind: [
            around(rng.uniform(*((0.96, 1) if i in promised.get(kind, ()) else span)))
            for i in range(len(names))
        ]
        for kind, span in free.items()
    }
    level = np.mean([one["value"] for one in scores["consistency"]])
    return scores | {"metrics": {name: around(level * rng.uniform(0.7, 1)) for name in metrics}}


def _curves(scores, names, last, points, rng):
    final, curves = scoring.curve_values(scores, names), []
    for n in range(points + 1):
        values = {}
        if n:
            losses = rng.normal([0.7, 1.2, 2 + 6 * 0.02 ** (n / points)], 0.05).round(6).tolist()
            kinds = ("loss/discriminator", "loss/generator", "loss/encoder")
            values |= zip(kinds, losses, strict=True)
        if n % max(1, points // 20) == 0:
            values |= {k: round(x * (1 - 0.001 ** (n / points)), 6) for k, x in final.items()}
        curves.append({"step": last * n // points, "time": 0.0, "values": values})
    return curves
