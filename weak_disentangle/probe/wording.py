"""The verdict in plain words."""

import math
from collections import Counter
from collections.abc import Sequence

from weak_disentangle.io.text import counted, some
from weak_disentangle.judgements.judgements import DIFFERENT, GREATER, LABEL, LESS, SAME, Judgements
from weak_disentangle.probe.questions.category import lacks_different
from weak_disentangle.probe.record import FactorVerdict
from weak_disentangle.scores.score import Score

MOSTLY_CHOSEN = (
    "Most of these pairs were chosen for being hard, so the accuracy on others is higher."
)
NUMBERS_AS_NAMES = (
    "Its numbers were taken as names, since images with close numbers look no more alike than "
    "others. If they have an order, pass --config.probe.numbers=ordered."
)
FEW_IMAGES = 60


def summary(factors: Sequence[FactorVerdict]) -> str:
    counts = Counter(one["status"] for one in factors)
    rest = [f"{counts[s]} {s}" for s in ("partly learned", "not learned", "untested") if counts[s]]
    first = f"{counts['learned']} of {counted(len(factors), 'factor')} learned"
    return f"{', '.join([first, *rest])}. Every accuracy is on images that the fit never saw."


def headline(factor: FactorVerdict, rows: Judgements) -> str:
    start = f"{factor['name']}: {factor['status']}."
    if factor["status"] == "untested":
        return f"{start} Too few judgements could be tested on unseen images."
    share = _interval(factor["accuracy"])
    if factor["kind"] == "ordered":
        source = "the judges did" if factor["judgements"] else "the labels do"
        found = f"It orders {share} of pairs of unseen images as {source}"
    else:
        others = "two random ones" if lacks_different(rows) else "two that do not"
        found = f"Two unseen images that share it lie closer than {others} {share} of the time"
    if factor["status"] == "not learned":
        return f"{start} {found}, which is too close to chance (50%) to rely on."
    return f"{start} {found}; chance is 50%."


def sentences(
    factor: FactorVerdict, rows: Judgements, over_pixels: tuple[float, float] | None
) -> list[str]:
    """`over_pixels` is the lead over the pixel baseline, and its standard error."""
    amounts = {"judgement": factor["judgements"], "label": factor["labels"]}
    given = " and ".join(counted(count, noun) for noun, count in amounts.items() if count)
    found = [f"It rests on {given or 'no judgements'} about {counted(factor['images'], 'image')}."]
    if over_pixels:
        found.append(_pixels(factor["pixels"], *over_pixels))
    if factor["agreement"]["value"] is not None:
        found.append(_agreement(factor["agreement"], factor["kind"] == "ordered"))
    useful = factor["status"] in ("learned", "partly learned")
    if useful and factor["kind"] == "category" and lacks_different(rows):
        found.append(
            "Two random images may share it too, so 100% is out of reach: two equally common "
            "kinds allow 75%, and ten 95%. Rows called `different` would give a sharper figure."
        )
    careless = [j["name"] for j in factor["judges"] if (j["accuracy"] or 1) < 0.55]
    if careless and factor["status"] == "learned":
        found.append(f"The answers of {some(careless)} fit the codes no better than guesses.")
    return [*found, _advice(factor, rows)]


def at_random(count: int) -> str:
    return f"The accuracy is on the {counted(count, 'pair')} asked at random. All pairs train."


def duplicate(first: str, second: str, correlation: float) -> str:
    way = ", in opposite directions" if correlation < 0 else ""
    return (
        f"{first} and {second} measure nearly the same thing{way} (correlation {correlation:.2f}). "
        "If they should differ, judge images that have one without the other."
    )


def said(rows: Judgements, i: int, names: Sequence[str]) -> str:
    """What row i says, of images with these `names`."""
    (factor,), (a, b) = rows.factor_names, (names[image] for image in rows.images[i])
    if rows.relations[i] == LABEL:
        value = rows.levels[0][rows.classes[i]] if rows.levels else rows.classes[i]
        return f"{a} is labelled {value if isinstance(value, str) else f'{value:g}'} for {factor}"
    return {
        GREATER: f"{a} is above {b} in {factor}",
        LESS: f"{a} is below {b} in {factor}",
        SAME: f"{a} and {b} are alike in {factor}",
        DIFFERENT: f"{a} and {b} differ in {factor}",
    }[rows.relations[i]]


def _pixels(score: Score, lead: float, error: float) -> str:
    start = f"Pixels alone reach {_interval(score)}"
    if abs(lead) <= 2 * error:
        return f"{start}: no clear difference."
    return f"{start}: clearly {'less' if lead > 0 else 'more'}."


def _agreement(score: Score, ordered: bool) -> str:
    found = f"Two answers about the same pair agree {_interval(score)} of the time"
    if not ordered:
        return f"{found}."
    # If a share p of the votes is with the majority, two of them agree with p² + (1 - p)².
    best = (1 + math.sqrt(max(2 * (score["value"] or 0) - 1, 0))) / 2
    return f"{found}, so no code can order much more than {best:.0%} as they do."


def _advice(factor: FactorVerdict, rows: Judgements) -> str:
    answers = set(rows.answers.tolist())
    if factor["status"] == "untested":
        if factor["kind"] == "category" and SAME not in answers and not factor["labels"]:
            return "Add pairs that share it (the relation `same`): without them it has no test."
        return "Add judgements about many different images: a hundred or so make a start."
    if factor["images"] < FEW_IMAGES and len(rows) > 2 * factor["images"]:
        return "The same few images are judged often. Judge other images, not these again."
    if factor["more"] == "likely":
        quarter, _, whole = factor["curve"][-3:]
        if whole["value"] < quarter["value"] + 0.02:
            return "More judgements are likely to help a little: the codes have not settled."
        return (
            f"More judgements are likely to help: the accuracy rose from {quarter['value']:.0%} "
            f"with {quarter['judgements']:,} to {whole['value']:.0%} with {whole['judgements']:,}."
        )
    if factor["status"] == "not learned":
        if factor["more"] == "unlikely":
            return (
                "More judgements are unlikely to help. Check that the factor can be seen in the "
                "images, and that the judges mean the same by it."
            )
        return "Either it needs more judgements, or it cannot be seen in these images."
    if factor["more"] == "unlikely":
        return "More judgements are unlikely to help much: the accuracy has levelled off."
    return "It is not clear yet whether more judgements would help."


def _interval(score: Score) -> str:
    value, low, high = (100 * (score[key] or 0) for key in ("value", "low", "high"))
    return f"{value:.0f}% ({low:.0f} to {high:.0f}%)"
