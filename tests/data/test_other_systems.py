"""Windows and macOS, by their documented behaviour: `ntpath`, and simulated errors."""

import ntpath
import os
import shlex
import subprocess
import types
from pathlib import Path, PureWindowsPath

import mslex
import pytest
from hypothesis import given
from hypothesis import strategies as st

from weak_disentangle.errors import UserError
from weak_disentangle.io import locations, shell, text
from weak_disentangle.io.csvfile import read_table
from weak_disentangle.judgements.importing.convert import import_table
from weak_disentangle.judgements.paths import Finder

WORDS = st.lists(st.text("ab é,;&|<>^%!$`'()#=\\:", min_size=1, max_size=8), max_size=3)


def in_shell(name, *words):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shell.shellingham, "detect_shell", lambda: (name, name))
        patch.setattr(shell, "_shell", shell._shell.__wrapped__)
        return shell.command(*words)


@given(WORDS)
def test_a_printed_command_splits_into_its_words(words):
    assert shlex.split(in_shell("zsh", *words))[1:] == words
    assert mslex.split(in_shell("cmd", *words))[1:] == words


@pytest.mark.parametrize(
    ("name", "word", "printed"),
    [
        ("cmd", r"--workdir=C:\runs\a", r"--workdir=C:\runs\a"),
        ("cmd", r"--workdir=C:\My runs\R&D", r'"--workdir=C:\My runs\R&D"'),
        ("pwsh", r"--config.data=D:\pairs.csv", r"--config.data=D:\pairs.csv"),
        ("powershell", r"\\nas\c$\Ann's ’24", r"'\\nas\c$\Ann''s ’’24'"),
        ("pwsh", "--answer=a,b", "'--answer=a,b'"),  # A bare comma makes a list.
    ],
)
def test_windows_shells_get_their_own_quotes(name, word, printed):
    assert in_shell(name, word) == f"weak-disentangle {printed}"


def test_a_real_shell_gets_the_words_back():
    words = ["a b", "$HOME", "it's", "`x`", "*"]
    line = shell.command("%s\\n", *words, program="printf")
    assert subprocess.check_output(["sh", "-c", line], text=True).splitlines() == words


@pytest.fixture
def windows(monkeypatch):
    """The modules that build paths see Windows' rules."""
    fake = types.SimpleNamespace(**vars(os) | {"path": ntpath, "sep": "\\"})
    for module in (locations, text):
        monkeypatch.setattr(module, "os", fake)


@pytest.mark.parametrize(
    ("folder", "path", "written"),
    [
        (r"C:\study", r"C:\study\img\1.png", "img/1.png"),
        (r"c:\Study", r"C:\study\img\1.png", "img/1.png"),
        (r"C:\study\tables", r"C:\photos\1.png", "../../photos/1.png"),
        (r"C:\study", r"D:\photos\1.png", "D:/photos/1.png"),
        (r"C:\study", r"\\nas\lab\1.png", "//nas/lab/1.png"),
    ],
)
def test_a_path_is_relative_unless_it_is_on_another_drive(windows, folder, path, written):
    assert locations.path_from(PureWindowsPath(folder), PureWindowsPath(path)) == written
    assert text.name_within(PureWindowsPath(folder), path) == written


def test_a_path_that_climbs_does_so_from_where_a_link_points(tmp_path):
    (tmp_path / "deep/er").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "deep/er")
    assert locations.path_from(tmp_path / "link", tmp_path / "1.png") == "../../1.png"
    assert locations.path_from(tmp_path, tmp_path / "link/1.png") == "link/1.png"
    assert locations.path_from(tmp_path, tmp_path / "link/../1.png") == "deep/1.png"


def test_a_file_is_known_by_what_it_is_and_not_by_its_spelling(tmp_path):
    (tmp_path / "Photos").mkdir()
    (tmp_path / "pictures").symlink_to("Photos")  # Another spelling, as photos is on macOS.
    for name in ("1.png", "2.png"):
        (tmp_path / "Photos" / name).touch()
    os.link(tmp_path / "Photos/1.png", tmp_path / "Photos/copy.png")
    keys = [
        locations.identity(tmp_path / "Photos" / n) for n in ("1.png", "2.png", "copy.png", "x")
    ]
    assert len(set(keys)) == 4
    assert locations.identity(tmp_path / "pictures/1.png") == keys[0]


def test_a_name_that_is_not_utf8_is_shown_part_by_part():
    assert text.readable(os.fsdecode("été/".encode() + b"caf\xe9\x82.png")) == "été/café\x82.png"


def test_two_spellings_of_a_path_are_one_image_only_if_they_are_one_file(tmp_path):
    for name in ("Photos/1.png", "Photos/2.png", "PHOTOS/1.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    if not (tmp_path / "photos").exists():
        (tmp_path / "photos").symlink_to("Photos")  # As macOS and Windows would have it.
    cells = ["Photos/1.png", tmp_path / "photos/1.png", "PHOTOS/1.png", tmp_path / "photos/2.png"]
    (tmp_path / "t.csv").write_text("image,x\n" + "".join(f"{cell},1\n" for cell in cells))
    finder = Finder()
    first, again, other, _ = finder.column(read_table(tmp_path / "t.csv"), 0)
    assert first == again and not finder.neighbours()
    assert (other == first) == (tmp_path / "PHOTOS").samefile(tmp_path / "Photos")


def test_an_import_names_images_on_another_drive_in_full(tmp_path, monkeypatch):
    def relpath(path, start):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    (tmp_path / "img").mkdir()
    (tmp_path / "img/1.png").touch()
    (tmp_path / "t.csv").write_text("image,size\n1,5\n")
    monkeypatch.setattr(os.path, "relpath", relpath)
    import_table(tmp_path / "t.csv", tmp_path / "img", tmp_path / "out.csv")
    [cell] = read_table(tmp_path / "out.csv").text("image")
    assert cell == (tmp_path / "img/1.png").as_posix()
    assert Finder().find(str(tmp_path), cell) == str(tmp_path / "img/1.png")


def test_an_import_stops_at_once_for_an_output_that_excel_holds(tmp_path, monkeypatch):
    def held(path, mode="r", *args, **options):
        if path.name == "out.csv" and mode != "rb":
            raise PermissionError(13, "Permission denied", str(path))
        return opened(path, mode, *args, **options)

    (tmp_path / "out.csv").write_text("earlier")
    opened = Path.open
    monkeypatch.setattr(Path, "open", held)
    with pytest.raises(UserError, match=r"out\.csv.*Close it"):  # The table is not even looked for.
        import_table(tmp_path / "t.csv", tmp_path, tmp_path / "out.csv", overwrite=True)
