import csv
import errno
import io
from pathlib import Path

import pytest

from weak_disentangle import files, storage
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


def deny(monkeypatch, method, times=10**6):
    """Makes a method of paths fail as on Windows, where a file is open in Excel."""
    allowed, calls = getattr(Path, method), iter(range(times))

    def denied(path, *args, **options):
        if next(calls, None) is not None:
            raise PermissionError(errno.EACCES, "Access is denied", str(path))
        return allowed(path, *args, **options)

    monkeypatch.setattr(Path, method, denied)


def test_an_open_file_or_a_read_only_folder_is_found_before_the_work(tmp_path, monkeypatch):
    (out := tmp_path / "codes.csv").write_text("old")
    for writable in (out, tmp_path / "new/deeper/codes.csv"):
        files.check_writable(writable)
    assert list(tmp_path.iterdir()) == [out] and out.read_text() == "old"
    with pytest.raises(UserError, match=r"Cannot write in .*codes\.csv"):
        files.check_writable(out / "inside.csv")
    with monkeypatch.context() as patch:
        deny(patch, "open")
        with pytest.raises(UserError, match=r"codes\.csv: it is open .* Excel.* Close it"):
            files.check_output(out, "encode", overwrite=True)
    deny(monkeypatch, "touch")
    with pytest.raises(UserError, match="a folder that you may write in"):
        files.check_output(tmp_path / "new/codes.csv", "encode")


def test_a_reader_is_waited_for_and_a_file_that_stays_open_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(files.time, "sleep", lambda seconds: None)
    deny(monkeypatch, "replace", times=2)
    files.write_bytes(out := tmp_path / "codes.csv", b"first")
    deny(monkeypatch, "replace")
    with pytest.raises(PermissionError, match=r"Excel.*codes\.csv"):
        files.write_bytes(out, b"second")
    assert list(tmp_path.iterdir()) == [out] and out.read_bytes() == b"first"


def test_a_csv_has_excels_mark_only_if_it_needs_one():
    plain, accented = (files.to_csv(["image"], [[name]]) for name in ("a.png", "é.png"))
    assert list(csv.DictReader(io.StringIO(plain.decode()))) == [{"image": "a.png"}]
    assert accented == "\ufeffimage\né.png\n".encode()
    pandas = pytest.importorskip("pandas")
    assert pandas.read_csv(io.BytesIO(accented))["image"].tolist() == ["é.png"]


def test_no_path_is_taken_for_a_pattern(tmp_path):
    files.write_bytes(tmp_path / "Study [2024]/a.png", b"")
    assert [path.name for path in storage.path(tmp_path / "Study [2024]").glob("*")] == ["a.png"]
    with pytest.raises(UserError, match="pattern"):
        storage.path("gs://bucket/Study [2024]")
