"""Writes a user's project as release f72dd9b leaves it, and what it computes there, as an archive.

    git worktree add /tmp/release f72dd9b
    cd /tmp/release && PYTHONPATH=.:tests python PATH/TO/make_f72dd9b.py PATH/TO/f72dd9b.tar.xz

An archive is made once, by the release that it pins, and never again.
"""

import contextlib
import io
import json
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import requests
import surface
from features import tiny_backbone
from PIL import Image

import weak_disentangle as wd
from weak_disentangle.cli.main import main as command

COUNT = 60
RNG = np.random.default_rng(0)
SIZE, COLOUR = RNG.random(COUNT), RNG.integers(3, size=COUNT)
NAMES = [f"images/{i:02}.{'png' if i % 4 else 'jpg'}" for i in range(COUNT)]
STEPPED = {"method": "direct", "image_size": 16, "batch_size": 8, "steps": 10, "log_every": 5}
RUNS = {  # All but `pixels` and `direct` have one factor.
    "photos": ("photos", {"data": "size.csv", "backbone": "backbone"}),
    "pixels": ("photos", {"data": "judged.csv", "backbone": "pixels"}),
    "features": ("photos", {"data": "colour.csv", "features": "features.npz"}),
    "imported": ("photos", {"data": "imported.csv", "backbone": "pixels"}),
    "direct": ("mixed", STEPPED | {"data": "both.csv", "checkpoint_every": 10}),
}


def disc(size, colour):
    y, x = np.mgrid[-1:1:18j, -1.3:1.3:24j]
    image = np.full((18, 24, 3), RNG.integers(60), np.uint8)
    image[np.hypot(x - RNG.uniform(-0.1, 0.1), y) < 0.3 + 0.6 * size, colour] = 255
    return Image.fromarray(image)


def write_images():
    """The judged discs, and new ones that are stored in several ways."""
    Path("images").mkdir()
    Path("new").mkdir()
    for name, size, colour in zip(NAMES, SIZE, COLOUR, strict=True):
        disc(size, colour).save(name)
    turned = Image.Exif()
    turned[0x0112] = 6
    disc(0.1, 0).save("new/plain.png")
    disc(0.3, 1).save("new/turned.jpg", exif=turned)
    disc(0.5, 2).convert("P").save("new/palette.png")
    disc(0.7, 0).convert("L").save("new/grey.tif")
    disc(0.9, 1).convert("RGBA").resize((40, 50)).save("new/large.png")
    new = sorted(map(str, Path("new").iterdir()))
    truth = np.c_[SIZE, np.eye(3)[COLOUR]]
    features = np.r_[truth, RNG.random((len(new), 4))] @ RNG.standard_normal((4, 8))
    features += 0.1 * RNG.standard_normal(features.shape)
    np.savez("features.npz", names=NAMES + new, features=features.astype(np.float32))


def write_tables():
    pairs = [RNG.choice(COUNT, 2, replace=False) for _ in range(150)]
    more = [SIZE[a] - SIZE[b] + 0.1 * RNG.standard_normal() > 0 for a, b in pairs]
    ranks, alike, sides = [], [], []
    for (a, b), first in zip(pairs, more, strict=True):
        both = f"{NAMES[a]},{NAMES[b]}"
        ranks.append(f"{both},{'greater' if first else 'less'},size")
        alike.append(f"{both},{'same' if COLOUR[a] == COLOUR[b] else 'different'},colour")
        sides.append(f"{both.replace('images/', '')},{'left' if first else 'right'},judge_{a % 2}")
    shares = [row.replace(",same,", ",share,") for row in alike if ",same," in row]
    tables = {"size": ranks, "colour": alike, "both": ranks + shares}
    for name, rows in tables.items():
        Path(f"{name}.csv").write_text("\n".join(["a,b,relation,factor", *rows, ""]))
    Path("survey.csv").write_text("\n".join(["left,right,choice,worker", *sides[:100], ""]))
    printed("data import survey.csv --images=images --factor=size --out=imported.csv")


def judge():
    """Answers on the page, with a tie, a skip and an answer that was changed in review."""
    asked = {"rank": "size", "share": "colour", "judge": "judge_1", "backbone": "pixels", "seed": 0}
    with wd.judge_images("images", out="judged.csv", port=0, browser=False, **asked) as page:
        http = requests.Session()
        http.trust_env = False

        def call(route, **fields):
            body = {"tab": "1", "judge": "", "factor": ""} | fields
            response = http.post(f"{page.address}api/{route}", json=body)
            response.raise_for_status()
            return response.json()

        state = call("questions")
        for turn in range(120):
            question = state["questions"][0]
            a, b = question["left"]["number"], question["right"]["number"]
            if question["kind"] == "share":
                answer = "same" if COLOUR[a] == COLOUR[b] else "different"
            else:
                answer = "left" if SIZE[a] > SIZE[b] else "right"
            given = {3: "equal", 5: "skip", 7: "equal"}.get(turn, answer)
            state = call("answer", question=question["id"], answer=given)
            if turn == 7:
                call(
                    "review", row=state["undo"], relation="greater" if answer == "left" else "less"
                )
        return page.answers


def printed(line):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        assert command(line.split()) == 0
    return out.getvalue()


def shrink(model):
    """Makes each large array repeat its start, so that 14 MB of weights compress to little."""
    state = model.checkpoints.restore(model.step)
    short = {name: np.resize(np.ravel(x)[:1021], np.shape(x)) for name, x in state.items()}
    model.checkpoints.save(model.step, short)
    (model.folder / "traversals.png").unlink()


def train(config, overrides):
    run = wd.train(config, overrides, quiet=True)
    if config != "photos":
        shrink(run.model())
    model = run.model()
    found = {
        "config": config,
        "overrides": overrides,
        "workdir": run.workdir,
        "id": model.id,
        "code_names": model.code_names,
        "codes": {folder: model.encode(folder).tolist() for folder in ("images", "new")},
        "scores": run.scores,
    }
    if config == "photos":
        return found | {"uncertainty": model.uncertainty("new").tolist()}
    shutil.copytree(run.workdir, "resumed")
    longer = wd.train(config, overrides | {"steps": 12}, workdir="resumed", quiet=True)
    found["codes_at_step_12"] = longer.model().encode("new").tolist()
    shutil.rmtree("resumed")
    return found


def compare(workdirs):
    """Runs, beside three seeds of an outside encoder."""
    factors = np.indices((5, 4, 10)).reshape(3, -1).T
    for seed in range(3):
        codes = factors + RNG.standard_normal(factors.shape)
        scores = wd.score_codes(codes, factors, metrics="mig", name="mine", data="grid")
        Path(f"mine_seed{seed}.json").write_text(json.dumps(scores))
    line = " ".join(["compare", *workdirs, *(f"mine_seed{seed}.json" for seed in range(3))])
    return {"line": line, "printed": json.loads(printed(f"{line} --json --out=table"))}


def main(archive):
    release, archive = Path.cwd(), Path(archive).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["WEAK_DISENTANGLE_CACHE"] = os.path.abspath("cache")
        shutil.copytree(release / "configs", "configs", ignore=shutil.ignore_patterns("__*"))
        tiny_backbone.write("backbone")
        write_images()
        write_tables()
        expected = {"made_in": os.getcwd(), "answers": judge()}
        expected["runs"] = runs = {name: train(*how) for name, how in RUNS.items()}
        expected["comparison"] = compare([runs[name]["workdir"] for name in ("photos", "direct")])
        printed(f"encode --workdir={runs['photos']['workdir']} --images=new --out=codes.csv")
        expected["signatures"] = surface.signatures()
        expected["config_fields"] = surface.config_fields()
        expected["flags"] = surface.flags()
        Path("expected.json").write_text(json.dumps(expected))
        for entry in Path("cache").iterdir():  # The others go by files' times, or by the machine.
            if entry.name not in ("features-v1", "outputs-v1"):
                shutil.rmtree(entry)
        with tarfile.open(archive, "w:xz") as packed:
            for path in sorted(Path().iterdir()):
                packed.add(path)


if __name__ == "__main__":
    main(sys.argv[1])
