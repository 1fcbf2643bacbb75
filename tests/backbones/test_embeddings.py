"""Users' own embeddings."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from weak_disentangle import files
from weak_disentangle.backbones import Extractor, attach
from weak_disentangle.datasets.load import load_dataset
from weak_disentangle.errors import Notice, UserError

VALUES = np.random.default_rng(0).normal(size=(10, 3)).astype(np.float32)
NAMES = [f"{i}.png" for i in range(10)]


def npz(folder, names=NAMES, values=VALUES, name="features.npz"):
    np.savez(folder / name, names=names, features=values)
    return str(folder / name)


def embedded(file, paths, names=None):
    chosen = Extractor.choose(features_file=str(file))
    return chosen.of_files(paths, names)[:, chosen.blocks["embedding"]]


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file["paths"], file["x"] = NAMES, VALUES


def write_csv(header):
    rows = [[name, *map(float, row)] for name, row in zip(NAMES, VALUES, strict=True)]
    return lambda path: files.write_csv(path, header, rows[::-1])


def write_parquet(**columns):
    return lambda path: parquet.write_table(pa.table({"file": NAMES, **columns}), path)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.npz", lambda path: np.savez(path, files=NAMES[::-1], vectors=VALUES[::-1])),
        ("a.npz", lambda path: np.savez(path, ids=range(10), embeddings=VALUES, labels=VALUES > 0)),
        ("a.npz", lambda path: np.savez(path, np.bytes_(NAMES), VALUES[..., None, None])),
        ("a.npz", lambda path: np.savez(path, **dict(zip(NAMES, VALUES, strict=True)))),
        ("a.h5", write_hdf5),
        ("a.csv", write_csv(["image", "f0", "f1", "f2"])),
        ("a.csv", write_csv(["", "0", "1", "2"])),
        ("a.parquet", write_parquet(embedding=VALUES.tolist())),
        ("a.parquet", write_parquet(**dict(zip("xyz", VALUES.T.tolist(), strict=True)))),
    ],
)
def test_each_layout_gives_each_image_its_row(tmp_path, photos, name, write):
    write(tmp_path / name)
    np.testing.assert_array_equal(embedded(tmp_path / name, photos), VALUES)


@pytest.mark.parametrize(
    "form", ["{}", "{}.PNG", "photos/{}.png", "/content/drive/photos/{}.png", r"C:\x\photos\{}.png"]
)
def test_names_may_be_written_as_another_machine_had_them(tmp_path, photos, form):
    file = npz(tmp_path, [form.format(i) for i in range(10)])
    np.testing.assert_array_equal(embedded(file, photos, [f"photos/{n}" for n in NAMES]), VALUES)


def test_folders_tell_images_of_one_name_apart(tmp_path, photos):
    other = shutil.copy(photos[1], tmp_path / "0.png")
    file = npz(tmp_path, [f"{tmp_path.name}/0.png", "photos/0.png"], VALUES[:2])
    np.testing.assert_array_equal(embedded(file, [photos[0], other]), VALUES[[1, 0]])
    with pytest.raises(UserError, match=r"'0\.png' could be"):
        embedded(npz(tmp_path), [photos[0], other])
    with pytest.raises(UserError, match="no row for 1 of"):
        embedded(npz(tmp_path, ["cats/0.png"], VALUES[:1]), photos[:1], ["photos/0.png"])


def test_bad_files_are_refused_with_the_cause(tmp_path, photos):
    def refused(message, file):
        with pytest.raises(UserError, match=message):
            Extractor.choose(features_file=str(file)).check(photos, NAMES)

    refused(r"no row for 2 of the 10 images: 8\.png, 9\.png", npz(tmp_path, NAMES[:8], VALUES[:8]))
    refused(
        r"NaN.* for 4\.png\. ", npz(tmp_path, values=np.where(VALUES[4, 1] == VALUES, np.nan, 1))
    )
    refused("2 different rows", npz(tmp_path, [*NAMES, "3.png"], VALUES[[*range(10), 0]]))
    refused("10 names and 9 rows", npz(tmp_path, values=VALUES[:9]))
    refused("pickle", npz(tmp_path, np.array(NAMES, object)))
    refused("There is no features file", tmp_path / "absent.npz")
    np.savez(tmp_path / "two.npz", names=NAMES, x=VALUES, y=VALUES)
    refused("any of x, y could be the features", tmp_path / "two.npz")
    np.save(tmp_path / "bare.npy", VALUES)
    refused("does not hold both file names and", tmp_path / "bare.npy")
    (tmp_path / "a.pt").touch()
    refused("pickle", tmp_path / "a.pt")


def test_a_run_knows_its_values_and_takes_another_file_for_new_images(tmp_path, photos):
    plain = load_dataset(str(Path(photos[0]).parent), 16)
    dataset = attach(plain, "dinov2-giant", npz(tmp_path))
    assert list(dataset.features.blocks) == ["embedding", "pixels", "contrast"]
    reordered = npz(tmp_path, NAMES[::-1], VALUES[::-1], "reordered.npz")
    doubled = npz(tmp_path, values=2 * VALUES, name="doubled.npz")
    assert attach(plain, None, reordered).fingerprint == dataset.fingerprint
    assert attach(plain, None, doubled).fingerprint != dataset.fingerprint

    recipe, new = (
        dataset.features.recipe,
        str(shutil.copytree(tmp_path / "photos", tmp_path / "new")),
    )
    np.testing.assert_array_equal(
        Extractor.from_recipe(recipe).of_files(photos), dataset.features.values
    )
    with pytest.warns(Notice, match="If they are other images"):
        Extractor.from_recipe(recipe).extract(new)
    np.testing.assert_array_equal(
        Extractor.from_recipe(recipe, None, doubled).extract(new)[1][:, :3], 2 * VALUES
    )
    with pytest.raises(UserError, match=r"2 features an image.*trained on 3"):
        Extractor.from_recipe(recipe, None, npz(tmp_path, values=VALUES[:, :2], name="narrow.npz"))
    with pytest.raises(UserError, match="matched by file name"):
        Extractor.from_recipe(recipe).extract(np.zeros((1, 16, 16, 3), np.uint8))


def test_columns_in_another_order_are_refused(tmp_path):
    write_csv(["image", "x", "y", "z"])(tmp_path / "old.csv")
    write_csv(["image", "x", "z", "y"])(tmp_path / "new.csv")
    recipe = Extractor.choose(features_file=str(tmp_path / "old.csv")).recipe
    with pytest.raises(UserError, match="'z' where training had 'y'"):
        Extractor.from_recipe(recipe, None, str(tmp_path / "new.csv"))
