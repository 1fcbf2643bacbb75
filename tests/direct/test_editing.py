import numpy as np
import pytest
from PIL import Image

import weak_disentangle as wd
from weak_disentangle.cli.main import main
from weak_disentangle.methods.direct.method import decibels


def test_like_takes_one_factor_and_keeps_the_others(run, squares):
    model, images = run.model(), squares[:, 0, 1]
    assert (
        decibels(model.edit(images, "colour", like=squares[3, 2, 3]), squares[:, 2, 1] / 255) > 25
    )
    each = model.edit(images, 2, like=squares[0, 1, :])
    assert decibels(each, squares[np.arange(4), 0, np.arange(4)] / 255) > 25


def test_by_moves_one_factor_and_by_zero_reconstructs(run, squares):
    model, images = run.model(), squares[2, :, 1]
    np.testing.assert_array_equal(model.edit(images, "row", by=0), model.reconstruct(images))
    # With `by` at the gap between their codes, one row becomes the other.
    here, there = model.infer(squares[[2, 0], 0, 1])[:, 0]
    assert decibels(model.edit(images, "row", by=there - here), squares[0, :, 1] / 255) > 25


@pytest.mark.parametrize(
    ("factor", "how", "message"),
    [
        ("color", {}, "Did you mean 'colour'"),
        ("row", {"by": float("nan")}, "standard deviations"),
        ("row", {"by": 1, "like": np.zeros((1, 16, 16, 3))}, "not both"),
        ("row", {"like": np.zeros((2, 16, 16, 3))}, "one for each of the 3"),
    ],
)
def test_mistakes_are_named(run, squares, factor, how, message):
    with pytest.raises(wd.UserError, match=message):
        run.model().edit(squares[0, :, 0], factor, **how)


def test_the_command_writes_edits_and_replaces_nothing(run, squares, tmp_path):
    (tmp_path / "in").mkdir()
    Image.fromarray(squares[1, 0, 1]).resize((64, 64), 0).save(tmp_path / "in" / "a.png")
    Image.fromarray(squares[3, 1, 0]).save(tmp_path / "green.png")
    flags = [f"--workdir={run.folder.path}", f"--images={tmp_path / 'in'}", "--factor=colour"]
    command = ["edit", *flags, f"--like={tmp_path / 'green.png'}"]
    assert main([*command, f"--out={tmp_path / 'out'}"]) == 0
    written = np.asarray(Image.open(tmp_path / "out" / "a.png"))
    assert decibels(written / 255, squares[1, 1, 1] / 255) > 25
    assert main([*command, f"--out={tmp_path / 'out'}"]) != 0
    assert main([*command, f"--out={tmp_path / 'in'}", "--overwrite"]) != 0
