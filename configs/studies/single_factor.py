"""Figures 3, 4 and 7 to 11: each kind of supervision, on one factor at a time.

python main.py --config=configs/studies/single_factor.py                 (30 members)
python main.py --config=configs/studies/single_factor.py:preset=paper    (864 members)
"""

from ml_collections import ConfigDict

import weak_disentangle as wd


def get_config(arguments: str = "") -> ConfigDict:
    config, _ = wd.parse_arguments(arguments)
    config.by_preset = [{"preset": "paper", "grid": "paper"}]
    config.sweep = [
        *({f"supervision.{kind}": "each"} for kind in ("label", "share", "change", "rank")),
        # Two changed sets that meet in one factor. The paper ran these at width 1 only.
        {"supervision.change": "previous+each/each+next", "model.width": 1},
    ]
    return config
