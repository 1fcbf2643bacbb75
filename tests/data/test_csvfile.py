import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from weak_disentangle import files
from weak_disentangle.errors import Notice, UserError
from weak_disentangle.io.csvfile import read_table

CLEAN = "größe,y\n1.5,2\n-3.25,4\n"


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **options):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        return read_table(tmp_path / "t.csv", **options)

    return read


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (CLEAN, [2, 3]),
        (f"```csv\n{CLEAN}```\n", [3, 4]),
        (CLEAN.replace(",2", ",2\0"), [2, 3]),
        (CLEAN.replace("\n", "\r"), [2, 3]),
        ("sep=;\r\ngröße;y\r\n1,5;2\r\n-3,25;4\r\n", [3, 4]),
        ("My codes,,\n\n größe , y ,\n1.5, 2,\n,,\n  \n−3.25,4,\n", [4, 7]),
        (",größe,y\n0,1.5,2\n1,-3.25,4\n", [2, 3]),
        ('"größe"\t"y"\n"1,5"\t2\n"-3,25"\t4', [2, 3]),
        ("# größe y\n1.5e0 2\n-3.25 4\n", [2, 3]),
        ("größe,y\n1.5,2\ngröße,y\n# a note\n-3.25,4\n", [2, 5]),
        ('"größe" "y"\n"1" 1.5 2\n"2" -3.25 4\n', [2, 3]),
    ],
)
def test_files_as_people_save_them_read_like_the_clean_one(read, text, lines):
    table = read(text)
    assert table.header == ("größe", "y")
    assert table.numbers().tolist() == [[1.5, 2], [-3.25, 4]]
    assert table.lines.tolist() == lines


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("named", [None, "cp1251"])
def test_unicode_is_read_as_unicode_whatever_is_named(tmp_path, encoding, named):
    (tmp_path / "t.csv").write_text(CLEAN, encoding)
    table = read_table(tmp_path / "t.csv", encoding=named)
    assert (table.header, table.guessed) == (("größe", "y"), None)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le", "utf-16-be"])
def test_a_guess_is_announced_and_recorded(read, encoding):
    with pytest.warns(Notice, match=f"guessed to be {encoding}"):
        table = read(CLEAN, encoding)
    assert (table.header, table.guessed) == (("größe", "y"), encoding)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("размер", "windows-1251"), ("大きさ", "shift_jis"), ("粗糙度", "gbk"), ("été", "mac_roman")],
)
@pytest.mark.filterwarnings("error")
def test_a_named_encoding_is_no_guess(tmp_path, name, encoding):
    (tmp_path / "t.csv").write_text(f"image,{name}\n1.png,2\n", encoding)
    table = read_table(tmp_path / "t.csv", encoding=encoding)
    assert (table.header, table.guessed) == (("image", name), None)


@pytest.mark.parametrize("named", ["utf-8", "western"])
def test_a_wrong_or_unknown_encoding_is_refused(tmp_path, named):
    (tmp_path / "t.csv").write_text(CLEAN, "cp1252")
    with pytest.raises(UserError, match=f"not in {named}: .*--encoding="):
        read_table(tmp_path / "t.csv", encoding=named)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.filterwarnings("ignore:.*guessed")
def test_one_accent_at_the_end_of_a_long_file_counts(read, encoding):
    assert read("a,b\n" + "plain,text\n" * 30_000 + "é,€", encoding).text("b")[-1] == "€"


@pytest.mark.parametrize(
    ("text", "has_header", "rows"),
    [
        ("1,2\n3,4\n", False, 2),
        ("1.5\n2.5\n", False, 2),
        ("1,5;2,5\n3,5;4,5\n", False, 2),
        ("0,1\n3,4\n", False, 2),
        ("0,1\n0.3,0.4\n", True, 1),
        (",0,1\n0,3,4\n", True, 1),
    ],
)
def test_a_first_row_of_numbers_is_data_unless_pandas_wrote_it(read, text, has_header, rows):
    table = read(text)
    assert (table.has_header, len(table), table.header[0]) == (has_header, rows, "0")


def test_ragged_rows_are_named_by_line_even_after_a_cell_of_two_lines(read):
    text = 'a,b\n"x\ny",1\n1,2,3\n5,6\n7\n8,9\n'
    with pytest.raises(UserError, match=r"line 4: 3 cells.*\n  line 6: 1 cells"):
        read(text)
    table = read(text, lenient=True)
    assert table.text("B") == ["1", "6", "", "9"]
    assert [line for line, _ in table.problems] == [4]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234", "0.5"], [1234, 0.5]),
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["1 234,5", "2"], [1234.5, 2]),
        (["1,234", "2"], None),
        (["1,5", "2.5"], None),
    ],
)
def test_decimal_commas_are_understood_or_refused(read, cells, expected):
    table = read("x;y\n" + "".join(f"{cell};0\n" for cell in cells))
    if expected is None:
        with pytest.raises(UserError, match=r"line 2: .* is ambiguous"):
            table.numbers()
    else:
        assert table.numbers(["x"])[:, 0].tolist() == expected


def test_a_point_groups_thousands_only_in_a_file_with_decimal_commas(read):
    assert read("x;y\n0,5;2.000\n1;3\n").numbers(["y"]).tolist() == [[2000], [3]]
    assert read("x;y\n0.5;2.000\n1;3\n").numbers(["y"]).tolist() == [[2], [3]]
    assert read("x;y\n0,5;2.25\n1;3.125\n").numbers(["y"]).tolist() == [[2.25], [3.125]]


def test_cells_that_are_not_numbers_are_reported_together(read):
    table = read("x,y\n1,\nbig,2\ninf,NA\n")
    with pytest.raises(UserError, match=r"2 problems:\n  line 3: 'big'.*\n  line 4: 'inf'"):
        table.numbers(allow_empty=True)
    with pytest.raises(UserError, match="line 2: '' in column 'y'"):
        table.numbers(["y"])
    np.testing.assert_array_equal(table.numbers(["y"], allow_empty=True).T, [[np.nan, 2, np.nan]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("PK\x03\x04\x14\x00\x00\x00\x08\x00", "not a CSV file"),
        ("a,a\n1,2\n", "two columns named 'a'"),
        ("x\n1,5\n2,5\n", "one number or two"),
    ],
)
def test_unreadable_files_are_refused(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)


@given(
    st.lists(st.tuples(*[st.from_regex(r'\Ax[a-zé ,"\n]{0,6}x\Z')] * 3), min_size=1, max_size=8),
    st.sampled_from(",;\t|"),
)
def test_whatever_the_csv_module_writes_reads_back(tmp_path_factory, rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("a", "b", "c"), *rows])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(text.getvalue().encode())
    table = read_table(path)
    assert list(zip(*map(table.text, "abc"), strict=True)) == rows


@pytest.mark.parametrize("later", ["", '7,"smaller\n', '7,"fine"\n'])
def test_a_quote_that_never_closes_is_refused_at_its_line(read, later):
    text = f'a,notes\n1,\n2,"bigger\n3,\n{later}4,\n'
    with pytest.raises(UserError, match="line 3: a quote opens here"):
        read(text)
    assert read(text, open_quotes=True).lines[1] == 3


def test_quotes_that_join_what_look_like_rows_are_warned_of(read):
    with pytest.raises(UserError, match="line 2: a quote opens"):
        read('a,notes\n1,"bigger')
    with pytest.warns(Notice, match="one row of lines 2 to 4"):
        read('a,notes\n1,"bigger\n2,\n3,5"\n')


def test_an_assumed_encoding_and_a_dropped_title_are_named(read):
    with pytest.warns(Notice, match="guessed to be cp1252.*--encoding="):
        read("a,b\nwielkość,1\n", "cp1250")
    with pytest.warns(Notice, match="before line 2 is taken for a title"):
        read("by,lab\na,b,c\n1,2,3\n")


def test_a_last_row_of_totals_is_left_out(read):
    rows = "".join(f"r{i},{i}\n" for i in range(12))
    with pytest.warns(Notice, match="line 14 is taken for a total"):
        assert len(read(f"name,x\n{rows}Total,66\n")) == 12
    assert len(read(f"name,x\naverage,1\n{rows}average,2\n")) == 14


def test_a_file_of_ten_thousand_columns_reads(read):
    values = np.random.default_rng(0).random((2, 10_000))
    assert (
        len(read("\n".join(",".join(map(repr, row)) for row in values.tolist())).header) == 10_000
    )


CELLS = st.text(st.sampled_from("ab1é€½±§大😀 ,;\t|\"'=+-@#\n"), max_size=6).map(str.strip)


@given(
    st.lists(st.tuples(CELLS.map("x{}".format), CELLS, CELLS), min_size=1, max_size=6),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
)
@pytest.mark.filterwarnings("ignore:.*one row of lines")
def test_whatever_we_write_reads_back_in_any_unicode(tmp_path_factory, rows, encoding):
    path = tmp_path_factory.getbasetemp() / "ours.csv"
    path.write_bytes(files.to_csv(("image", "b", "c"), rows).decode().encode(encoding))
    table = read_table(path, expect=["image"])
    assert list(zip(*map(table.text, range(3)), strict=True)) == rows


@given(st.integers(0, 59), st.sampled_from(['"', ",", ",x", "\n", '""', ""]), st.booleans())
def test_a_slip_loses_no_other_row_or_is_refused_by_line(tmp_path_factory, place, slip, replaces):
    rows = [f"r{i},s{i},t{i}\n" for i in range(7)]
    body, path = "".join(rows), tmp_path_factory.getbasetemp() / "slip.csv"
    path.write_text("image,b,c\n" + body[:place] + slip + body[place + replaces :])
    hit = place // len(rows[0])
    try:
        table = read_table(path, expect=["image"])
    except UserError as error:
        assert f"line {hit + 2}:" in str(error) or f"line {hit + 3}:" in str(error)
    else:
        read = [",".join(row) + "\n" for row in zip(*map(table.text, range(3)), strict=True)]
        assert len(read) == 7 and read[:hit] + read[hit + 1 :] == rows[:hit] + rows[hit + 1 :]


@given(st.binary(max_size=40) | st.text(',;"\n\r #a1.', max_size=40).map(str.encode))
@pytest.mark.filterwarnings("ignore::weak_disentangle.errors.Notice")
def test_any_bytes_give_a_table_or_a_message(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(content)
    try:
        table = read_table(path)
        assert all(len(table.labels(i)) == len(table) for i in range(len(table.header)))
    except UserError as error:
        assert "any.csv" in str(error)
