"""The table as Markdown, LaTeX, CSV, a figure and a data frame."""

import csv
import shutil
import string
import subprocess

import pytest
from markdown_it import MarkdownIt

from weak_disentangle.cli.main import main
from weak_disentangle.uses.comparing import compare

pytestmark = pytest.mark.filterwarnings("ignore::weak_disentangle.errors.Notice")
NAMES = [
    string.punctuation,
    r"[1] 50% & $x_1$ \input{other} a--b",
    "*__init__* <b>[link](x)</b> `a|b`",
    "=1+1",
    "β-VAE, λ=µ, Größe, café, þ, 漢, я, 🙂\nand more",
]


@pytest.fixture
def table(encoder):
    return compare(
        [
            encoder(n / 4 + seed / 100, name=name, data="[data_set]")
            for n, name in enumerate(NAMES)
            for seed in range(3)
        ]
    )


def test_latex_compiles_whatever_the_names(table, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex, with booktabs")
    table.warnings.append("A warning\n\\undefined")
    (tmp_path / "table.tex").write_text(table.to_latex(), encoding="utf-8")
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\end{document}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert r"\textbf{1.010 $\pm$ 0.025}" in table.to_latex()
    assert r"$\beta$-VAE" in table.to_latex() and "Größe" in table.to_latex()


def test_markdown_gives_each_name_back_as_text(table):
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(table.to_markdown())
    plain = [x.children[0].content for x in tokens if x.children and len(x.children) == 1]
    assert {name.replace("\n", " ") for name in NAMES} <= set(plain)
    assert "| **1.010 ± 0.025** |" in table.to_markdown()


def test_the_frame_is_tidy_and_the_notebooks_table_is_text(table):
    frame, shown = table.to_frame(), table._repr_html_()
    assert len(frame) == 2 * len(NAMES)
    (best,) = frame.query("best").itertuples()
    assert (best.setting, best.metric, best.value) == (NAMES[-1], "mig", pytest.approx(1.01))
    assert "<b>" not in shown and "data:image/png" in shown


def test_the_command_writes_every_form_and_spares_an_edited_file(seeds, tmp_path, capsys):
    folder, out = seeds("a", [0.2, 0.4, "diverged"], data="=scene"), tmp_path / "out"
    command = ["compare", str(folder), f"--out={out}", "--metrics=mig"]
    assert main(command) == 0
    assert "0.300 ± 1.271" in capsys.readouterr().out
    with open(out / "comparison.csv", newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["data"], row["seeds"], row["diverged"]) == ("'=scene", "2", "1")
    assert float(row["mig.high"]) == pytest.approx(1.5706, abs=1e-4)
    starts = [(out / f"comparison.{suffix}").read_bytes()[:4] for suffix in ("png", "pdf")]
    assert starts == [b"\x89PNG", b"%PDF"]
    (out / "comparison.tex").write_text("edited")
    assert main(command) == 1 and "--overwrite" in capsys.readouterr().err
    assert (out / "comparison.tex").read_text() == "edited"
    assert main([*command, "--overwrite"]) == 0
