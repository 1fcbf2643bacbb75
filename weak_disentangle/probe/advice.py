"""A factor's warnings, and its one next step. Every page and command shows this rule's answer."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from weak_disentangle.io.text import some
from weak_disentangle.judgements.judgements import SAME, Judgements
from weak_disentangle.judgements.table import ImageTable
from weak_disentangle.probe import wording
from weak_disentangle.probe.record import USEFUL, Action, FactorPair, FactorVerdict, NextStep
from weak_disentangle.probe.separation import CONFOUNDED
from weak_disentangle.probe.validation import FEWEST_GROUPS

FEW_IMAGES = 60
TO_TEST = 100  # Judgements of random pairs, with which a code of 75% usually passes.
_NAME_SPECIMENS = (
    "Name the specimens: give a CSV with the columns image and specimen as --config.table, with "
    "--config.specimen=specimen (--table and --specimen for judge). If each has a folder of its "
    "own, --config.specimen=folder needs no table."
)


class Fault(NamedTuple):
    warning: str
    remedy: str


def put_in_words(
    factor: FactorVerdict,
    rows: Judgements,
    table: ImageTable,
    pairs: Sequence[FactorPair] = (),
    notes: Sequence[str] = (),
) -> None:
    """Fills in the headline, the warnings, the next step and all the sentences."""
    faults = list(_faults(factor, table))
    twins = [x for x in pairs if factor["name"] in x["factors"] and not x["told_apart"]]
    action: Action
    action, sentence = ("mend", faults[0].remedy) if faults else _step(factor, rows, twins)
    # Only the first fault's remedy is the next step. Each other warning carries its own.
    factor["warnings"] = [x.warning if x is faults[0] else " ".join(x) for x in faults]
    factor["next_step"] = NextStep(
        action=action, sentence=f"Next: {sentence[0].lower()}{sentence[1:]}"
    )
    factor["headline"] = wording.headline(factor, rows)
    findings = [*wording.findings(factor, rows, table), *notes]
    factor["sentences"] = [*findings, *factor["warnings"], factor["next_step"]["sentence"]]


def _faults(factor: FactorVerdict, table: ImageTable) -> Iterator[Fault]:
    """What more judgements of the same kind would not mend, the gravest first."""
    if backwards := [judge["name"] for judge in factor["judges"] if judge.get("reversed")]:
        has = "has" if len(backwards) == 1 else "have"
        yield Fault(
            f"{some(backwards)} {has} the scale backwards: those answers are reversed against "
            "the other judges'.",
            f"Turn the rows of {some(backwards)} for {factor['name']}, by swapping their cells a "
            "and b in the file, or delete those rows.",
        )
    if (similar := factor.get("lookalikes")) and similar["drops"]:
        apart = "too few are left to test on"
        if similar["apart"]["value"] is not None:
            apart = wording.interval(similar["apart"])
        yield Fault(
            f"The accuracy rests on look-alikes: it is {wording.interval(similar['together'])} "
            f"when a fit has seen near copies or similar images, and {apart} when those are kept "
            "apart. The code may know each specimen, and not the factor.",
            _NAME_SPECIMENS,
        )
    columns = factor.get("columns", [])
    if inseparable := [check["column"] for check in columns if check["inseparable"]]:
        yield Fault(
            f"It cannot be separated from {some(inseparable)}, which is ignored: among images "
            "that are alike in that, the code does no better than chance.",
            f"Add images that are alike in {some(inseparable)} and differ in {factor['name']}. "
            "If that column is what you study, compare it with contrast, and do not ignore it.",
        )
    elif factor.get("confounding", 0) > CONFOUNDED and factor["status"] != "untested":
        yield Fault(
            f"It can hardly be separated from {some(table.ignore)}: "
            f"{factor['confounding']:.0%} of the judged factor goes with what is ignored, so "
            "codes of images that differ in that are poorly comparable.",
            f"Add images in which {factor['name']} and {some(table.ignore)} do not go together.",
        )
    for check in (x for x in columns if x["follows"] and factor["status"] in USEFUL):
        yield Fault(
            f"The code follows the column {check['column']} more than the judgements do: a "
            f"correlation of {check['code']:.2f}, where they account for {check['expected']:.2f}.",
            f"Add {check['column']} to --config.ignore (--ignore for judge), unless it is what "
            "you study: then compare it with contrast.",
        )


def _step(
    factor: FactorVerdict, rows: Judgements, twins: Sequence[FactorPair]
) -> tuple[Action, str]:
    status, specimens = factor["status"], factor.get("specimens")
    if specimens is not None and len(rows) and specimens < FEWEST_GROUPS:
        return (
            "judge",
            f"Judge more specimens: a test needs {FEWEST_GROUPS}, and 30 or more make a good one.",
        )
    if status == "untested":
        if factor["kind"] == "category" and SAME not in rows.answers and not factor["labels"]:
            return (
                "judge",
                "Add pairs that share it (the relation same): without them it has no test.",
            )
        return (
            "judge",
            f"Judge pairs of many different images: about {TO_TEST} random ones would test it.",
        )
    if twins:
        others = some(name for x in twins for name in x["factors"] if name != factor["name"])
        return "judge", (
            f"Judge pairs that have it without {others}, which the judging page and next-pairs "
            "ask. If they are one factor, give them one name."
        )
    units, count = ("images", factor["images"]) if specimens is None else ("specimens", specimens)
    if status != "learned" and count < FEW_IMAGES and len(rows) > 2 * count:
        return "judge", f"Judge other {units}, not these again: the same few are judged often."
    if factor["more"] == "likely":
        quarter, _, whole = factor["curve"][-3:]
        if whole["value"] < quarter["value"] + 0.02:
            return (
                "judge",
                "Judge more pairs, which is likely to help a little: the codes have not settled.",
            )
        return "judge", (
            f"Judge more pairs, which is likely to help: the accuracy rose from "
            f"{quarter['value']:.0%} with {quarter['judgements']:,} to {whole['value']:.0%} with "
            f"{whole['judgements']:,}."
        )
    if status == "learned":
        levelled = " The accuracy has levelled off, so more judgements would add little."
        return "use", "Use the code." + levelled * (factor["more"] == "unlikely")
    if factor["more"] == "unlikely":
        return "rethink", (
            "Check that the factor can be seen in the images, and that the judges mean the same "
            "by it. More judgements are unlikely to help."
        )
    return "judge", "Judge more pairs: either it needs them, or it cannot be seen in these images."
