"""Trains, scores and shows a model: python main.py --config=configs/rank.py:factor=3"""

from weak_disentangle.cli.main import run

if __name__ == "__main__":
    run("train")
