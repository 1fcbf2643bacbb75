"""Figure 12: share pairs, change pairs, and both, on one factor at a time.

python main.py --config=configs/studies/share_change.py
"""

from ml_collections import ConfigDict

import weak_disentangle as wd


def get_config(arguments: str = "") -> ConfigDict:
    config, given = wd.parse_arguments(arguments, factor="each")
    config.by_preset = [{"preset": "paper", "grid": "paper"}]
    share, change = ({f"supervision.{kind}": given["factor"]} for kind in ("share", "change"))
    config.sweep = [share, change, share | change]
    return config
