"""Rank pairing: which of two images has more of a factor. It guarantees consistency.

python main.py --config=configs/rank.py:factor=3
"""

from ml_collections import ConfigDict

from weak_disentangle.settings.loading import parse_arguments


def get_config(arguments: str = "") -> ConfigDict:
    config, given = parse_arguments(arguments, factor="all")
    config.supervision.rank = given["factor"]
    return config
