"""Share pairing: two images have a set of factors in common. It guarantees consistency.

python main.py --config=configs/share.py:factor=3
python main.py --config=configs/share.py:factor=0+1/1+2
"""

from ml_collections import ConfigDict

import weak_disentangle as wd


def get_config(arguments: str = "") -> ConfigDict:
    config, given = wd.parse_arguments(arguments, factor="all")
    config.supervision.share = given["factor"]
    return config
