import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from theory import calculus_reference as reference

from weak_disentangle.errors import UserError
from weak_disentangle.supervision.guarantees import guarantees
from weak_disentangle.theory import planning
from weak_disentangle.theory.supervision import KINDS


def extended(question, offers):
    more = {kind: [*question.get(kind, ()), *(s for k, s in offers if k == kind)] for kind in KINDS}
    return question | more


def collected(plan):
    return [(step["kind"], tuple(step["factors"])) for step in plan["collect"]]


def fewest(question, offers, targets):
    """The length of the shortest plan, or None, by breadth-first search over all plans.

    A state is the set of unwanted leaks (source, code) still possible. That a target holds exactly
    when none is left is checked against the brute-force closure in test_calculus.py.
    """
    everything, nuisance = reference.variables(question)

    def stopped(question):
        sets = [s if claim == "C" else everything - s for _, claim, s in reference.given(question)]
        return {leak for s in sets for leak in itertools.product(everything - s, s)}

    goals = [goal for t in map(set, targets) for goal in (t, everything - nuisance - t)]
    unwanted = {leak for goal in goals for leak in itertools.product(everything - goal, goal)}
    bits = {leak: 1 << i for i, leak in enumerate(unwanted - stopped(question))}
    moves = {sum(bits.get(leak, 0) for leak in stopped(extended(question, [o]))) for o in offers}
    states, length = {sum(bits.values())}, 0
    while 0 not in states:
        # Some step must stop a state's lowest leak, and the order of steps does not matter.
        states = {state & ~move for state in states for move in moves if move & state & -state}
        if not states:
            return None
        length += 1
    return length


@settings(max_examples=200)
@given(reference.questions(), st.data())
def test_plans_work_and_no_shorter_one_does(question, data):
    count = question["factors"]
    if data.draw(st.booleans()):  # Less to start from makes for longer plans.
        question |= {"label": [], "rank": [], "share": question["share"][:1], "change": []}
    sets = [tuple(sorted(s)) for s in reference.subsets(range(count), 1)]
    some = st.lists(st.sampled_from(sets), min_size=1, max_size=3)
    targets = data.draw(st.just(sets[:count]) | some)
    kinds = data.draw(st.lists(st.sampled_from(KINDS), min_size=1, max_size=2, unique=True))
    max_set = data.draw(st.integers(1, 3))
    limits = {kind: max_set if kind in ("share", "change") else 1 for kind in kinds}
    offers = [(kind, s) for kind in kinds for s in sets if len(s) <= limits[kind]]

    plan = guarantees(**question, plan=targets, can=kinds, max_set=max_set).to_dict()["plan"]
    shortest = fewest(question, offers, targets)
    assert bool(plan["blocked"]) == (shortest is None)
    if not plan["blocked"]:
        steps = collected(plan)
        assert plan["minimal"] and set(steps) <= set(offers)
        disentangled = reference.holds(extended(question, steps))["disentangled"]
        assert set(map(frozenset, targets)) <= disentangled
        assert len(steps) == shortest


@pytest.mark.parametrize(("count", "bound"), [(2, 2), (3, 3), (4, 4), (6, 4)])
def test_with_sets_of_any_size_the_plan_meets_sperners_bound(count, bound):
    plan = guarantees(count, plan="all", can="share", max_set=count).to_dict()["plan"]
    assert (len(plan["collect"]), plan["minimal"]) == (bound, True)


def test_a_plan_keeps_to_the_sets_on_offer():
    plan = guarantees(3, plan=1, can="share=0+1/1+2,rank=0+2").to_dict()["plan"]
    assert collected(plan) == [("rank", (0,)), ("share", (0, 1)), ("share", (1, 2)), ("rank", (2,))]
    answer = guarantees(3, plan=1, can="share=0+1")
    assert answer.to_dict()["plan"]["blocked"] and "No plan disentangles 1" in str(answer)


@pytest.mark.parametrize("can", ["share", "change", "rank,change"])
def test_a_large_plan_works_and_is_not_called_minimal(can):
    question = {"factors": 30, "nuisance": True}
    answer = guarantees(**question, plan="all", can=can, max_set=15)
    steps = collected(answer.to_dict()["plan"])
    assert "too large to prove minimal" in str(answer)
    assert len(steps) < 15 and all(len(factors) <= 15 for _, factors in steps)
    assert guarantees(**extended(question, steps)).disentangled == list(range(30))


def test_a_solver_out_of_time_still_gives_a_plan(monkeypatch):
    monkeypatch.setattr(planning, "SECONDS", 0.0)
    plan = guarantees(9, plan="all", max_set=4).to_dict()["plan"]
    assert not plan["minimal"]
    assert guarantees(**extended({"factors": 9}, collected(plan))).disentangled == list(range(9))


def test_planning_states_its_limit():
    with pytest.raises(UserError, match="limited to 200 factors"):
        guarantees(201, plan=0)
