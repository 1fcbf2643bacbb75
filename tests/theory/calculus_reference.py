"""The calculus by brute force, straight from the paper and sharing no code with the package."""

import itertools

from hypothesis import strategies as st


def subsets(items, smallest=0, largest=None):
    items = sorted(items)
    sizes = range(smallest, (largest or len(items)) + 1)
    return [frozenset(chosen) for size in sizes for chosen in itertools.combinations(items, size)]


@st.composite
def questions(draw, most=6):
    """Keyword arguments for `guarantees`."""
    count = draw(st.sampled_from(range(1, most + 1)))
    a_set = st.sampled_from([tuple(sorted(s)) for s in subsets(range(count), 1)])
    limits = {"label": 1, "share": 4, "change": 4, "rank": 1}
    return {
        "factors": count,
        "nuisance": draw(st.booleans()),
        "change_shares_nuisance": draw(st.booleans()),
        **{kind: draw(st.lists(a_set, max_size=limit)) for kind, limit in limits.items()},
    }


def variables(question):
    """All variables, and the nuisance among them."""
    nuisance = frozenset([question["factors"]] if question["nuisance"] else [])
    return frozenset(range(question["factors"])) | nuisance, nuisance


def given(question):
    """Theorem 1, as (rule, claim, set)."""
    redrawn = frozenset() if question["change_shares_nuisance"] else variables(question)[1]
    return {
        *(("labeling", "C", frozenset([i])) for s in question["label"] for i in s),
        *(("rank pairing", "C", frozenset([i])) for s in question["rank"] for i in s),
        *(("share pairing", "C", frozenset(s)) for s in question["share"]),
        *(("change pairing", "R", frozenset(s) | redrawn) for s in question["change"]),
    }


def closure(question, zigzag=True):
    """The sets with C and with R, by applying every rule until nothing is new."""
    everything, _ = variables(question)
    c, r = (
        {frozenset(), everything} | {s for _, claim, s in given(question) if claim == wanted}
        for wanted in "CR"
    )
    while True:
        size = len(c) + len(r)
        c |= {everything - s for s in r} | {a | b for a in c for b in c}
        r |= {everything - s for s in c} | {a & b for a in r for b in r}
        if zigzag:
            c |= {a & b for a in c for b in c}
            r |= {a | b for a in r for b in r}
        if len(c) + len(r) == size:
            return c, r


def holds(question, zigzag=True):
    """For each property, the sets of factors that have it, in appendix C's sense."""
    c, r = closure(question, zigzag)
    sets, nuisance = subsets(range(question["factors"]), 1), variables(question)[1]
    consistent, restrictive = {s for s in sets if s in c}, {s for s in sets if s | nuisance in r}
    both = consistent & restrictive
    return {"consistent": consistent, "restrictive": restrictive, "disentangled": both}


def check_proof(question, proof):
    """Checks each line. Returns, by number, its claim, its set and whether it rests on zig-zag."""
    everything, nuisance = variables(question)
    premises, known = given(question), {}
    for line in proof:
        claim, factors, rule = line["claim"], frozenset(line["factors"]), line["rule"]
        cited = [known[number][:2] for number in line["cites"]]  # Only earlier lines are known.
        if rule == "trivial":
            assert claim in "CR" and factors in (frozenset(), everything)
        elif rule == "complement":
            assert cited == [({"C": "R", "R": "C"}[claim], everything - factors)]
        elif rule == "definition":
            assert claim == "D" and cited == [("C", factors), ("R", factors | nuisance)]
        elif rule.endswith(("union", "intersection")):
            subject, operation = rule.split()
            assert claim == {"consistency": "C", "restrictiveness": "R"}[subject]
            assert len(cited) > 1 and all(other == claim for other, _ in cited)
            assert factors == getattr(frozenset, operation)(*(s for _, s in cited))
        else:
            assert (rule, claim, factors) in premises
        assert line["zigzag"] == (rule in ("consistency intersection", "restrictiveness union"))
        assert line["number"] not in known
        rests = line["zigzag"] or any(known[number][2] for number in line["cites"])
        known[line["number"]] = claim, factors, rests
    return known
