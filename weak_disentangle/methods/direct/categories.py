"""How many values a factor has, and which images have which, judged from pairs that share it."""

import numpy as np
from scipy.cluster import hierarchy

MAX_CATEGORIES = 512


def find_categories(points: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """(M,) a category for each of `points` (M, D), given `pairs` (P, 2) of indices that share one.

    Of the partitions along Ward's tree it takes the one that predicts the pairs best.
    """
    tree = hierarchy.linkage(points, "ward")
    counts = np.unique(np.rint(np.geomspace(1, MAX_CATEGORIES, 200)).astype(int))
    partitions = (hierarchy.fcluster(tree, count, "maxclust") - 1 for count in counts)
    return max(partitions, key=lambda categories: evidence(categories, pairs))


def evidence(categories: np.ndarray, pairs: np.ndarray) -> float:
    """The mean log likelihood ratio of the pairs against independent images.

    The model: a partner is from the same category, except that some are from anywhere. Merging
    two true categories loses log 2 on their pairs. Splitting one gains log 2 on half of its pairs,
    and loses far more on the others.
    """
    a, b = categories[pairs.T]
    share = np.bincount(categories) / len(categories)
    stray = max(np.mean(a != b), 1 / len(pairs))
    return float(np.log(stray + np.where(a == b, (1 - stray) / share[a], 0)).mean())
