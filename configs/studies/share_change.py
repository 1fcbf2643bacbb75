"""Figure 12: share pairs, change pairs, and both, on one factor at a time.

python main.py --config=configs/studies/share_change.py
"""

from ml_collections import ConfigDict

from weak_disentangle.settings.loading import parse_arguments


def get_config(arguments: str = "") -> ConfigDict:
    config, given = parse_arguments(arguments, factor="each")
    config.by_preset = [{"preset": "paper", "grid": "paper"}]
    share, change = ({f"supervision.{kind}": given["factor"]} for kind in ("share", "change"))
    config.sweep = [share, change, share | change]
    return config
