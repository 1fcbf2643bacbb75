import shutil
import subprocess
import sys
import zipfile

import tiny


def test_a_wheel_finds_its_configs_outside_the_checkout(tmp_path):
    skipped = shutil.ignore_patterns("__pycache__")
    for folder in ("weak_disentangle", "configs", "tests/runs"):
        shutil.copytree(tiny.ROOT / folder, tmp_path / "source" / folder, ignore=skipped)
    for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(tiny.ROOT / name, source := tmp_path / "source")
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
    package = (path for path in (source / "weak_disentangle").rglob("*") if path.is_file())
    assert {path.relative_to(source).as_posix() for path in package} <= set(names)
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
