import pytest

from weak_disentangle import files
from weak_disentangle.errors import UserError


def test_a_command_replaces_only_its_own_unchanged_output(tmp_path):
    out = tmp_path / "codes.csv"
    files.check_output(out, "encode")
    files.write_output(out, b"image,size\n1.png,0.5\n", "encode")
    files.check_output(out, "encode")
    with pytest.raises(UserError, match="--overwrite"):
        files.check_output(out, "find")
    out.write_bytes(b"image,size\n1.png,0.6\n")
    with pytest.raises(UserError, match="untouched"):
        files.check_output(out, "encode")
    files.check_output(out, "encode", overwrite=True)
    with pytest.raises(UserError, match="is a folder"):
        files.check_output(tmp_path, "encode", overwrite=True)


def test_a_replaced_file_keeps_its_permissions_and_leaves_no_draft(tmp_path):
    path = tmp_path / "pairs.csv"
    path.write_text("old")
    path.chmod(0o600)
    files.write_bytes(path, b"new", durable=True)
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)
    assert list(tmp_path.iterdir()) == [path]
