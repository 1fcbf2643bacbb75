"""Figures 5 and 13 to 21: no supervision, then each kind on every factor.

python main.py --config=configs/studies/full.py --config.data=cars3d
"""

from ml_collections import ConfigDict

import weak_disentangle as wd


def get_config(arguments: str = "") -> ConfigDict:
    config, _ = wd.parse_arguments(arguments)
    config.by_preset = [{"preset": "paper", "grid": "paper"}]
    kinds = ("share", "change", "rank", "label")
    config.sweep = [{}, *({f"supervision.{kind}": "all"} for kind in kinds)]
    return config
