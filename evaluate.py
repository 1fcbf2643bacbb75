"""Scores the models of a run: python evaluate.py --workdir=DIR"""

from weak_disentangle.cli.main import run

if __name__ == "__main__":
    run("evaluate")
