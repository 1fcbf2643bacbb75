"""Any table gives the rows that were written, or a message that says where it is wrong."""

import csv
import io
import re
import warnings

from hypothesis import given
from hypothesis import strategies as st

from weak_disentangle.errors import UserError

IMAGES = st.integers(0, 9)
VOTES = st.lists(
    st.tuples(
        st.tuples(IMAGES, IMAGES).filter(lambda pair: pair[0] != pair[1]),
        st.sampled_from(["greater", "less", "equal"]),
        st.sampled_from(["size", "âge", "how tidy", "a, b"]),
        st.sampled_from(["w1", "left", "it's judge 2", "7"]),
    ),
    min_size=1,
    max_size=12,
)
SPELLINGS = st.sampled_from(
    ["{}", "{}.png", "img/{}.PNG", "https://x.example/a/{}.png?v=2", "/data/files/?d=img/{}.png"]
)
STYLES = st.fixed_dictionaries(
    {
        "delimiter": st.sampled_from(",;\t"),
        "lineterminator": st.sampled_from(["\n", "\r\n"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    }
)


def table(votes, spelling, by_image=False):
    rows = [["left", "right", "winner", "category", "worker"]]
    for pair, relation, factor, worker in votes:
        a, b = map(spelling.format, pair)
        answers = [a, b, "tie"] if by_image else ["left", "Right", "equal"]
        rows.append([a, b, answers[["greater", "less", "equal"].index(relation)], factor, worker])
    return rows


def text(rows, **style):
    written = io.StringIO()
    csv.writer(written, **style).writerows(rows)
    return written.getvalue()


def expected(votes):
    return [[f"img/{a}.png", f"img/{b}.png", *rest] for (a, b), *rest in votes]


@given(
    VOTES,
    SPELLINGS,
    st.booleans(),
    st.permutations(range(5)),
    STYLES,
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_way_of_writing_gives_the_votes(convert, votes, spelling, by_image, order, style, code):
    rows = [[row[i] for i in order] for row in table(votes, spelling, by_image)]
    assert convert(text(rows, **style).encode(code))[0][1:] == expected(votes)


@given(VOTES, SPELLINGS, st.data(), st.integers(0, 2), st.text("17 ,.;/%?#=-\"'leftx", max_size=6))
def test_a_spoiled_cell_affects_no_other_row(convert, votes, spelling, data, column, junk):
    votes, spoiled = [*votes, votes[0]], data.draw(st.integers(0, len(votes) - 1))
    rows = table(votes, spelling)
    rows[1 + spoiled][column] = junk
    try:
        written, done = convert(text(rows))
    except UserError as error:
        assert f"line {spoiled + 2}:" in str(error)
        return
    assert [line for lines in done.dropped.values() for line in lines] in ([], [spoiled + 2])
    if not done.dropped:
        del written[1 + spoiled]
    assert written[1:] == expected(votes[:spoiled] + votes[spoiled + 1 :])


@given(
    st.sampled_from(["winner,loser", "left,right,choice,factor", "image,size", "2\nx y", ""]),
    st.lists(st.sampled_from([*'12,,\n\n ";#[\0é', ".png", "left", "://"]), max_size=24),
)
def test_any_text_is_imported_whole_or_refused_with_a_message(convert, header, pieces):
    content = f"{header}\n{''.join(pieces)}"
    try:
        with warnings.catch_warnings(action="ignore"):
            written, done = convert(content, factor="size", skip_missing=True)
    except UserError as error:
        assert "table.csv" in str(error)
        return
    assert all(re.fullmatch(r"img/\d\.png", row[0]) for row in written[1:])
    if done.kind == "pairs":
        assert done.rows_written + sum(map(len, done.dropped.values())) == done.rows_read
