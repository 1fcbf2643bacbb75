"""`python -m weak_disentangle` is the `weak-disentangle` command."""

from weak_disentangle.cli.main import run

run()
