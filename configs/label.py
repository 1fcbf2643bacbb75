"""Restricted labeling: an image comes with some factors' values. It guarantees consistency.

python main.py --config=configs/label.py:factor=3
python main.py --config=configs/label.py:factor=all    (full labels)
"""

from ml_collections import ConfigDict

import weak_disentangle as wd


def get_config(arguments: str = "") -> ConfigDict:
    config, given = wd.parse_arguments(arguments, factor="all")
    config.supervision.label = given["factor"]
    return config
