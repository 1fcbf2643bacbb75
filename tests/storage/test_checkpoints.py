import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from weak_disentangle import UserError, files
from weak_disentangle.errors import Notice
from weak_disentangle.runs.checkpoints import Checkpoints, read_arrays, write_arrays

TYPES = st.sampled_from(
    ["bool", "uint8", "uint32", "int32", "int64", "float16", "float32", "float64"]
)
ARRAYS = arrays.arrays(TYPES, arrays.array_shapes(min_dims=0, min_side=0)).map(np.transpose)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("arrays") / "state.safetensors"


@given(state=st.dictionaries(st.text("ab./é", max_size=4), ARRAYS, min_size=1, max_size=3))
def test_any_arrays_come_back_as_they_were_and_the_library_reads_them(file, state):
    write_arrays(file, state)
    for restored in (read_arrays(file), safetensors.numpy.load_file(file)):
        assert restored.keys() == state.keys()
        for name, x in state.items():
            np.testing.assert_array_equal(restored[name], x, strict=True)


def test_a_tree_comes_back_in_the_form_of_its_template(tmp_path):
    state = {"layers": [np.arange(3).astype(jnp.bfloat16), np.zeros((0, 2))], "count": np.int32(7)}
    Checkpoints(tmp_path).save(5, state)
    step, restored = Checkpoints(tmp_path).restore(state)
    assert (step, restored["count"], restored["layers"][0].tolist()) == (5, 7, [0, 1, 2])
    assert restored["layers"][0].dtype == jnp.bfloat16
    with pytest.raises(UserError, match="does not fit"):
        Checkpoints(tmp_path).restore(state | {"count": np.zeros(2)})


def test_no_change_of_one_byte_and_no_cut_gives_other_arrays(file):
    write_arrays(file, {"b": np.ones(2, np.float32), "w": np.arange(6.0).reshape(2, 3)})
    sound = file.read_bytes()
    for at, byte in enumerate(sound):
        for content in (sound[:at], sound[:at] + bytes([byte ^ 0x10]) + sound[at + 1 :]):
            file.write_bytes(content)
            assert read_arrays(file) is None


def test_two_are_kept_and_a_damaged_one_gives_way_to_the_one_before(tmp_path):
    checkpoints = Checkpoints(tmp_path)
    files.write_bytes(checkpoints.folder / ".0a1b.tmp", b"what a killed save left")
    files.write_bytes(checkpoints.folder / "notes.txt", b"a user's")
    for step in (1, 2, 3):
        checkpoints.save(step, {"w": np.full(2, step)})
    names = {path.name for path in checkpoints.folder.iterdir()}
    assert names == {"2.safetensors", "3.safetensors", "notes.txt"}
    (checkpoints.folder / "3.safetensors").write_bytes(b"")
    with pytest.warns(Notice, match="step 3 .* is damaged"):
        assert checkpoints.newest() == 2


def test_a_save_that_does_not_read_back_is_an_error_and_discards_nothing(tmp_path, monkeypatch):
    checkpoints, write = Checkpoints(tmp_path), files.write_bytes
    for step in (1, 2):
        checkpoints.save(step, {"w": np.ones(1)})
    monkeypatch.setattr(files, "write_bytes", lambda path, content, **_: write(path, content[:-1]))
    with pytest.raises(UserError, match="does not read back"):
        checkpoints.save(3, {"w": np.ones(1)})
    assert {1, 2} <= set(checkpoints.steps())


def test_a_newer_format_is_not_taken_for_damage(file):
    safetensors.numpy.save_file({"w": np.ones(1)}, file, {"format": "3"})
    with pytest.raises(UserError, match="upgrade"):
        read_arrays(file)


def test_a_full_disk_gives_one_message_and_loses_nothing(tmp_path):
    resource = pytest.importorskip("resource", reason="a limit on file sizes stands in for it")
    checkpoints, limits = Checkpoints(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    checkpoints.save(1, {"w": np.ones(1)})
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(UserError, match=r"2\.safetensors.*If the disk is full"):
            checkpoints.save(2, {"w": np.ones(1000)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in checkpoints.folder.iterdir()] == ["1.safetensors"]
