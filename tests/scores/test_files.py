"""The `score` command: files as people save them, the roles of columns, and joining two files."""

import json
import zipfile

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from weak_disentangle import files
from weak_disentangle.cli import score as command
from weak_disentangle.cli.main import main
from weak_disentangle.errors import Notice
from weak_disentangle.scores import columns
from weak_disentangle.scores.reading import score_files

FACTORS = np.indices((3, 4, 5)).reshape(3, -1).T
CODES = (FACTORS @ (np.eye(3) + 0.1) + np.sin(np.arange(180).reshape(60, 3)) / 9).round(4)
ROWS = [["z0", "z1", "z2", "a", "b", "c"]] + [
    [*map(str, z), *map(str, s)] for z, s in zip(CODES, FACTORS, strict=True)
]
CLEAN = "".join(",".join(row) + "\n" for row in ROWS)
SAVED = {
    "clean": CLEAN,
    "european": CLEAN.replace(",", ";").replace(".", ","),
    "byte-order mark": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title and blank rows": "My codes\n\n" + CLEAN.replace("\n", "\n\n"),
    "pandas index": "".join(f"{i - 1 if i else ''},{','.join(r)}\n" for i, r in enumerate(ROWS)),
    "reset index": "".join(f"{i if i else 'index'},{','.join(r)}\n" for i, r in enumerate(ROWS)),
}


@pytest.fixture
def score(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main(["score", "--metrics=mig", "--json", *arguments])
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out)

    return run


@pytest.mark.parametrize("form", SAVED)
def test_a_csv_as_people_save_it_scores_like_an_npz(score, tmp_path, form):
    np.savez("all.npz", codes=CODES, factors=FACTORS, factor_names=["a", "b", "c"])
    (tmp_path / "all.csv").write_bytes(SAVED[form].encode())
    assert score("all.csv") == score("all.npz") and score("all.csv")["factors"] == ["a", "b", "c"]


def test_two_files_of_any_kind(score):
    np.savez("all.npz", codes=CODES, factors=FACTORS)
    np.save("codes.npy", CODES)
    np.savetxt("factors.csv", FACTORS, delimiter=",")
    assert score("--codes=codes.npy", "--factors=factors.csv") == score("all.npz")
    assert score("--codes=all.npz", "--factors=all.npz") == score("all.npz")


def test_rows_are_matched_by_image_name(score, tmp_path):
    def write(name, columns, order):
        lines = [",".join([f"{i}.png" if i else "image", *ROWS[i][columns]]) for i in [0, *order]]
        (tmp_path / name).write_text("\n".join(lines))

    write("all.csv", slice(6), range(1, 61))
    write("factors.csv", slice(3, 6), range(1, 61))
    write("codes.csv", slice(3), range(60, 0, -1))
    assert score("--codes=codes.csv", "--factors=factors.csv") == score("all.csv")
    write("codes.csv", slice(3), range(2, 61))
    assert "'1.png'" in score("--codes=codes.csv", "--factors=factors.csv")


def test_mistakes_are_named(score, tmp_path):
    np.savez("keys.npz", mine=CODES, factors=FACTORS)
    np.savez("short.npz", codes=CODES[:50], factors=FACTORS)
    np.savez("pickled.npz", codes=CODES, factors=FACTORS.astype(object))
    (tmp_path / "cut.npz").write_bytes((tmp_path / "short.npz").read_bytes()[:500])
    (tmp_path / "nan.csv").write_text(CLEAN.replace(ROWS[3][0], "nan", 1))
    (tmp_path / "unnamed.csv").write_text(CLEAN.replace("z", "q"))
    for name, message in {
        "keys.npz": "It holds: mine, factors",
        "short.npz": "50 rows of codes and 60",
        "pickled.npz": "pickle",
        "cut.npz": "damaged",
        "nan.csv": "line 4",
        "unnamed.csv": "z0, z1",
        "absent.npz": "no file",
        "--codes=short.npz": "both",
    }.items():
        assert message in score(name)


def test_the_table_shows_the_match_and_keeps_names_as_text(tmp_path, capsys):
    names = ["[red]a", "[/b]", ":smile:"]
    np.savez(tmp_path / "x.npz", codes=CODES[:, [2, 0, 1, 1]], factors=FACTORS, factor_names=names)
    assert main(["score", str(tmp_path / "x.npz"), "--metrics=quick"]) == 0
    printed = capsys.readouterr().out
    starts = [line.split()[:2] for line in printed.splitlines()]
    assert ["[red]a", "z1"] in starts and [":smile:", "z0"] in starts
    assert "unmatched code" in printed and "ceiling" in printed


def write(path, header, *blocks):
    np.savetxt(path, np.column_stack(blocks), "%.6g", ",", header=header, comments="")


@pytest.mark.parametrize(
    ("header", "codes", "factors"),
    [
        ("z0 z1 x_pos z_pos", "z0 z1", "x_pos z_pos"),
        ("z_size z_hue size hue", "z_size z_hue", "size hue"),
        ("z_size x_pos y_pos z_pos", "z_size", "x_pos y_pos z_pos"),
        ("code_0 code_extra Var1 sigma", "code_0 code_extra", "Var1 sigma"),
        ("z_mean_0 z_log_var_0 z_pos", "z_mean_0", "z_pos"),
        ("mu0 mu1 logvar0 logvar1 a a_sd", "mu0 mu1", "a a_sd"),
        ("mu_0 sigma_0 blur_sigma", "mu_0", "blur_sigma"),
    ],
)
def test_roles_follow_the_names(header, codes, factors, recwarn):
    assert columns.roles(header.split(), [], []) == (codes.split(), factors.split())
    assert len(recwarn) == (len(f"{codes} {factors}") < len(header))


@pytest.mark.filterwarnings("ignore::weak_disentangle.errors.Notice")
@given(st.lists(st.text("zxy_01*,[=/", min_size=1, max_size=4), min_size=2, unique=True), st.data())
def test_any_column_can_be_chosen_and_has_one_role(names, data):
    wanted = data.draw(st.sampled_from(names))
    assert columns.chosen(wanted, names) == [wanted]
    codes, factors = columns.roles(names, [], [wanted])
    assert factors == [wanted] and wanted not in codes
    codes, factors = columns.roles(names, [wanted], [])
    assert codes == [wanted] and wanted not in factors


def test_roles_are_printed_and_flags_choose_them(score, capsys):
    header = "z_mean_0,z_mean_1,z_mean_2,z_log_var_0,z_log_var_1,z_log_var_2,a,b,c"
    write("vae.csv", header, CODES, -CODES / 9, FACTORS)
    assert main(["score", "vae.csv", "--metrics=none"]) == 0
    printed = capsys.readouterr()
    assert "Codes: z_mean_0, z_mean_1, z_mean_2 (from" in printed.out
    assert "Factors: a, b, c (from" in printed.out and "Not scored: z_log_var_0" in printed.out
    assert "variances" in printed.err and "--code_columns" in printed.err
    chosen = score("vae.csv", "--code_columns=z_log*", "--factor_columns=c,a")
    assert chosen["match"] == {"c": [2], "a": [0]} and chosen["codes"][0] == "z_log_var_0"
    assert "Did you mean 'z_mean_0'" in score("vae.csv", "--code_columns=zmean_0")
    assert "both" in score("vae.csv", "--code_columns=a,b", "--factor_columns=b")


def test_flags_choose_arrays_and_their_columns(score):
    np.savez("vae.npz", mu=CODES, logvar=-CODES, y=FACTORS)
    np.savez("all.npz", codes=CODES, factors=FACTORS)
    assert score("vae.npz", "--code_columns=mu", "--factor_columns=y") == score("all.npz")
    assert score("all.npz", "--code_columns=z2,z0")["match"]["factor_2"] == [0]


def test_factors_that_have_a_code_are_scored(score):
    write("codes.csv", "a,b", FACTORS[:, :2])
    write("factors.csv", "a,b,c", FACTORS)
    found = score("--codes=codes.csv", "--factors=factors.csv")["consistency"]
    assert [one["value"] for one in found] == [1, 1, None] and "no code" in found[2]["why"]


def test_arrays_as_frameworks_save_them(score):
    rounded = CODES.astype(ml_dtypes.bfloat16)
    np.savez("plain.npz", codes=rounded.astype(np.float32), factors=FACTORS)
    np.savez("half.npz", codes=rounded[..., None, None], factors=FACTORS)
    assert score("half.npz") == score("plain.npz")
    with zipfile.ZipFile("codes.pt", "w") as archive:
        archive.writestr("codes/data.pkl", b"\x80\x02")
    assert "torch.save" in score("codes.pt")


def test_a_join_reads_encodes_names_and_counts_what_it_leaves_out(tmp_path):
    names, told = [f"{i - 5}.png" for i in range(62)], []
    rows = [[name, *CODES[i % 60], 0.1] for i, name in enumerate(names)]
    files.write_csv(tmp_path / "codes.csv", ["image", "a", "b", "c", "a_sd"], rows[::-1])
    lines = [f"{name},{a},{b},{c}" for name, (a, b, c) in zip(names, FACTORS, strict=False)]
    (tmp_path / "labels.csv").write_text("\n".join(["image,a,b,c", *lines]))
    paths = {"codes": tmp_path / "codes.csv", "factors": tmp_path / "labels.csv"}
    assert "'-5.png" in paths["codes"].read_text()
    with pytest.warns(Notice) as notices:
        result = score_files(**paths, metrics="none", describe=told.append)
    assert "a_sd" in str(notices[0].message) and "2 images" in str(notices[1].message)
    assert told[-2:] == ["Not scored: image, a_sd", "Rows are matched by image name."]
    assert result["rows"] == 60 and min(one["value"] for one in result["consistency"]) > 0.8


def test_unknown_labels_are_counted(score, tmp_path):
    (tmp_path / "gaps.csv").write_text(CLEAN.replace(",4\n", ",\n"))
    assert score("gaps.csv")["unlabelled"] == {"c": 12}


def test_progress_shows_without_a_terminal(tmp_path, capsys, monkeypatch):
    np.savez(tmp_path / "all.npz", codes=CODES, factors=FACTORS)
    monkeypatch.setattr(command, "_LOG_EVERY", 0)
    assert main(["score", str(tmp_path / "all.npz"), "--metrics=irs", "--json"]) == 0
    printed = capsys.readouterr()
    assert "scoring irs, run 2 of 8, factor 3 of 3" in printed.err and json.loads(printed.out)


def test_the_flag_names_the_encoding_of_a_table(tmp_path, capsys):
    (tmp_path / "old.csv").write_text(CLEAN.replace(",c\n", ",размер\n"), "cp1251")
    flags = ["--metrics=none", "--encoding=cp1251", "--json"]
    assert main(["score", str(tmp_path / "old.csv"), *flags]) == 0
    assert json.loads(capsys.readouterr().out)["factors"][-1] == "размер"
    assert main(["guarantees", f"--factors={tmp_path / 'old.csv'}", *flags[1:]]) == 0
    assert "размер" in json.dumps(json.loads(capsys.readouterr().out), ensure_ascii=False)


def test_remarks_are_no_factor_and_shuffled_codes_are_noticed(tmp_path):
    header, *rows = CLEAN.replace("z0,z1", "z1,z0").splitlines()
    noted = [f"{row},{'blurred' if i % 2 else 'fine'}" for i, row in enumerate(rows)]
    (tmp_path / "t.csv").write_text("\n".join([f"{header},Remarks", *noted]))
    with pytest.warns(Notice, match="not by number: z1, z0"):
        result = score_files(tmp_path / "t.csv", metrics="none", align="order")
    assert result["factors"] == ["a", "b", "c"]
