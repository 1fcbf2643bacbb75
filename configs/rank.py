"""Rank pairing: which of two images has more of a factor. It guarantees consistency.

python main.py --config=configs/rank.py:factor=3
"""

from ml_collections import ConfigDict

import weak_disentangle as wd


def get_config(arguments: str = "") -> ConfigDict:
    config, given = wd.parse_arguments(arguments, factor="all")
    config.supervision.rank = given["factor"]
    return config
