"""Change pairing: two images differ in a set of factors alone. It guarantees restrictiveness.

python main.py --config=configs/change.py:factor=3
python main.py --config=configs/change.py:factor=2+3/3+4    (change-pair intersection)
"""

from ml_collections import ConfigDict

import weak_disentangle as wd


def get_config(arguments: str = "") -> ConfigDict:
    config, given = wd.parse_arguments(arguments, factor="all")
    config.supervision.change = given["factor"]
    return config
