"""Each standard metric against its definition, written with loops and scikit-learn's own parts."""

import numpy as np
import pytest
from scipy import stats
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.feature_selection import mutual_info_classif
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, mutual_info_score, roc_auc_score
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.class_weight import compute_sample_weight

from weak_disentangle.scores.outside import score_codes

SIZES, TRAIN, TEST = (2, 3, 4, 25), 1500, 1000  # The last is nuisance.
ROUNDS = 5  # Of boosting. Its own tests compare all 100.
GRID = np.indices(SIZES).reshape(4, -1).T
FACTORS = GRID[:, :3]
MIX = np.array([[1, 0.5, 0, 0.2], [0.1, 1, 0.9, 0], [0, 0.3, 1, 0.1]])
NOISE = np.random.default_rng(0).normal(size=(len(GRID), 4)) * [0.3, 0.5, 0.4, 1]
CODES = (FACTORS / FACTORS.std(axis=0) @ MIX + NOISE).astype(np.float32).astype(float)
FAINT = 0.25 * CODES + 0.75 * NOISE  # So that no accuracy is near 1, or near chance.
FAINT_VARIANCE = FAINT.var(axis=0)


def points():
    """The training and test rows that the first run of a metric draws from a grid."""
    rng = np.random.default_rng([0, 1, 0])
    return rng.choice(len(GRID), TRAIN), rng.choice(len(GRID), TEST)


def binned_information(rows):
    bins = [np.digitize(z, np.histogram(z, 20)[1][:-1]) for z in CODES[rows].T]
    return np.array([[mutual_info_score(s, z) for s in FACTORS[rows].T] for z in bins])


def gap(column):
    second, best = sorted(column)[-2:]
    return best - second


def mig(train, test):
    entropies = [mutual_info_score(s, s) for s in FACTORS[train].T]
    return {"mig": np.mean([*map(gap, binned_information(train).T)] / np.array(entropies))}


def modularity(train, test):
    each = [1 - (sum(q) - max(q)) / (max(q) * 2) for q in binned_information(train) ** 2]
    return {"modularity": np.mean(each)}


def explicitness(train, test):
    z, areas = StandardScaler().fit(CODES[train]).transform(CODES), []
    for s in FACTORS.T:
        chances = LogisticRegression().fit(z[train], s[train]).predict_proba(z[test])
        areas.append(np.mean([roc_auc_score(s[test] == v, p) for v, p in enumerate(chances.T)]))
    return {"explicitness": np.mean(areas)}


def sap(train, test):
    def accuracy(z, s):
        model = LinearSVC(C=0.01, class_weight="balanced").fit(z[train, None], s[train])
        return model.score(z[test, None], s[test])

    return {"sap": np.mean([gap([accuracy(z, s) for z in CODES.T]) for s in FACTORS.T])}


def irs(train, test):
    each, reach = [], []
    for z in CODES[train].T:
        strays = [
            np.mean([np.quantile(abs(z[s == v] - z[s == v].mean()), 0.99) for v in set(s)])
            for s in FACTORS[train].T
        ]
        reach.append(max(abs(z - z.mean())))
        each.append(1 - min(strays) / reach[-1])
    return {"irs": np.average(each, weights=reach)}


def dci(train, test):
    models = [GradientBoostingClassifier(n_estimators=ROUNDS, random_state=0) for _ in FACTORS.T]
    accuracy = [
        model.fit(CODES[train], s[train]).score(CODES[test], s[test])
        for model, s in zip(models, FACTORS.T, strict=True)
    ]
    importance = np.array([model.feature_importances_ for model in models]).T
    by_code = 1 - stats.entropy(importance, base=3, axis=1)
    return {
        "dci_disentanglement": np.average(by_code, weights=importance.sum(axis=1)),
        "dci_completeness": np.mean(1 - stats.entropy(importance, base=4)),
        "dci_informativeness": np.mean(accuracy),
    }


def infomec(train, test):  # It draws no row twice, and so takes the whole of this table.
    z, information, removed = StandardScaler().fit_transform(CODES), [], []
    for s in FACTORS.T:
        entropy = mutual_info_score(s, s)
        information.append(mutual_info_classif(z, s, n_neighbors=10, random_state=0) / entropy)
        model = LogisticRegression(C=np.inf).fit(z, s, compute_sample_weight("balanced", s))
        removed.append(1 - log_loss(s, model.predict_proba(z)) / entropy)

    def concentration(rows):
        even = 1 / rows.shape[1]
        return (np.mean(rows.max(axis=1) / rows.sum(axis=1)) - even) / (1 - even)

    modular, compact = concentration(np.array(information).T), concentration(np.array(information))
    return {"infom": modular, "infoc": compact, "infoe": np.mean(removed)}


def examples(describe, count):
    """`count` pairs of a factor and what `describe` makes of 2 × 64 points, by draws of its own."""
    rng = np.random.default_rng(count)
    labels = rng.integers(3, size=count)
    return np.array([describe(rng.integers(SIZES, size=(2, 64, 4)), k) for k in labels]), labels


def codes_of(factors):
    return FAINT[np.ravel_multi_index(factors.T, SIZES)]


def differences(pair, k):
    pair[1, :, k] = pair[0, :, k]
    return np.mean(abs(codes_of(pair[0]) - codes_of(pair[1])), axis=0)


def stillest(pair, k):
    pair[0, :, k] = pair[0, 0, k]
    return np.argmin(codes_of(pair[0]).var(axis=0) / FAINT_VARIANCE)


def ours(metrics, codes=CODES, sizes=(TRAIN, TEST)):
    options = {"train_points": sizes[0], "test_points": sizes[1], "intervals": False}
    found = score_codes(codes, FACTORS, metrics=metrics, **options)["metrics"]
    return {name: score["value"] for name, score in found.items()}


@pytest.mark.parametrize("metric", [mig, modularity, explicitness, sap, irs, dci, infomec])
def test_a_metric_equals_its_definition_on_the_same_points(metric, monkeypatch):
    monkeypatch.setattr("weak_disentangle.scores.metrics.boosting.ROUNDS", ROUNDS)
    tolerance = {dci: 0.005, explicitness: 1e-4, infomec: 1e-4}.get(metric, 1e-9)  # Ties, solvers.
    assert ours(metric.__name__) == pytest.approx(metric(*points()), abs=tolerance)


def test_beta_vae_and_factor_vae_agree_with_independent_draws():
    model = LogisticRegression().fit(*examples(differences, 4000))
    (code, label), (new_code, new_label) = examples(stillest, 4000), examples(stillest, 4001)
    majority = np.array([np.bincount(label[code == d], minlength=3).argmax() for d in range(4)])
    expected = {
        "beta_vae": model.score(*examples(differences, 4001)),
        "factor_vae": np.mean(majority[new_code] == new_label),
    }
    assert all(0.45 < value < 0.9 for value in expected.values())
    assert ours("beta_vae,factor_vae", FAINT, (4000, 4000)) == pytest.approx(expected, abs=0.035)
