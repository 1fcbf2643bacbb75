"""Metrics that fit linear classifiers from codes to factors: explicitness and SAP."""

import warnings
from typing import TYPE_CHECKING

import numpy as np

from weak_disentangle.scores.codes import row_keys, standardizer
from weak_disentangle.scores.metrics.information import top_gap
from weak_disentangle.scores.metrics.sampling import PointSampler

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


def explicitness(sampler: PointSampler) -> dict[str, float]:
    """Ridgeway & Mozer 2018: the mean ROC AUC of a logistic regression on all codes."""
    from sklearn.metrics import roc_auc_score

    train, test = sampler.split()
    standardize = standardizer(train.codes)
    means = []
    for known, wanted in sampler.by_factor(zip(train.factors.T, test.factors.T, strict=True)):
        codes, labels, counts = merge_repeats(standardize(train.codes), known)
        model = fit_logistic(codes, labels, counts)
        chances = model.predict_proba(standardize(test.codes))
        areas = [
            roc_auc_score(wanted == value, chances[:, column])
            for column, value in enumerate(model.classes_)
            if value in wanted
        ]
        means.append(np.mean(areas))
    return {"explicitness": float(np.mean(means))}


def sap(sampler: PointSampler) -> dict[str, float]:
    """Kumar et al. 2018: the mean gap in accuracy between a factor's best two single codes."""
    from sklearn.svm import LinearSVC

    train, test = sampler.split()
    accuracy = np.zeros((train.codes.shape[1], train.factors.shape[1]))
    for k, known in sampler.by_factor(enumerate(train.factors.T)):
        codes, labels, counts = merge_repeats(train.codes, known)
        values, sizes = np.unique(known, return_counts=True)
        balanced = dict(zip(values, len(known) / (len(values) * sizes), strict=True))
        for d in range(len(accuracy)):
            model = LinearSVC(C=0.01, class_weight=balanced, dual=False)
            _fit(model, codes[:, [d]], labels, counts)
            accuracy[d, k] = np.mean(model.predict(test.codes[:, [d]]) == test.factors[:, k])
    return {"sap": float(top_gap(accuracy).mean())}


def fit_logistic(
    features: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None, c: float = 1.0
) -> "BaseEstimator":
    """Softmax regression, by at most 100 iterations of L-BFGS. An infinite `c` is no penalty."""
    from sklearn.linear_model import LogisticRegression  # A second to import: only on demand.

    # scikit-learn 1.10 deprecates C for its inverse, and Python 3.11 gets an earlier version.
    penalty = {"alpha": 1 / c} if "alpha" in LogisticRegression().get_params() else {"C": c}
    return _fit(LogisticRegression(**penalty), features, labels, weights)


def merge_repeats(codes: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, ...]:
    """Distinct (codes, label) points and their counts. A weighted fit is the same, and quicker."""
    keys = row_keys(np.column_stack([codes, labels]))
    _, first, counts = np.unique(keys, return_index=True, return_counts=True)
    return codes[first], labels[first], counts.astype(np.float64)


def _fit(
    model: "BaseEstimator", features: np.ndarray, labels: np.ndarray, weights: np.ndarray | None
) -> "BaseEstimator":
    with warnings.catch_warnings():
        # The limit on iterations is part of each definition, and many classes are no mistake.
        warnings.filterwarnings("ignore", category=UserWarning, module="sklearn")
        return model.fit(features, labels, sample_weight=weights)
