"""A methods paragraph, filled in from a run. It says only what the run recorded."""

from collections.abc import Iterator, Mapping, Sequence

from weak_disentangle.backbones import hub
from weak_disentangle.io.text import counted
from weak_disentangle.probe.record import FactorVerdict, Verdict, closing
from weak_disentangle.probe.wording import interval
from weak_disentangle.report.kit.citations import cite
from weak_disentangle.report.records import RunRecord
from weak_disentangle.report.study import Entry


def paragraphs(record: RunRecord, entry: Entry, verdict: Verdict, asked: Mapping[str, int]) -> str:
    """`asked` counts the rows that were "chosen" and "reviewed", if the data was at hand."""
    methods = [
        *_judging(record, verdict, asked),
        _features(record),
        *_fitting(record, entry, verdict),
        *_testing(entry, verdict),
        _versions(record),
    ]
    results = [" ".join(_results(factor)) for factor in verdict["factors"]]
    notes = [x for factor in verdict["factors"] for x in factor.get("warnings", ())]
    sections = {
        "Methods": [" ".join(methods)],
        "Results": results,
        "What the verdict warns of": [*notes, *closing(verdict)],
        "For you to add": [
            "How the images were taken and sampled, who the judges were, what they were told, and "
            "whether they could tell an image's group."
        ],
    }
    return (
        "\n\n".join("\n".join([title, *lines]) for title, lines in sections.items() if lines) + "\n"
    )


def listing(items: Sequence[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _judging(record: RunRecord, verdict: Verdict, asked: Mapping[str, int]) -> Iterator[str]:
    factors, images = verdict["factors"], counted(record["data"]["images"], "image")
    yield (
        f"We measured {listing([x['name'] for x in factors])} in {images} by weak supervision "
        f"({cite('shu2020weakly')})."
    )
    for factor in factors:
        kind = "comparison" if factor["kind"] == "ordered" else "same-or-different judgement"
        counts = {kind: factor["judgements"], "label": factor["labels"]}
        if not (given := [counted(count, what) for what, count in counts.items() if count]):
            yield f"No judgement of {factor['name']} was collected."
            continue
        shown = counted(factor["images"], "image")
        if "specimens" in factor:
            shown += f" of {counted(factor['specimens'], 'specimen')}"
        by = f", by {counted(len(factor['judges']), 'judge')}" if factor["judges"] else ""
        yield f"For {factor['name']} we collected {listing(given)}, on {shown}{by}."
    if asked.get("chosen"):
        yield f"The model chose {asked['chosen']:,} of the pairs, as those expected to teach most."
    if asked.get("reviewed"):
        yield (
            f"Judges looked again at {counted(asked['reviewed'], 'answer')}. The codes were "
            "fitted to the reviewed answers, and tested on the first ones."
        )


def _features(record: RunRecord) -> str:
    if not (recipe := record["data"].get("features")):
        height, width = record["data"]["image_shape"][:2]
        return f"Images were reduced to {width} by {height} pixels."
    name, thumbnail = str(recipe["backbone"]), "a thumbnail of 16 by 16 pixels"
    if recipe["file"]:
        return f"Each image was described by embeddings [name their model] and {thumbnail}."
    if name == "pixels":
        return f"Each image was described by {thumbnail}."
    digest = f"weights with SHA-256 {str(recipe['sha256'])[:16]}"
    if published := hub.PUBLISHED.get(name):
        work = "oquab2023dinov2" if name.startswith("dinov2") else "tschannen2025siglip"
        network = f"{published.repository} ({cite(work)}; revision {published.revision}, {digest})"
    else:
        network = f"a vision transformer [name and cite it] ({digest})"
    return f"Each image was described by the frozen features of {network}, and {thumbnail}."


def _fitting(record: RunRecord, entry: Entry, verdict: Verdict) -> Iterator[str]:
    if (method := entry.fields["method"]) != "probe":
        yield (
            f"An encoder was trained on these by the method {method}, for {entry.step:,} steps "
            f"with the seed {entry.fields['seed']}."
        )
        return
    kinds = [factor["kind"] for factor in verdict["factors"]]
    if "ordered" in kinds:
        yield (
            "A ranked factor's code is linear in the features' principal components, and was "
            f"fitted by Bayesian probit regression on pairs ({cite('chu2005preference')}), with "
            "ties and a rate of lapses for each judge."
        )
    if "category" in kinds:
        yield (
            "A shared factor's codes are the linear projections of the features that vary least "
            "within pairs called the same, relative to their whole variance."
        )
    if described := [factor["name"] for factor in verdict["factors"] if "ends" in factor]:
        yield f"Words or example images for the two ends of {listing(described)} set the prior."
    if kinds.count("ordered") > 1 and entry.fields.get("probe.restrictive") and "pairs" in verdict:
        yield "Each ranked code was rid of what its posterior showed it to take from the others."
    if ignored := verdict.get("ignored"):
        yield f"We entered {listing(ignored)} as covariates, which were dropped from the codes."
    if entry.scores.get("scale_like"):
        yield "Codes were put on the scale of an earlier fit."
    else:
        yield "Each factor's first code was standardised over the images."


def _testing(entry: Entry, verdict: Verdict) -> Iterator[str]:
    unit = f"specimen ({verdict['specimen']})" if verdict.get("specimen") else "image"
    if entry.fields["method"] == "probe":
        kept = ", with look-alikes kept together" if "lookalikes" in verdict else ""
        yield (
            f"Accuracy was cross-validated by {unit}{kept}: no fit saw a judgement of what it was "
            "tested on."
        )
    else:
        yield f"Accuracy was taken on pairs that were held out by {unit}."
    yield f"Its 95% intervals allow for pairs with an end in common ({cite('aronow2015cluster')})."
    reliabilities = [x["reliability"] for x in verdict["factors"] if "reliability" in x]
    if any(x["overall"]["alpha"]["value"] is not None for x in reliabilities):
        yield (
            f"Agreement on repeated pairs is Krippendorff's alpha ({cite('hayes2007answering')}), "
            "ordinal for comparisons and nominal otherwise, with each pair counted in both orders."
        )
    if any("split_half" in factor for factor in verdict["factors"]):
        yield (
            "Split-half reliability is the correlation of codes fitted to random halves of the "
            "judgements, stepped up by the Spearman-Brown formula."
        )


def _versions(record: RunRecord) -> str:
    used = record["versions"][-1]
    libraries = {"Python": "python", "JAX": "jax", "NumPy": "numpy"}
    known = [f"{name} {used[key]}" for name, key in libraries.items() if key in used]
    return f"We used {cite('weak_disentangle')} {used['weak_disentangle']}, with {listing(known)}."


def _results(factor: FactorVerdict) -> Iterator[str]:
    yield factor["headline"]
    if factor["pixels"]["value"] is not None:
        yield f"A thumbnail alone reached {interval(factor['pixels'])}."
    yield from factor["reliability"]["sentences"] if "reliability" in factor else ()
    yield from factor["split_half"]["sentences"] if "split_half" in factor else ()
