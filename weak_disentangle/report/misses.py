"""Why a guarantee was missed, in words, for the terminal and the page."""

from collections.abc import Iterator, Sequence

from weak_disentangle.report.records import Check, MemberScores
from weak_disentangle.scores.premise import PremiseScores

_CAUSES = {
    "distribution": "The generator does not match the data yet: on generated pairs the encoder "
    "does better",
    "encoder": "The encoder does not invert the generator: it falls short on generated pairs too",
}
_OUTLOOKS = {
    "improving": "The scores are still improving. Run again with a higher --config.steps to go on.",
    "falling": "The scores are falling. Try a lower --config.optimizer.learning_rate.",
    "wandering": "The scores go up and down. Try a lower --config.optimizer.learning_rate.",
    "stalled": "Training has stalled: the scores are flat, and generated pairs are still easy to "
    "tell from real ones. More steps may free it, and so may another --config.seed.",
    "settled": "The scores have settled, so more steps will add little. Try larger networks.",
}


def describe_premise(premise: PremiseScores) -> str:
    pairing = premise["pairing"]
    alone = f", and {pairing['value']:.2f} in its pairing alone" if pairing else ""
    return (
        f"Distance from the supervised distribution: {premise['distance']['value']:.2f}{alone} "
        "(0 is a match, 1 is none)."
    )


def explain(model: MemberScores, names: Sequence[str]) -> Iterator[str]:
    """A sentence for each cause of the member's misses, and one on whether to train on."""

    def on_generated(check: Check) -> str:
        value = "undefined" if check["generated"] is None else f"{check['generated']:.3f}"
        return f"{check['score']} of {names[check['factor']]} {value}"

    checks = model["guarantees"]["checks"] if model["guarantees"] else []
    for cause, sentence in _CAUSES.items():
        if own := [check for check in checks if check.get("cause") == cause]:
            yield f"{sentence} ({', '.join(map(on_generated, own))})."
    if any(check["reached"] is False for check in checks) and (trend := model.get("trend")):
        yield _OUTLOOKS[trend]
