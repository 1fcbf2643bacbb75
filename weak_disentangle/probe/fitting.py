"""The codes of one factor, whatever its kind."""

from weak_disentangle.probe.basis import Design
from weak_disentangle.probe.categories import CategoryFit, fit_category
from weak_disentangle.probe.evidence import Evidence
from weak_disentangle.probe.ordered import OrderedFit, fit_ordered

Fit = OrderedFit | CategoryFit


def fit(design: Design, evidence: Evidence, start: Fit | None = None) -> Fit:
    """An earlier fit as `start` lends its regularisation and choice of blocks, which is quicker."""
    if evidence.ordered:
        return fit_ordered(design, evidence, start if isinstance(start, OrderedFit) else None)
    return fit_category(design, evidence, start if isinstance(start, CategoryFit) else None)
