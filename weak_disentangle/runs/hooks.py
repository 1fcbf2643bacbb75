"""Where a run meets a method's hooks. For a method with none, each of these does nothing."""

import numpy as np

from weak_disentangle.datasets.dataset import Dataset, fingerprint
from weak_disentangle.engine.members import as_attributes
from weak_disentangle.methods.hooks import Inputs, hooks_of
from weak_disentangle.methods.registry import get_method
from weak_disentangle.report.records import Domain
from weak_disentangle.settings.fields import Fields


def load_inputs(fields: Fields, dataset: Dataset) -> Inputs:
    load = hooks_of(get_method(fields["method"])).inputs
    return load(dataset, as_attributes(fields)) if load else {}


def on_device(inputs: Inputs) -> dict[str, np.ndarray]:
    return {name: x for name, x in inputs.items() if not isinstance(x, Dataset)}


def content_of(dataset: Dataset, inputs: Inputs, votes: bool) -> str:
    """The fingerprint of all that a run learns from. Only solved methods count the `votes`."""
    own = dataset.full_fingerprint if votes else dataset.fingerprint
    arrays = [x.fingerprint if isinstance(x, Dataset) else x for _, x in sorted(inputs.items())]
    return fingerprint(own, *arrays) if arrays else own


def domain_record(inputs: Inputs) -> Domain | None:
    """What run.json keeps of a second domain of images."""
    if not isinstance(domain := inputs.get("domain"), Dataset):
        return None
    return {"image_shape": list(domain.images.shape), "preprocessing": domain.preprocessing}
