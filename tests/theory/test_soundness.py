"""The calculus against the scores, on discrete models built to satisfy the premises exactly."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from theory import calculus_reference as reference

from weak_disentangle.datasets.groups import group_rows
from weak_disentangle.scores.consistency import from_groups
from weak_disentangle.supervision.guarantees import guarantees
from weak_disentangle.theory import zigzag

seeds = st.integers(0, 2**32 - 1)


def equal_on(table, columns):
    """(N, N): which rows agree on `columns`."""
    part = table[:, sorted(columns)]
    return (part[:, None] == part[None]).all(axis=2)


def reachable(steps):
    while not ((further := steps.astype(np.float32) @ steps > 0) == steps).all():
        steps = further
    return steps


def worst_encoder(table, premises, rng):
    """Each code is random, but equal on rows that some premise which holds it makes equal."""
    codes = np.empty(table.shape)
    for i in range(table.shape[1]):
        steps = np.eye(len(table), dtype=bool)
        for premise in (p for p in premises if i in p):
            steps |= equal_on(table, premise)
        codes[:, i] = rng.normal(size=len(table))[reachable(steps).argmax(axis=1)]
    return codes


def is_consistent(table, codes, fixed):
    """Whether c(fixed) = 1, by the definition; the package's score must equal it."""
    part = codes[:, sorted(fixed)]
    distances, same = ((part[:, None] - part[None]) ** 2).sum(axis=2), equal_on(table, fixed)
    near = ((distances * same).sum(axis=1) / same.sum(axis=1)).mean()
    if distances.any():
        groups = group_rows(table, sorted(fixed), distinct=False)
        score = from_groups(part[groups.rows], groups, 0)["value"]
        assert score == pytest.approx(1 - near / distances.mean(), abs=1e-9)
    return near == 0


def verdicts_and_truth(question, support, rng):
    """Each verdict on C or R, and whether a model that satisfies only the premises has it."""
    count, (everything, _) = question["factors"], reference.variables(question)
    table = support
    if question["nuisance"]:
        table = np.array([(*row, eta) for row in support for eta in (0, 1)])
    premises = [s if claim == "C" else everything - s for _, claim, s in reference.given(question)]
    codes = worst_encoder(table, premises, rng)
    assert all(is_consistent(table, codes, premise) for premise in premises)

    answer = guarantees(**question, ask=reference.subsets(range(count), 1), table=support)
    for each in answer.to_dict()["sets"]:
        inside = set(each["factors"])
        yield each["consistent"], is_consistent(table, codes, inside)
        yield each["restrictive"], is_consistent(table, codes, set(range(count)) - inside)


def grid(rng, count):
    return np.array(list(itertools.product(*map(range, rng.integers(2, 4, count)))))


def sparse(rng, count):
    full = grid(rng, count)
    return rng.permutation(full)[: rng.integers(2, max(3, len(full) // 2))]


@settings(max_examples=100)
@given(reference.questions(most=4), seeds)
def test_on_a_grid_every_yes_holds_and_every_no_can_fail(question, seed):
    rng = np.random.default_rng(seed)
    for verdict, true in verdicts_and_truth(question, grid(rng, question["factors"]), rng):
        assert verdict["guaranteed"] == true and not verdict["zigzag_fails"]


@settings(max_examples=200)
@given(reference.questions(most=4), seeds)
def test_on_any_support_every_yes_holds_unless_the_check_warns(question, seed):
    rng = np.random.default_rng(seed)
    for verdict, true in verdicts_and_truth(question, sparse(rng, question["factors"]), rng):
        assert true or not verdict["guaranteed"] or verdict["zigzag_fails"]


def test_a_disconnected_support_really_breaks_a_conclusion():
    question = {"factors": 3, "label": [], "rank": [], "share": [], "change": [(0,), (1,)]}
    question |= {"nuisance": False, "change_shares_nuisance": False}
    support = np.array([(0, 0, 0), (0, 0, 1), (1, 1, 0), (1, 1, 1)])
    found = verdicts_and_truth(question, support, np.random.default_rng(0))
    broken = [verdict for verdict, true in found if verdict["guaranteed"] and not true]
    assert len(broken) == 2 and all(verdict["zigzag_fails"] for verdict in broken)


@settings(max_examples=200)
@given(seeds, st.lists(st.sets(st.integers(0, 3), min_size=1, max_size=2), min_size=2, max_size=3))
def test_connectedness_equals_a_search_for_paths(seed, moves):
    table, columns = sparse(np.random.default_rng(seed), 4), {0, 1, 2, 3}
    joined = reachable(np.any([equal_on(table, columns - move) for move in moves], axis=0))
    wanted = equal_on(table, columns.difference(*moves))
    found = zigzag.check(table, [tuple(move) for move in moves])
    assert found.connected == (None if wanted.sum() == len(table) else joined[wanted].all())
    assert (found.apart is not None) == (found.connected is False)
    if found.apart:
        assert wanted[found.apart] and not joined[found.apart]
