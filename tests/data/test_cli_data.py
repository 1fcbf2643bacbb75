import json

import numpy as np
import pytest
from PIL import Image

from weak_disentangle.cli.main import main
from weak_disentangle.datasets import preview
from weak_disentangle.datasets.builtin import example
from weak_disentangle.datasets.load import load_dataset


def as_json(capsys, *arguments):
    capsys.readouterr()
    assert main(["data", *map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_info_gives_the_shape_as_stored(tmp_path, capsys):
    np.savez(tmp_path / "grid.npz", images=np.zeros((2, 3, 4, 10, 12), np.float32))
    facts = as_json(capsys, "info", tmp_path / "grid.npz")
    assert facts["factors"] == ["factor_0", "factor_1"] and facts["sizes"] == [2, 3]
    assert (facts["images"], facts["shape"]) == (6, [10, 12, 4])


def test_list_and_info_download_nothing(capsys):
    here = {each["name"]: each["available"] for each in as_json(capsys, "list")["datasets"]}
    assert here["scene"] and not here["shapes3d"]
    assert as_json(capsys, "info", "cars3d")["sizes"] == [4, 24, 183]
    assert main(["data", "info", "shapes3d"]) == 0
    assert "3dshapes.h5 from https://" in capsys.readouterr().err


def test_fetch_finds_what_is_there_and_refuses_unknown_names(tmp_path, capsys):
    (tmp_path / "3dshapes.h5").touch()
    assert main(["data", "fetch", "shapes3d", f"--data_dir={tmp_path}"]) == 0
    assert capsys.readouterr().out == f"{tmp_path / '3dshapes.h5'}\n"
    assert main(["data", "fetch", "shapes"]) == 1
    assert "Did you mean 'shapes3d'" in capsys.readouterr().err


def test_the_example_loads_without_a_warning_and_previews(tmp_path, capsys, monkeypatch):
    for name, count in {"IMAGES": 100, "NEW_IMAGES": 5, "PAIRS": 150}.items():
        monkeypatch.setattr(example, name, count)
    monkeypatch.chdir(tmp_path)
    assert main(["data", "example", "."]) == 0
    assert main(["data", "info", "pairs.csv"]) == main(["data", "preview", "pairs.csv"]) == 0
    assert "warning" not in capsys.readouterr().err
    for name in ("0_colour.png", "1_size.png"):
        with Image.open(tmp_path / "preview" / name) as sheet:
            assert np.asarray(sheet).std() > 30
    facts = as_json(capsys, "info", "pairs.csv")
    assert (facts["images"], facts["supervision"]["sets"]) == (100, "share=colour rank=size")
    assert main(["data", "example", "."]) == 1
    assert "not empty" in capsys.readouterr().err


@pytest.mark.parametrize("k", [0, 4])
def test_a_row_of_a_grid_s_contact_sheet_varies_one_factor(k):
    scene = load_dataset("scene", 8)
    (panel,) = preview.panels(scene, k, np.random.default_rng(0))
    factors = scene.factors[panel.rows]
    assert (factors[..., k] == np.arange(scene.sizes[k])).all()
    assert not np.ptp(np.delete(factors, k, axis=-1), axis=1).any()


def test_a_preview_replaces_an_earlier_one_and_no_other_file(tmp_path, capsys):
    Image.new("L", (8, 8), 9).save(tmp_path / "images.png")
    np.save(tmp_path / "a.npy", np.full((3, 8, 8), 99, np.uint8))
    before = (tmp_path / "images.png").read_bytes()
    command = ["data", "preview", str(tmp_path / "a.npy"), f"--out={tmp_path}"]
    assert main(command) == 1 and (tmp_path / "images.png").read_bytes() == before
    assert "--overwrite" in capsys.readouterr().err
    assert main([*command, "--overwrite"]) == main(command) == 0
