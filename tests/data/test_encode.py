import shutil

import numpy as np
import pytest
import tiny
from PIL import Image

import weak_disentangle as wd
from weak_disentangle.cli.main import main
from weak_disentangle.io.csvfile import read_table

SIZES = [(20, 30), (64, 64), (9, 5)]


@pytest.fixture(scope="module")
def trained(gan_folder):
    return wd.load(gan_folder)


def write_images(folder, count):
    rng = np.random.default_rng(0)
    folder.mkdir()
    for i in range(count):
        pixels = rng.integers(256, size=(4, 4, 3), dtype=np.uint8)
        Image.fromarray(pixels).resize(SIZES[i % 3]).save(folder / f"{i}.png")


def encode(run, images, out, *flags):
    return main(
        ["encode", f"--workdir={run.workdir}", f"--images={images}", f"--out={out}", *flags]
    )


def test_an_array_s_rows_get_the_model_s_codes(trained, tmp_path):
    images = np.rint(trained.dataset.images.read(np.arange(5) * 9999) * 255).astype(np.uint8)
    np.save(tmp_path / "a.npy", images)
    assert encode(trained, tmp_path / "a.npy", tmp_path / "codes.csv") == 0
    table = read_table(tmp_path / "codes.csv")
    assert table.header == ("image", *trained.factor_names) and table.text(0) == list("01234")
    expected = trained.model().encode(images)
    np.testing.assert_allclose(table.numbers(trained.factor_names), expected, atol=1e-6)


@pytest.mark.slow
def test_new_images_are_fitted_as_in_training_even_once_the_data_is_gone(tmp_path):
    write_images(tmp_path / "img", 12)
    rows = [f"img/{a}.png,img/{b}.png,greater,size" for a in range(12) for b in range(a)]
    (tmp_path / "pairs.csv").write_text("\n".join(["a,b,relation,factor", *rows]))
    run = tiny.train(tmp_path / "run", "mixed", data=str(tmp_path / "pairs.csv"), fit="pad")
    expected = run.model().encode(run.dataset.images.read(np.arange(12)))
    shutil.move(tmp_path / "img", tmp_path / "new")
    assert encode(run, tmp_path / "new", tmp_path / "codes.csv") == 0
    table = read_table(tmp_path / "codes.csv")
    assert table.text("image") == [f"{i}.png" for i in range(12)]
    np.testing.assert_allclose(table.numbers(["size"]), expected[:, :1], atol=1e-6)


def test_mistakes_are_refused_and_overwrite_nothing(trained, tmp_path, capsys):
    write_images(tmp_path / "img", 1)
    picture, out = tmp_path / "img/0.png", tmp_path / "codes.csv"
    before = picture.read_bytes()
    assert encode(trained, picture, out, "--member=nobody") == 1
    assert encode(trained, tmp_path / "none", out) == 1
    assert encode(trained, picture, picture) == 1
    messages = capsys.readouterr().err
    assert all(part in messages for part in ("Unknown member", "no file or folder", "not a CSV"))
    assert picture.read_bytes() == before and not out.exists()
