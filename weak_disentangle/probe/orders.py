"""Images that were sorted, and written down as each one against the next.

No code could tell such neighbours apart, but the order says as much of any two of its images.
"""

import numpy as np
from scipy import sparse

from weak_disentangle.judgements.judgements import GREATER, LESS, Judgements

IMPLIED = "implied"  # How such a pair was asked.
STEPS = 6  # The median number of rows between two images of an order. Random pairs give 2 to 4.
FEWEST, MOST = 20, 1500
_MOST_ROWS = 5000  # A person does not sort more by hand.


def with_implied(rows: Judgements) -> Judgements:
    """One factor's rows, and if they are a sorted order, random pairs that it implies."""
    strict = rows.take(np.isin(rows.relations, (GREATER, LESS)) & rows.at_random)
    if not FEWEST <= len(strict) <= _MOST_ROWS or len(rows.labels):
        return rows
    above = np.where((strict.relations == GREATER)[:, None], strict.images, strict.images[:, ::-1])
    images, arrows = np.unique(above, return_inverse=True)
    graph = sparse.csr_array((np.ones(len(arrows)), tuple(arrows.T)), (len(images),) * 2)
    rng = np.random.default_rng(0)
    tops = rng.permutation(len(images))[:200]
    steps = sparse.csgraph.shortest_path(graph, unweighted=True, indices=tops)  # (tops, images)
    # In a circle of contradictions an image lies both above and below another.
    circle = sparse.csgraph.connected_components(graph, connection="strong")[1]
    top, below = np.nonzero(np.isfinite(steps) & (circle[tops, None] != circle))
    # Unlike a long path through answers at random, an order compares most images that it joins.
    piece = sparse.csgraph.connected_components(graph, connection="weak")[1]
    joined, acyclic = np.bincount(piece)[piece[tops]].sum(), np.not_equal(*circle[arrows].T).mean()
    if len(top) < 0.3 * joined or acyclic < 0.9 or np.median(steps[top, below]) < STEPS:
        return rows
    drawn = images[np.c_[tops[top], below][rng.permutation(len(top))[: min(2 * len(rows), MOST)]]]
    turned = rng.random(len(drawn)) < 0.5  # So that which image is first says nothing.
    drawn[turned] = drawn[turned, ::-1]
    answers = np.where(turned, LESS, GREATER)
    return Judgements.join([rows, Judgements.of(drawn, answers, rows.factor_names, asked=IMPLIED)])
