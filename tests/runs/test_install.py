import shutil
import subprocess
import sys
import zipfile

import tiny


def test_a_wheel_finds_its_configs_outside_the_checkout(tmp_path):
    skipped = shutil.ignore_patterns(".*", "runs", "build", "*.egg-info", "__pycache__", "docs")
    source = shutil.copytree(tiny.ROOT, tmp_path / "source", ignore=skipped)
    build = [
        sys.executable,
        "-m",
        "build",
        "--wheel",
        "--no-isolation",
        "--outdir",
        tmp_path,
        source,
    ]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        names = wheel.namelist()
    assert not any(name.startswith(("configs/", "tests/")) for name in names)
    assets = (source / "weak_disentangle/report/assets").iterdir()
    assert {f"weak_disentangle/report/assets/{path.name}" for path in assets} <= set(names)
    code = (
        "import weak_disentangle as wd; print(wd.__file__)\n"
        "print(wd.load_config('rank:factor=3').supervision.rank, len(wd.load_config('full').sweep))"
    )
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=tmp_path / "site",
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.split() == [str(tmp_path / "site/weak_disentangle/__init__.py"), "3", "5"]
