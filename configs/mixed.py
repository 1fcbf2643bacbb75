"""Any kinds of supervision in one model. With no arguments, all there are.

python main.py --config=configs/mixed.py --config.data=pairs.csv
python main.py --config=configs/mixed.py:rank=scale,share=object_hue,label=shape
"""

from ml_collections import ConfigDict

import weak_disentangle as wd


def get_config(arguments: str = "") -> ConfigDict:
    config, sets = wd.parse_arguments(arguments, label="", share="", change="", rank="")
    config.supervision.update(sets if any(sets.values()) else dict.fromkeys(sets, "all"))
    return config
