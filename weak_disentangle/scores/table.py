"""Goes once joint matching calls `oracle.predictor_of`."""

import functools
import types

from weak_disentangle.data.dataset import Dataset
from weak_disentangle.scores.truth import remember


def table_of(dataset: Dataset) -> types.SimpleNamespace:
    return types.SimpleNamespace(remember=functools.partial(remember, dataset))
