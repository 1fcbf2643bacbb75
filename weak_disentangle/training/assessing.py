"""A member at a checkpoint: its scores, whether it is the best so far, and whether to go on.

An encoder can memorise a finite list of pairs, and then gets worse on other images. With
`keep=best`, one half of the held-out images chooses the checkpoint and the other is reported, since
the highest of many noisy scores overstates the model that got it.
"""

from pathlib import Path
from typing import NamedTuple

from weak_disentangle.engine.loop import Trainee
from weak_disentangle.engine.members import Member
from weak_disentangle.runs import scoring
from weak_disentangle.runs.results import Result
from weak_disentangle.scores.protocol import RANKING, Protocol
from weak_disentangle.scores.score import Score
from weak_disentangle.scores.selection import merit
from weak_disentangle.scores.truth import Part
from weak_disentangle.training import concluding
from weak_disentangle.training.job import Job
from weak_disentangle.uses.model import Model

MERIT = "held_out/score"  # The name of its curve.
# These decide when to stop, so they draw other pairs than the scores that are reported.
_GLANCE = Protocol(metrics=(), samples=1_000, seed=1)
_WATCH = Protocol(metrics=(RANKING,), samples=1_000, seed=1)
_FIRST_CHECKPOINT = 100
_LEAST_FALL = 0.02


class Peak(NamedTuple):
    step: int
    value: float


def is_watched(job: Job, member: Member) -> bool:
    finite = bool(job.dataset.factor_names) and not job.dataset.is_oracle
    return member.fields["keep"] == "best" or (finite and job.dataset.held_out is not None)


def next_checkpoint(step: int, every: int, watched: bool) -> int:
    """Watched members also stop at 100, 200, 400...: a few pairs are memorised that soon."""
    early = _FIRST_CHECKPOINT << (step // _FIRST_CHECKPOINT).bit_length()
    return early if watched and 1.5 * early < every else (step // every + 1) * every


def assess(job: Job, folder: Path, trainee: Trainee) -> Result:
    """The content of result.json. It also extends the curves, and may stop the trainee."""
    member, step, dataset, curves = trainee.member, trainee.step, job.dataset, trainee.curves
    keeps_best, watched = member.fields["keep"] == "best", is_watched(job, member)
    finished = step >= member.steps
    model = Model(member, job.data_record, folder, "running", (step, trainee.state))
    glance = _WATCH if watched else _GLANCE
    part: Part = "choosing" if keeps_best else "all"
    scores = scoring.score(model, dataset, job.inputs, glance, part=part)
    values, peak = scoring.curve_values(scores, dataset.factor_names), _peak(trainee)
    if premise := scoring.premise(model, dataset, glance.seed):
        scores["premise"] = premise
        values |= scoring.premise_values(premise, model.code_names)
    now = merit(scores)["score"] if watched else None  # type: ignore[arg-type]
    if now:
        values |= scoring.curve_values(scores, dataset.factor_names, [RANKING]) | {
            MERIT: now["value"]
        }

    curves.add(step, values)

    course: Result = {"trend": scoring.trend_of(member, dataset, curves.points)}
    done = bool(member.fields["plateau"]) and course["trend"] == "settled"
    if keeps_best and step:
        if peak is None or (now and now["value"] is not None and now["value"] > peak.value):
            model.checkpoints.save(step, trainee.state)
        model.release()  # From here on it is the best.
        course |= {"step": model.step, "reached": step}
        done |= 0 < member.fields["patience"] <= step - model.step
    elif now and peak and _has_fallen(now, peak):
        course["fell"] = {"best_step": peak.step, "best": peak.value, "last": now["value"]}
    if done and not finished:
        trainee.stopped = finished = True
        course |= {"reached": step, "complete": True}
    curves.save()

    if finished or (keeps_best and step):
        protocol, part = Protocol() if finished else glance, "reporting" if keeps_best else "all"
        scores = scoring.score(model, dataset, job.inputs, protocol, finished, part=part)
    if finished:
        scores |= concluding.conclude(model, dataset, job.inputs, scores, folder)
    checks = scoring.check_guarantees(member, dataset, scores, curves.points, scoring.THRESHOLD)
    status = "finished" if finished else "running"
    return {"status": status, "step": step, **course, **scores, "guarantees": checks}


def _peak(trainee: Trainee) -> Peak | None:
    """The best of the earlier checkpoints."""
    earlier = [
        Peak(point["step"], point["values"][MERIT])
        for point in trainee.curves.points
        if MERIT in point["values"] and 0 < point["step"] < trainee.step
    ]
    return max(earlier, key=lambda peak: peak.value, default=None)


def _has_fallen(now: Score, peak: Peak) -> bool:
    """By more than about one standard error, which is a quarter of the interval."""
    if now["value"] is None or now["low"] is None or now["high"] is None:
        return False
    return peak.value - now["value"] > max(_LEAST_FALL, (now["high"] - now["low"]) / 4)
