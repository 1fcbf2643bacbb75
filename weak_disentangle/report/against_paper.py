"""The run beside the paper: how the two were set up, and what each found."""

from collections.abc import Iterable, Iterator

import numpy as np

from weak_disentangle.report import comparisons, guarantees, paper, single_factor
from weak_disentangle.report.records import PROPERTIES
from weak_disentangle.report.study import GRID, SINGLE, Study, defined, is_own, setting

Finding = tuple[str, str, str]  # What, ours, the paper's.


def setup(study: Study) -> list[tuple[str, str, str, bool]]:
    """What, ours, the paper's, and whether they differ. Empty if the paper has no bearing."""
    data, entries = study.record["data"], study.entries
    if (
        is_own(data)
        or not study.names
        or all(entry.fields["method"] == "joint_matching" for entry in entries)
    ):
        return []
    only_shapes = any(entry.single and entry.single[0] in SINGLE for entry in entries)
    theirs = paper.DATA[:1] if only_shapes else paper.DATA
    steps = sorted({entry.step for entry in study.sound}) or [0]
    reached = " to ".join(f"{step:,}" for step in sorted({steps[0], steps[-1]}))
    grid = len({tuple(entry.fields.get(name) for name in GRID) for entry in entries})

    def values(name: str) -> str:
        return ", ".join(dict.fromkeys(setting(entry.fields[name]) for entry in entries))

    limited = any(e.fields["supervision.budget"] or e.fields["supervision.noise"] for e in entries)
    endless = "endless and exact"
    listed = not all(member["task"]["oracle"] for member in study.record["members"])
    rows = [
        ("image size", "{}×{}".format(*data["image_shape"]), paper.IMAGE_SIZE),
        ("steps", reached, f"{paper.STEPS:,}"),
        ("networks", values("model.architecture"), "conv"),
        ("method", values("method"), "gan"),
        ("batch size", values("batch_size"), str(paper.BATCH_SIZE)),
        ("hyperparameter settings", str(grid), str(paper.SETTINGS)),
        ("supervision", "limited or noisy" if limited or listed else endless, endless),
    ]
    first = "data", data["name"], ", ".join(theirs), data["name"] not in theirs
    return [first, *((what, ours, papers, ours != papers) for what, ours, papers in rows)]


def findings(study: Study) -> list[Finding]:
    return [
        (f"{what} ({variant})" if variant else what, ours, theirs)
        for variant, part in study.variants().items()
        for find in (_heatmaps, _correlations, _share_change, _full)
        for what, ours, theirs in find(part)
    ]


def _span(values: Iterable[float]) -> str:
    finite = [value for value in values if np.isfinite(value)]
    ends = (f"{value:z.2f}" for value in (min(finite), max(finite))) if finite else ["no score"]
    return " to ".join(dict.fromkeys(ends))


def _heatmaps(study: Study) -> Iterator[Finding]:
    swept = single_factor.experiments(study)
    for kind, (title, score) in SINGLE.items():
        tables = single_factor.heatmap(study, kind), paper.HEATMAPS[3][kind]
        if kind in swept:
            parts = f"{score} of the supervised factor", f"{score} of the others"
            whats = [f"Figure 3. {title}: {x}" for x in (*parts, "rows highest on the diagonal")]
            yield from zip(whats, _summary(tables[0]), _summary(tables[1]), strict=True)
            continue
        for i, name in enumerate(study.names):
            if np.isfinite(ours := tables[0][i, i]):
                same = single_factor.has_papers_factors(study)
                theirs = _span([tables[1][i, i]] if same else np.diag(tables[1]))
                yield f"Figure 3. {title}: {score} of {name}", _span([ours]), theirs


def _summary(table: np.ndarray) -> tuple[str, str, str]:
    judged, beaten = guarantees.exceptions(table)
    others = table[~np.eye(len(table), dtype=bool)]
    return _span(np.diag(table)), _span(others), f"{judged - len(beaten)} of {judged}"


def _correlations(study: Study) -> Iterator[Finding]:
    if not single_factor.experiments(study):
        return
    ours, what = np.diag(single_factor.correlations(study)), "Figure 4. Correlation of c with r"
    if single_factor.has_papers_factors(study):
        for name, mine, theirs in zip(study.names, ours, paper.CORRELATIONS, strict=True):
            yield f"{what}: {name}", _span([mine]), _span([theirs])
    else:
        yield what, _span(ours), _span(paper.CORRELATIONS)


def _share_change(study: Study) -> Iterator[Finding]:
    claims = {"share": "higher c", "change": "higher r", "both": "both high, in most cases"}
    groups = [single_factor.share_change(study, i) for i in range(len(study.names))]
    for kind, claim in claims.items():
        scored = [(e, i) for i, found in enumerate(groups) for e in found.get(kind, ())]
        if scored:
            c, r = (np.median(defined(e.value(k, i) for e, i in scored)) for k in PROPERTIES)
            yield f"Figure 12. Median scores with {kind}", f"c {c:.2f}, r {r:.2f}", claim


def _full(study: Study) -> Iterator[Finding]:
    groups = comparisons.full_groups(study)
    metrics = [name for name in comparisons.PAPER_METRICS if name in study.metrics]
    medians = {
        (kind, name): float(np.median(values))
        for kind, entries in groups.items()
        for name in metrics
        if (values := defined(entry.metric(name) for entry in entries))
    }
    if mig := [f"{kind} {medians[kind, 'mig']:.2f}" for kind in groups if (kind, "mig") in medians]:
        claim = "consistently high with share, change and rank"
        yield "Figure 5. Median mutual information gap", ", ".join(mig), claim
    wins = [
        value > medians["none", name]
        for (kind, name), value in medians.items()
        if kind not in ("none", "label") and ("none", name) in medians
    ]
    if wins:
        ours = f"in {sum(wins)} of {len(wins)} comparisons of medians"
        yield "Figure 13. Weak supervision beats none", ours, "on almost all metrics"
