"""A comparison of groups in plain words."""

from collections.abc import Sequence

from weak_disentangle.io.text import counted
from weak_disentangle.probe.contrast.record import Bounded, Contrast, Contrasts

SORTED = (
    "These rows look like a sorted order, with each image set against the next. Such pairs are no "
    "random sample, and draw the figure to 50%. Write `chosen` in a column `asked` for them, and "
    "judge random pairs with --between."
)


def share(found: Bounded) -> str:
    return f"{found['value']:.1%} ({found['low']:.1%} to {found['high']:.1%})"


def headline(one: Contrast, factor: str) -> str:
    a, b = one["a"], one["b"]
    if one["low"] > 0.5 or one["high"] < 0.5:
        claim = f"{a} is {'higher' if one['low'] > 0.5 else 'lower'} in {factor} than {b}"
    else:
        claim = f"{a} and {b} are not shown to differ in {factor}"
    p = "p < 0.001" if one["p"] < 0.001 else f"p = {one['p']:.3f}"
    return f"{claim}: {a} is judged to have more in {share(one)} of pairs; {p}."


def details(one: Contrast) -> list[str]:
    count, advice = one["judgements"], one["narrowing"]
    alone = f"The {counted(count, 'judgement')} alone give {share(one['alone'])}."
    if one["worth"] > count:
        alone += f" With the codes they are worth {one['worth']:,}."
    elif all(one[key] == one["alone"][key] for key in ("value", "low", "high")):
        alone += " The codes would not narrow that, so they were not used."
    if advice["by"] == "judgements":
        narrower = (
            f"More judgements would narrow the interval: about {advice['judgements']:,} in all "
            "would take a quarter off its width."
        )
    else:
        (a, b), (now_a, now_b) = advice["specimens"], one["specimens"]
        narrower = (
            f"More specimens would narrow the interval: about {a:,} and {b:,} in the place of "
            f"{now_a:,} and {now_b:,}, with {advice['judgements']:,} judgements, would take a "
            "quarter off its width."
        )
        if advice["most_by_judging"] < 0.4:
            narrower += f" More judgements alone could take off {advice['most_by_judging']:.0%}."
    return [alone, narrower]


def estimand(found: Contrasts, sampled_strata: bool, lookalikes: bool) -> list[str]:
    within, specimen = found["within"], found["specimen"]
    paired = f" with the same {within}" if within else ""
    sentences = [
        f"Each figure is the probability that an image of a random specimen of one {found['by']} "
        f"is judged to have more {found['factor']} than one of the other{paired}. A tie counts "
        "half, so 50% is no difference.",
        "It is about new specimens of these groups, as these judges see them.",
    ]
    if specimen:
        sentences.append(f"Each {specimen} counts equally, however often it was photographed.")
    else:
        allowed = ", though the interval allows for look-alikes" if lookalikes else ""
        sentences.append(
            f"Each image counts as a specimen{allowed}. If several show one specimen, the "
            "interval may be too narrow: train with --config.specimen=COLUMN."
        )
    if within and not sampled_strata:
        sentences.append(f"It holds for these few values of {within}, and not for new ones.")
    level = f"{found['level']:.0%}"
    if found["comparisons"] > 1:
        return [
            *sentences,
            f"The intervals and p allow for {found['comparisons']} comparisons: with a "
            f"probability of {level} all of them hold.",
        ]
    return [*sentences, f"The interval is at {level}."]


def sources(unmarked: int, unused: int, ungrouped: int, column: str) -> list[str]:
    sentences = {
        f"The file does not say how {counted(unmarked, 'pair')} came to be asked. They are taken "
        "as drawn at random: if you picked them, the interval does not hold.": unmarked,
        f"{counted(unused, 'more judgement')} of these groups only trained the codes, not being "
        "drawn at random from the pairs that are compared.": unused,
        f"Left out for having no {column}: {counted(ungrouped, 'image')}.": ungrouped,
    }
    return [sentence for sentence, count in sentences.items() if count]


def coincides(column: str, groups: Sequence[str], telling: float, factor: str, pair: bool) -> str:
    advice = f" To hold it fixed, pass --within={column}." if pair and telling < 0.995 else ""
    return (
        f"Column {column!r} coincides with the groups: it tells {groups[0]} from {groups[1]} in "
        f"{telling:.0%} of pairs. If it sways how judges see {factor}, that is part of the "
        f"figure, and nothing here can correct it.{advice}"
    )


def ignored(column: str) -> str:
    return (
        f"The run ignored {column!r}, so its codes hide the difference that is under study. The "
        "figure rests on the judgements and still holds, but the groups' codes will not show it. "
        "Train without ignoring a column that you compare."
    )


def no_partners(groups: Sequence[str], within: str | None) -> str:
    return f"No value of {within} has images of both {groups[0]} and {groups[1]}."


def few_specimens(group: str, count: int, needed: int, within: str | None) -> str:
    partnered = f" with a partner of the same {within}" if within else ""
    return (
        f"{group} has {counted(count, 'specimen')}{partnered}, and a claim about a group needs "
        f"{needed} or more, however many photographs and judgements there are."
    )


def few_judgements(count: int, needed: int, unused: int, within: str | None) -> str:
    paired = f" and share their {within}" if within else ""
    why = f"Too few judgements of random pairs cross the groups{paired}: {count} of the {needed}"
    why += " that are needed. The codes alone would give no interval that holds."
    if unused:
        paired = "" if within else " If they were paired by a column, give it as --within."
        why += f" Another {unused:,} were not drawn at random from these pairs.{paired}"
    return why


def few_judged(group: str, count: int) -> str:
    return (
        f"The judged pairs show only {counted(count, 'specimen')} of {group}: they are not random."
    )
