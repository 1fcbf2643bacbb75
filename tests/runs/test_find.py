"""`find`."""

import csv
import shutil
import warnings

import numpy as np
import pytest
from PIL import Image

import weak_disentangle as wd
from weak_disentangle.cli.main import main
from weak_disentangle.uses.finding import Move, squared_distances


def test_a_factor_counts_once_whatever_its_units_and_its_number_of_codes():
    codes = np.random.default_rng(0).normal(size=(50, 2))
    plain = squared_distances(codes, codes[0], (0, 1))
    np.testing.assert_allclose(plain, np.square(codes - codes[0]) / codes.var(axis=0))
    other = codes[:, [0, 1, 1, 1]] * [100, 1, 1, 1]
    np.testing.assert_allclose(squared_distances(other, other[0], (0, 1, 1, 1)), plain)


def test_a_move_aims_at_a_point_and_admits_only_its_own_direction():
    codes = np.array([[-3.0], [-1], [1], [3]]) / 5**0.5  # Of standard deviation 1.
    squares = squared_distances(codes, codes[2], (0,), Move(0, -2 / 5**0.5))[:, 0]
    np.testing.assert_allclose(squares, [4 / 5, 0, np.inf, np.inf], atol=1e-12)


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    """Images named RED_BLUE.png for seven amounts of each, and runs on both factors and on one."""
    root = tmp_path_factory.mktemp("grid")
    (root / "images").mkdir()
    rows = []
    for red, blue in np.ndindex(7, 7):
        Image.new("RGB", (20, 20), (40 * red, 90, 40 * blue)).save(
            root / f"images/{red}_{blue}.png"
        )
        rows.append(f"images/{red}_{blue}.png,{red},{blue}")
    (root / "labels.csv").write_text("\n".join(["image,red,blue", *rows]))
    fields = {"data": str(root / "labels.csv"), "backbone": "pixels"}
    with warnings.catch_warnings(action="ignore"):
        wd.train("photos", fields, workdir=root / "both", quiet=True)
        wd.train("photos:label=red", fields, workdir=root / "one", quiet=True)
    return root


@pytest.fixture(scope="module")
def model(grid):
    return wd.load(grid / "both").model()


def test_like_finds_the_neighbours_and_not_the_image_itself(grid, model, tmp_path):
    neighbours = {"2_3.png", "4_3.png", "3_2.png", "3_4.png"}
    for like in ("3_3.png", grid / "images/3_3.png"):
        assert set(model.find(grid / "images", like=like, count=4).names) == neighbours
    outside = shutil.copy(grid / "images/3_3.png", tmp_path / "query.png")
    assert model.find(grid / "images", like=outside).names[0] == "3_3.png"


@pytest.mark.parametrize("run", ["both", "one"])
def test_more_and_less_move_one_factor_and_keep_the_rest(grid, run):
    find = wd.load(grid / run).model().find
    assert find(grid / "images", like="3_1.png", more="Red").names[0] in ("4_1.png", "5_1.png")
    assert find(grid / "images", like="3_5.png", less="red", by=0.5).names[0] == "2_5.png"
    assert {name[0] for name in find(grid / "images", less="red", count=7).names} == {"0"}


def test_arrays_are_searched_by_row(grid, model, tmp_path):
    images = np.stack([Image.open(grid / f"images/{r}_{b}.png") for b in (0, 6) for r in range(7)])
    found = model.find(images, like="2", more="red", out=tmp_path / "found.csv")
    assert found.rows[0] == 4 and sorted(found.rows) == [3, 4, 5, 6, 10, 11, 12, 13]


def test_the_command_writes_a_table_and_a_sheet_in_one_order(grid, model, tmp_path):
    out = tmp_path / "found.csv"
    flags = [f"--workdir={grid / 'both'}", f"--images={grid / 'images'}", f"--out={out}"]
    command = ["find", *flags, "--like=3_3.png", "--more=blue", "--count=3"]
    assert main(command) == main(command) == 0
    header, best, *rest = csv.reader(out.read_text().splitlines())
    assert header == ["image", "distance", "red", "blue"] and len(rest) == 2
    assert best[0] == "3_5.png"
    np.testing.assert_allclose(np.float32(best[2:]), model.encode(grid / "images/3_5.png")[0], 1e-4)
    sheet = Image.open(tmp_path / "found.png")
    assert [sheet.getpixel((x, 120)) for x in (90, 270)] == [(120, 90, 120), (120, 90, 200)]
    Image.new("RGB", (4, 4)).save(tmp_path / "found.png")
    assert main(command) == 1 and Image.open(tmp_path / "found.png").size == (4, 4)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({}, "Say what to find"),
        ({"more": "red", "less": "blue"}, "not both"),
        ({"more": "rde"}, "Did you mean 'red'"),
        ({"like": "9_9.png"}, "neither a file nor a name"),
        ({"like": "3_3.png", "count": 0}, "must be positive"),
        ({"more": "red", "out": "found.png"}, "names the CSV"),
    ],
)
def test_a_bad_request_is_refused(grid, model, asked, message):
    with pytest.raises(wd.UserError, match=message):
        model.find(grid / "images", **asked)
