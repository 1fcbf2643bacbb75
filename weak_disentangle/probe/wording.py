"""The verdict in plain words."""

from collections import Counter
from collections.abc import Iterator, Sequence

from weak_disentangle.io.text import counted, some
from weak_disentangle.judgements.judgements import DIFFERENT, GREATER, LABEL, LESS, SAME, Judgements
from weak_disentangle.judgements.table import ImageTable
from weak_disentangle.probe.questions.category import lacks_different
from weak_disentangle.probe.record import USEFUL, EndsCheck, FactorVerdict
from weak_disentangle.scores.score import Score

MOSTLY_CHOSEN = (
    "Most of these pairs were chosen for being hard, so the accuracy on others is higher."
)
NUMBERS_AS_NAMES = (
    "Its numbers were taken as names, since images with close numbers look no more alike than "
    "others. If they have an order, pass --config.probe.numbers=ordered."
)
IMPLIED = (
    "Its pairs are all neighbours in a sorted order, so the accuracy is on random pairs that the "
    "order implies."
)


def summary(factors: Sequence[FactorVerdict], table: ImageTable) -> str:
    counts = Counter(one["status"] for one in factors)
    rest = [f"{counts[s]} {s}" for s in ("partly learned", "not learned", "untested") if counts[s]]
    first = f"{counts['learned']} of {counted(len(factors), 'factor')} learned"
    found = [f"{', '.join([first, *rest])}."]
    if counts["untested"] < len(factors):
        unseen = "new specimens, which" if table.specimen else "images that"
        found.append(f"Every accuracy is on {unseen} the fit never saw.")
    if warned := [one["name"] for one in factors if one.get("warnings")]:
        found.append(f"See the warning on {some(warned)}.")
    return " ".join(found)


def headline(factor: FactorVerdict, rows: Judgements) -> str:
    start = f"{factor['name']}: {factor['status']}."
    unseen = "new specimens" if "specimens" in factor else "unseen images"
    if factor["status"] == "untested":
        if not len(rows):
            return f"{start} Its code comes from its two ends alone, with no judgement."
        return f"{start} Too few judgements could be tested on {unseen}."
    share, images = interval(factor["accuracy"]), unseen
    if "specimens" in factor:
        images = f"images of {unseen}"
    elif (check := factor.get("lookalikes")) and check["apart"] == factor["accuracy"]:
        images = "images with no look-alike in the fit"
    if factor["kind"] == "ordered":
        source = "the judges did" if factor["judgements"] else "the labels do"
        found = f"It orders {share} of pairs of {images} as {source}"
    else:
        others = "two random ones" if lacks_different(rows) else "two that do not"
        found = f"Two {images} that share it lie closer than {others} {share} of the time"
    if inseparable := [x["column"] for x in factor.get("columns", ()) if x["inseparable"]]:
        return f"{start} {found}, but no better than {some(inseparable)} explains."
    if factor["status"] == "not learned":
        return f"{start} {found}, which is too close to chance (50%) to rely on."
    return f"{start} {found}; chance is 50%."


def findings(factor: FactorVerdict, rows: Judgements, table: ImageTable) -> Iterator[str]:
    """What was measured, with any sentences that the factor has so far."""
    amounts = {"judgement": factor["judgements"], "label": factor["labels"]}
    if given := " and ".join(counted(count, noun) for noun, count in amounts.items() if count):
        of = f" of {counted(factor['specimens'], 'specimen')}" if "specimens" in factor else ""
        yield f"It rests on {given} about {counted(factor['images'], 'image')}{of}."
    if (within := factor.get("within_specimens")) and within["value"] is not None:
        yield f"On pairs within one new specimen it reaches {interval(within)}."
    yield from factor["sentences"]
    if (ends := factor.get("ends")) and ends["effect"] != "untested":
        yield _ends(ends)
    agreement, ceiling = (
        factor["reliability"]["sentences"],
        factor["reliability"]["ceiling"]["value"],
    )
    # The last names a ceiling. A few repeated pairs can put it below the accuracy itself.
    yield from agreement[:-1] if (ceiling or 1) < (factor["accuracy"]["value"] or 0) else agreement
    yield from factor["split_half"]["sentences"] if "split_half" in factor else ()
    if table.ignore:
        yield f"The code was fitted to ignore {some(table.ignore)}."
    if factor["status"] in USEFUL and factor["kind"] == "category" and lacks_different(rows):
        yield (
            "Two random images may share it too, so 100% is out of reach: two equally common "
            "kinds allow 75%, and ten 95%. Rows that say different would give a sharper figure."
        )
    judges = [x for x in factor["judges"] if x["accuracy"] is not None and not x.get("reversed")]
    careless = [judge["name"] for judge in judges if (judge["accuracy"] or 0) < 0.55]
    if careless and factor["status"] == "learned":
        yield f"The answers of {some(careless)} fit the codes no better than guesses."


def at_random(count: int) -> str:
    return f"The accuracy is on the {counted(count, 'pair')} asked at random. All pairs train."


def pair(names: Sequence[str], correlation: float, told_apart: bool, alike: bool) -> str:
    """Nothing, for two factors that were told apart and have little to do with each other."""
    both, way = " and ".join(names), ", in opposite directions" if correlation < 0 else ""
    if told_apart:
        together = f"{both} go together (correlation {correlation:.2f}), and were told apart."
        return together if abs(correlation) >= 0.5 else ""
    if alike:
        return (
            f"{both} were not told apart: they measure nearly the same thing{way} (correlation "
            f"{correlation:.2f}), and neither's judgements clearly prefer its own code."
        )
    return (
        f"{both} were not told apart yet: neither's judgements clearly prefer its own code "
        f"(correlation {correlation:.2f})."
    )


def lookalikes(images: int, sets: int, first: Sequence[str], common: bool) -> str:
    """Where similar images are `common`, no search can be trusted to find every specimen."""
    return (
        f"{images:,} images are near copies or look-alikes of others, in {counted(sets, 'set')} "
        f"such as {' and '.join(first[:2])}."
    ) + common * (
        " If a specimen was photographed several times, name the specimens with "
        "--config.specimen: until then, an accuracy may be on new pictures of the same ones."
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


def pixels(score: Score, lead: float, error: float) -> str:
    start = f"Pixels alone reach {interval(score)}"
    if abs(lead) <= 2 * error:
        return f"{start}: no clear difference."
    return f"{start}: clearly {'less' if lead > 0 else 'more'}."


def _ends(check: EndsCheck) -> str:
    start = f"Its two ends alone, with no judgement, reach {interval(check['alone'])}"
    if check["effect"] == "backwards":
        return f"{start}: they point backwards. The judgements overrule them; swap low and high."
    if check["without"]["value"] is not None:
        start += f", and the judgements alone {check['without']['value']:.0%}"
    return f"{start}: the ends {'helped' if check['effect'] == 'helped' else 'did nothing'}."


def interval(score: Score) -> str:
    value, low, high = (100 * (score[key] or 0) for key in ("value", "low", "high"))
    return f"{value:.0f}% ({low:.0f} to {high:.0f}%)"
