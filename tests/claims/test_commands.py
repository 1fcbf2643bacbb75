"""From a folder to a claim: `contrast`, `explain`, `encode --unlike`, the scale, and the kit."""

import csv
import json
import shutil
import warnings

import numpy as np
import pytest
from backbones import tiny_backbone
from PIL import Image

import weak_disentangle as wd
from weak_disentangle import files
from weak_disentangle.cli.main import main
from weak_disentangle.errors import Notice, UserError
from weak_disentangle.uses import familiar

pytestmark = pytest.mark.filterwarnings("ignore::weak_disentangle.errors.Notice")
COUNT = 120
PLANTS = np.arange(COUNT) // 3
SITES = np.where(PLANTS < 20, "north", "süd")
NAMES = [f"photos/{i}.png" for i in range(COUNT)]
_rng = np.random.default_rng(0)
WILTED = 0.6 * _rng.normal(size=40)[PLANTS] + 0.6 * _rng.normal(size=COUNT) + (SITES == "north")
KINDS = _rng.integers(2, size=COUNT)


def draw(path, wilted, kind, rng):
    """The top right corner shows how wilted it is, and the bottom left its kind."""
    pixels = rng.normal(128, 12, (6, 6, 3)).repeat(4, axis=0).repeat(4, axis=1)
    pixels[:6, -6:] = 115 + 35 * wilted
    pixels[-6:, :6] = (200, 60, 60) if kind else (60, 60, 200)
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path)


def read(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def train(root, workdir="run", **fields):
    given = {
        "data": str(root / "pairs.csv"),
        "table": str(root / "images.csv"),
        "specimen": "plant",
    }
    fields = {**given, "backbone": "pixels", "image_size": 16, **fields}
    return wd.train("photos", fields, workdir=root / workdir, quiet=True)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("study"), np.random.default_rng(1)
    for name, wilted, kind in zip(NAMES, WILTED, KINDS, strict=True):
        draw(root / name, wilted, kind, rng)
    for i in range(20):
        draw(root / f"new/{i}.png", rng.normal(), i % 2, rng)
    rows = []
    for a, b in (rng.choice(COUNT, 2, replace=False) for _ in range(260)):
        for judge in ("one", "two")[: 1 + (len(rows) < 60)]:
            more = WILTED[a] - WILTED[b] + 0.4 * rng.normal() > 0
            rows.append((NAMES[a], NAMES[b], "greater" if more else "less", "wilted", judge))
    for a, b in (rng.choice(COUNT, 2, replace=False) for _ in range(80)):
        rows.append(
            (NAMES[a], NAMES[b], "same" if KINDS[a] == KINDS[b] else "different", "kind", "")
        )
    files.write_csv(root / "pairs.csv", ("a", "b", "relation", "factor", "judge"), rows)
    columns = {"image": NAMES, "site": SITES, "plant": PLANTS, "year": 2023 + np.arange(COUNT) % 2}
    columns |= {"wilted": [None, *rng.random(COUNT - 1)], "plot": np.where(PLANTS == 0, "a", "b")}
    columns["rare"] = np.select([np.arange(COUNT) % 30 == k for k in (0, 1)], ["x", "y"], "")
    files.write_csv(root / "images.csv", list(columns), zip(*columns.values(), strict=True))
    return root


@pytest.fixture(scope="module")
def run(root):
    return train(root)


@pytest.fixture
def copied(run, root, tmp_path):
    return shutil.copytree(root, tmp_path / "study")


def test_contrast_prints_json_and_writes_what_a_paper_needs(run, root, tmp_path, capsys):
    flags = [f"--workdir={run.workdir}", "--factor=Wilted", "--by=site", f"--out={tmp_path}"]
    assert main(["contrast", *flags, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    (one,), truth = found["contrasts"], np.mean(WILTED[:60, None] > WILTED[60:])
    assert (one["a"], one["b"], one["specimens"]) == ("north", "süd", [20, 20])
    assert 0.5 < one["low"] < truth < one["high"] and one["worth"] > 1.3 * one["judgements"]
    assert found == json.loads((tmp_path / "wilted_by_site.json").read_bytes())
    assert float(read(tmp_path / "wilted_by_site.csv")[0]["low"]) == one["low"]
    assert len(read(tmp_path / "wilted_by_site_codes.csv")) == 40
    assert (tmp_path / "wilted_by_site.pdf").read_bytes().startswith(b"%PDF")
    assert b"angelopoulos2023" in (tmp_path / "wilted_by_site.bib").read_bytes()
    (tmp_path / "wilted_by_site.txt").write_bytes(b"In my own words.")
    with pytest.raises(UserError, match="is not as `contrast` left it"):
        run.contrast("wilted", "site", out=tmp_path)
    assert main(["contrast", *flags[:2], "--by=year", "--within=site"]) == 0
    assert "2023 and 2024 are not shown to differ in wilted" in capsys.readouterr().out


@pytest.mark.parametrize(
    "factor, by, message",
    [
        ("kind", "site", "has no more and less"),
        ("wilted", "folder", "has the one value 'photos'"),
        ("wilted", "wilted", "is a measurement"),
        ("wilted", "plot", "a has 1 specimen"),
        ("wilted", "rare", r"Too few judgements(.|\n)*judge .*--between=rare"),
        ("wilt", "site", "Did you mean 'wilted'"),
    ],
)
def test_what_cannot_be_compared_is_said(run, factor, by, message):
    with pytest.raises(UserError, match=message):
        run.contrast(factor, by)


def test_a_map_peaks_on_what_gives_the_factor_away(run, root, tmp_path):
    model = run.model()
    flags = [f"--workdir={run.workdir}", f"--images={root / 'new'}", f"--out={tmp_path}"]
    assert main(["explain", *flags, "--factor=wilted"]) == 0
    rows, maps = read(tmp_path / "wilted_maps.csv"), np.load(tmp_path / "wilted_maps.npy")
    assert all(float(x["peak_x"]) > 0.75 and float(x["peak_y"]) < 0.25 for x in rows)
    assert len(list(tmp_path.glob("wilted_map_*.png"))) == len(rows) == 20
    codes = model.encode(root / "new")[:, model.code_names.index("wilted")]
    assert [float(x["code"]) for x in rows] == pytest.approx(codes, abs=1e-4)
    # A map adds up to the code, less that of one end or the other.
    ends = codes - maps.sum(axis=(1, 2))
    assert np.ptp(ends[ends > 0]) < 0.02 and np.ptp(ends[ends < 0]) < 0.02
    kinds = model.explain(root / "new", "kind")
    assert (kinds.maps[:, -4:, :4].sum(axis=(1, 2)) > 0).all()
    assert kinds.maps.sum(axis=(1, 2)) == pytest.approx(kinds.codes, rel=0.2)  # Not linear.
    with pytest.raises(UserError, match="holds the images"):
        model.explain(root / "new", "wilted", out=root / "new")


@pytest.mark.parametrize(
    "write", [tiny_backbone.write, pytest.param(tiny_backbone.write_siglip, marks=pytest.mark.slow)]
)
def test_maps_work_through_a_network(root, tmp_path, write):
    lines = (root / "pairs.csv").read_bytes().splitlines(keepends=True)
    (root / "few.csv").write_bytes(b"".join(lines[:121]))
    fields = {"data": str(root / "few.csv"), "backbone": write(tmp_path / "network")}
    model = wd.train("photos", fields, workdir=tmp_path / "run", quiet=True).model()
    found = model.explain(root / "new", "wilted")
    assert found.codes == pytest.approx(model.encode(root / "new")[:, 0], abs=1e-3)
    assert np.mean((found.peaks[:, 0] > 0.66) & (found.peaks[:, 1] < 0.34)) >= 0.9


@pytest.mark.slow
def test_embeddings_from_a_file_have_no_maps_and_the_report_says_so(root, tmp_path):
    np.savez(tmp_path / "own.npz", names=NAMES, features=np.c_[WILTED, KINDS, PLANTS % 7])
    run = train(root, tmp_path / "run", backbone=None, features=str(tmp_path / "own.npz"))
    with pytest.raises(UserError, match="nothing says which part of an image"):
        run.model().explain(root / "photos", "wilted")
    assert b"There are no maps" in run.report().path.read_bytes()


def test_encode_counts_and_marks_images_that_are_unlike_the_judged_ones(copied, capsys):
    Image.new("RGB", (24, 24), "grey").save(copied / "new/blank.png")
    Image.open(copied / "new/0.png").rotate(90).save(copied / "new/turned.png")
    flags = [
        f"--workdir={copied / 'run'}",
        f"--images={copied / 'new'}",
        f"--out={copied / 'c.csv'}",
    ]
    assert main(["encode", *flags]) == 0
    assert "of 22 images are unlike the judged ones" in capsys.readouterr().err
    assert (
        "unlike" not in read(copied / "c.csv")[0] and read(copied / "c.csv")[0]["image"] == "0.png"
    )
    assert main(["encode", *flags, "--unlike", "--names=table"]) == 0
    found = {row["image"]: float(row["unlike"]) for row in read(copied / "c.csv")}
    assert found.pop("new/blank.png") > 1 and found.pop("new/turned.png") > 1
    assert np.sum(np.array(list(found.values())) > 1) <= 2


def test_a_run_that_saved_no_judged_images_reads_its_data_for_them(copied, monkeypatch, tmp_path):
    model = wd.load(copied / "run").model()
    expected = model.unlike(copied / "new")
    (model.folder / familiar.FILE).unlink()
    assert model.unlike(copied / "new") == pytest.approx(expected)
    monkeypatch.setenv("WEAK_DISENTANGLE_CACHE", str(tmp_path / "another"))
    (copied / "pairs.csv").unlink()
    with pytest.warns(Notice, match="The images were not checked"):
        assert model.write_codes(copied / "new", tmp_path / "codes.csv") == 20
    with pytest.raises(UserError, match="needs its data"):
        model.write_codes(copied / "new", tmp_path / "codes.csv", unlike=True)


def test_a_fit_on_half_the_images_can_take_the_scale_of_the_whole(run, root, tmp_path):
    rows = [x for x in read(root / "pairs.csv") if x["factor"] == "wilted"]
    rows = [x.values() for x in rows if {x["a"], x["b"]} <= set(NAMES[:60])][:40]
    (tmp_path / "photos").mkdir()
    photos = [shutil.copy(root / name, tmp_path / name) for name in NAMES[:60]]
    files.write_csv(tmp_path / "pairs.csv", ("a", "b", "relation", "factor", "judge"), rows)
    kept = train(tmp_path, table=None, specimen=None, scale_like=run.workdir).model()
    before = run.model().encode(photos)[:, -1]
    assert before.mean() > 0.3
    assert kept.encode(photos).mean() == pytest.approx(before.mean(), abs=0.08)


@pytest.mark.slow
def test_a_second_season_rescales_the_codes_unless_the_scale_is_kept(run, copied):
    rng, photos = np.random.default_rng(0), [copied / name for name in NAMES]
    for i in range(60):
        draw(copied / f"photos/later_{i}.png", 2 + 0.5 * rng.normal(), i % 2, rng)
    before = run.model().encode(photos)  # The code for wilted is the last.
    with pytest.warns(Notice, match=r"rescales the codes.*wilted: new = \S+ old - ") as told:
        refitted = train(copied).model()
    slope, offset = np.polyfit(before[:, -1], refitted.encode(photos)[:, -1], 1)
    assert offset < -0.2 and any(f"old - {-offset:.2f}" in str(x.message) for x in told)
    deviations = refitted.uncertainty(photos)[:, -1]
    for workdir, like in [("run", copied / "run"), ("other", run.workdir)]:
        kept = train(copied, workdir, scale_like=str(like)).model()
        after = kept.encode(photos)
        assert np.abs(after - before[:, -1:])[:, -1].mean() < 0.05
        assert kept.uncertainty(photos)[:, -1] == pytest.approx(deviations / slope, rel=0.02)
    assert np.corrcoef(after[:, 0], before[:, 0])[0, 1] > 0.9
    with pytest.raises(UserError, match="no run folder"):
        train(copied, scale_like="nowhere")


@pytest.mark.slow
def test_more_judgements_of_the_same_images_do_not_rescale(copied):
    with (copied / "pairs.csv").open("a") as file:
        file.write(f"{NAMES[0]},{NAMES[1]},greater,wilted,one\n")
    with warnings.catch_warnings(record=True, action="always") as told:
        train(copied)
    assert not [x for x in told if "rescales" in str(x.message)]


def test_the_report_writes_a_kit_that_outlasts_the_data_and_keeps_edits(copied):
    run, paper = wd.load(copied / "run"), copied / "run/paper"
    figures = run.report().figures
    for name in ("accuracy", "codes_against_factors", "images_by_code", "maps"):
        assert {f"{name}.pdf", f"{name}.png", f"{name}.csv"} <= set(figures)
    text, bibtex = ((paper / x).read_text("utf-8") for x in ("methods.txt", "references.bib"))
    for fact in (
        "in 120 images",
        "of 40 specimens, by 2 judges",
        "by specimen (plant)",
        "alpha is",
    ):
        assert fact in text
    assert wd.__version__ in text and "hayes2007" in bibtex and "dinov2" not in bibtex

    rows, model = read(paper / "images.csv"), run.model()
    assert [row["image"] for row in rows] == NAMES and [row["site"] for row in rows] == list(SITES)
    assert (rows[0]["year"], rows[0]["wilted_column"]) == ("2023", "")
    code, deviation, apart = (
        np.array([row[f"wilted{x}"] for row in rows], float) for x in ("", "_sd", "_out_of_fold")
    )
    column = model.code_names.index("wilted")
    assert code == pytest.approx(model.encode(copied / "photos")[:, column], abs=1e-4)
    assert (deviation > 0).all() and 0.95 < np.corrcoef(code, apart)[0, 1] < 0.99999

    table = (paper / "images.csv").read_bytes()
    (paper / "methods.txt").write_bytes(b"In my own words.")
    (paper / "images.csv").unlink()
    shutil.rmtree(copied / "photos")
    assert wd.load(copied / "run").report().figures == figures
    assert (paper / "methods.txt").read_bytes() == b"In my own words."
    assert (paper / "images.csv").read_bytes() == table
