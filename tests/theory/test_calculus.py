import random

import pytest
from hypothesis import given, settings
from theory import calculus_reference as reference

from weak_disentangle.errors import UserError
from weak_disentangle.supervision.guarantees import guarantees
from weak_disentangle.theory.calculus import derive
from weak_disentangle.theory.supervision import KINDS, Supervision

CLAIMS = {"consistent": "C", "restrictive": "R", "disentangled": "D"}


def ask_everything(question):
    return guarantees(**question, ask=reference.subsets(range(question["factors"]), 1)).to_dict()


def check_conclusions(question, answer):
    known = reference.check_proof(question, answer["proof"])
    nuisance = reference.variables(question)[1]
    for each in answer["sets"]:
        for name, claim in CLAIMS.items():
            if each[name]["guaranteed"]:
                factors = frozenset(each["factors"]) | (nuisance if claim == "R" else set())
                assert known[each[name]["line"]] == (claim, factors, each[name]["zigzag"])


@settings(max_examples=300)
@given(reference.questions())
def test_answers_equal_the_brute_force_closure(question):
    expected, answer = reference.holds(question), ask_everything(question)
    supervision = Supervision(
        *(tuple(question[kind]) for kind in KINDS), question["change_shares_nuisance"]
    )
    derived = derive(supervision, answer["factors"], question["nuisance"])
    assert len(answer["sets"]) == 2 ** question["factors"] - 1
    for name, sets in expected.items():
        assert answer[name] == sorted(min(s) for s in sets if len(s) == 1)
        for each in answer["sets"]:
            holds = frozenset(each["factors"]) in sets
            assert each[name]["guaranteed"] == holds != bool(each[name]["leaks"])
            assert getattr(derived, name)(tuple(each["factors"])) == holds


@settings(max_examples=300)
@given(reference.questions())
def test_proofs_check_and_assume_zigzag_only_when_they_must(question):
    answer = ask_everything(question)
    check_conclusions(question, answer)
    for name, sets in reference.holds(question, zigzag=False).items():
        free = [e for e in answer["sets"] if e[name]["guaranteed"] and not e[name]["zigzag"]]
        assert {frozenset(each["factors"]) for each in free} == sets


@settings(max_examples=150)
@given(reference.questions())
def test_the_leaks_are_those_that_no_consistent_set_rules_out(question):
    consistent, _ = reference.closure(question)
    everything, nuisance = reference.variables(question)
    for each in ask_everything(question)["sets"]:
        inside = set(each["factors"])
        for name, codes in (
            ("consistent", inside),
            ("restrictive", everything - nuisance - inside),
        ):
            pairs = [
                (source, code)
                for code in codes
                for source in everything - codes
                if all(source in s for s in consistent if code in s)
            ]
            leak = {
                "sources": sorted({s for s, _ in pairs}),
                "targets": sorted({c for _, c in pairs}),
            }
            assert each[name]["leaks"] == ([leak] if pairs else [])


@pytest.mark.parametrize(
    "damage", [{"factors": [0]}, {"cites": [1]}, {"claim": "C"}, {"rule": "share pairing"}]
)
def test_the_checker_rejects_a_damaged_proof(damage):
    question = dict.fromkeys(KINDS, ()) | {"factors": 3, "change": [(0,), (1,)]}
    question |= {"nuisance": False, "change_shares_nuisance": False}
    proof = guarantees(**question).to_dict()["proof"]
    (union,) = (line for line in proof if line["rule"] == "restrictiveness union")
    union.update(damage)
    with pytest.raises(AssertionError):
        reference.check_proof(question, proof)


def test_a_hundred_factors_and_a_thousand_sets_have_proofs_that_check():
    rng = random.Random(0)
    sets = [tuple(rng.sample(range(100), rng.randint(20, 80))) for _ in range(1000)]
    question = {"factors": 100, "label": [], "rank": [], "share": sets[:500], "change": sets[500:]}
    question |= {"nuisance": True, "change_shares_nuisance": False}
    answer = guarantees(**question).to_dict()
    assert answer["disentangled"] == list(range(100))
    check_conclusions(question, answer)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("nuisance", [False, True])
def test_supervising_every_factor_disentangles_all(kind, nuisance):
    assert guarantees(5, nuisance=nuisance, **{kind: "all"}).disentangled == [0, 1, 2, 3, 4]


def test_labels_and_ranks_on_a_set_hold_for_each_member_and_shares_do_not():
    assert guarantees(4, label="0+1").consistent == guarantees(4, rank="0+1").consistent == [0, 1]
    assert guarantees(4, share="0+1").consistent == []


def test_change_pairs_that_share_nuisance_leave_it_free_to_leak():
    shared = {"change": "all", "nuisance": True, "change_shares_nuisance": True}
    answer = guarantees(3, **shared)
    assert answer.consistent == answer.restrictive == []
    assert "C(0): nuisance may leak into the code of 0" in str(answer)
    assert guarantees(3, share="0+1+2", **shared).disentangled == [0, 1, 2]


@pytest.mark.parametrize("bad", [Supervision(share=((),)), Supervision(rank=((2,),))])
def test_derive_refuses_empty_sets_and_the_index_of_the_nuisance(bad):
    with pytest.raises(UserError):
        derive(bad, ["a", "b"], nuisance=True)
