"""Users' own embeddings."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from pyarrow import parquet

from weak_disentangle import files
from weak_disentangle.backbones import attach, choose, from_recipe
from weak_disentangle.backbones.blocks import blocks_of, columns_of
from weak_disentangle.datasets.load import load_dataset
from weak_disentangle.errors import Notice, UserError

VALUES = np.random.default_rng(0).normal(size=(10, 3)).astype(np.float32)
NAMES = [f"{i}.png" for i in range(10)]


def npz(folder, names=NAMES, values=VALUES, name="features.npz"):
    np.savez(folder / name, names=names, features=values)
    return str(folder / name)


def embedded(file, paths, names=None):
    chosen = choose(features_file=str(file))
    return chosen.features(paths, names)[:, columns_of(chosen.blocks)["embedding"]]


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
            choose(features_file=str(file)).check(photos, NAMES)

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
    kinds = [block.kind for block in blocks_of(dataset.features.recipe)]
    assert kinds == ["embedding", "pixels", "pixels"]
    reordered = npz(tmp_path, NAMES[::-1], VALUES[::-1], "reordered.npz")
    doubled = npz(tmp_path, values=2 * VALUES, name="doubled.npz")
    assert attach(plain, None, reordered).fingerprint == dataset.fingerprint
    assert attach(plain, None, doubled).fingerprint != dataset.fingerprint

    recipe, new = (
        dataset.features.recipe,
        str(shutil.copytree(tmp_path / "photos", tmp_path / "new")),
    )
    np.testing.assert_array_equal(from_recipe(recipe).features(photos), dataset.features.values)
    np.testing.assert_array_equal(from_recipe(recipe).extract(new)[1], dataset.features.values)
    for path in Path(new).iterdir():
        Image.open(path).rotate(180).save(path)
    np.testing.assert_array_equal(
        from_recipe(recipe, None, doubled).extract(new)[1][:, :3], 2 * VALUES
    )
    with pytest.raises(UserError, match=r"2 features an image.*trained on 3"):
        from_recipe(recipe, None, npz(tmp_path, values=VALUES[:, :2], name="narrow.npz"))
    with pytest.raises(UserError, match="matched by file name"):
        from_recipe(recipe).extract(np.zeros((1, 16, 16, 3), np.uint8))


def test_columns_in_another_order_are_refused(tmp_path):
    write_csv(["image", "x", "y", "z"])(tmp_path / "old.csv")
    write_csv(["image", "x", "z", "y"])(tmp_path / "new.csv")
    recipe = choose(features_file=str(tmp_path / "old.csv")).recipe
    with pytest.raises(UserError, match="'z' where training had 'y'"):
        from_recipe(recipe, None, str(tmp_path / "new.csv"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("file_names.txt", "".join(f"{name}\n" for name in NAMES).encode()),
        ("val.txt", ("\r\n".join(NAMES) + "\r\n\r\n").encode("utf-16")),
        ("Image list.TXT", "\n".join(f"C:\\x, y\\photos\\{n}" for n in NAMES).encode("utf-8-sig")),
        ("paths.csv", "\n".join(["kind,path", *(f"rock,{name}" for name in NAMES)]).encode()),
        ("names.csv", "\n".join(NAMES).encode()),
    ],
)
def test_a_bare_array_takes_its_names_from_the_list_beside_it(tmp_path, photos, name, content):
    np.save(tmp_path / "val.npy", VALUES)
    (tmp_path / name).write_bytes(content)
    for other in ("README.txt", "images.csv", "._names.txt"):
        (tmp_path / other).write_text("\n".join(NAMES[::-1]))
    with pytest.warns(Notice, match=f"{name} lists"):
        np.testing.assert_array_equal(embedded(tmp_path / "val.npy", photos, NAMES), VALUES)


def test_a_list_of_names_must_be_the_one_and_of_the_right_length(tmp_path):
    for part in ("val", "all"):
        np.save(tmp_path / f"{part}_features.npy", VALUES)
    (tmp_path / "train_names.txt").write_text("\n".join(NAMES))
    (tmp_path / "val_names.txt").write_text("\n".join(NAMES[1:]))
    with pytest.raises(UserError, match=r"val_names\.txt has 9 names.* 10 rows"):
        choose(features_file=str(tmp_path / "val_features.npy"))
    with pytest.raises(UserError, match=r"Any of train_names\.txt, val_names\.txt"):
        choose(features_file=str(tmp_path / "all_features.npy"))


@pytest.fixture
def trained(tmp_path, photos):
    """The recipe of a run on the first eight photographs, with a file that has all ten."""
    later = [shutil.move(path, tmp_path) for path in photos[8:]]
    dataset = attach(load_dataset(str(tmp_path / "photos"), 16), None, npz(tmp_path))
    for path in later:
        shutil.move(path, tmp_path / "photos")
    return dataset.features.recipe


def second_trip(photo, folder):
    """Another picture under the same name."""
    folder.mkdir(exist_ok=True)
    Image.open(photo).rotate(180).save(folder / Path(photo).name)
    return [str(folder / Path(photo).name)]


@pytest.mark.parametrize(("image", "released"), [(3, False), (9, False), (3, True)])
def test_another_image_of_the_same_name_does_not_get_its_row(trained, photos, image, released):
    recipe = {key: value for key, value in trained.items() if key != "rows" or not released}
    assert len(from_recipe(recipe).extract(photos)[0]) == 10
    with pytest.raises(UserError, match=rf"{image}\.png were written for other files"):
        from_recipe(recipe).extract(second_trip(photos[image], Path(photos[0]).parent / "trip2"))


def test_an_image_that_was_replaced_is_refused_unless_the_user_vouches(trained, photos):
    second_trip(photos[3], Path(photos[0]).parent)
    with pytest.raises(UserError, match=r"for \S*3\.png were written for other files"):
        from_recipe(trained).extract(photos)
    with pytest.warns(Notice, match="only for the same pictures"):
        from_recipe(trained, None, trained["file"]).extract(photos)


def test_a_file_may_grow_and_be_rounded_but_not_come_from_another_model(trained, photos, tmp_path):
    new = second_trip(photos[3], Path(photos[0]).parent / "trip2")
    npz(tmp_path, ["trip2/3.png", *NAMES], np.float16([[1, 2, 3], *VALUES]))
    np.testing.assert_array_equal(from_recipe(trained).features(new)[0, :3], [1, 2, 3])
    assert len(from_recipe(trained).features(photos)) == 10

    other = npz(tmp_path, values=np.random.default_rng(1).normal(size=VALUES.shape))
    for named in (None, other):
        with pytest.raises(UserError, match="as if another model made them"):
            from_recipe(trained, None, named).extract(photos)
    with pytest.raises(UserError, match="as if another model made them"):
        from_recipe(trained).extract(photos[9:])


def test_an_unknown_image_from_elsewhere_gets_its_row_with_a_warning(trained, photos, tmp_path):
    with pytest.warns(Notice, match="If they are other images"):
        from_recipe(trained).extract([shutil.move(photos[9], tmp_path)])
