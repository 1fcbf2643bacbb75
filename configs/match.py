"""Match pairing: share and change pairs in one model. With no arguments, all there are.

python main.py --config=configs/match.py:share=3,change=3
"""

from ml_collections import ConfigDict

import weak_disentangle as wd


def get_config(arguments: str = "") -> ConfigDict:
    config, sets = wd.parse_arguments(arguments, share="", change="", factor="")
    both = sets.pop("factor") or ("" if any(sets.values()) else "all")
    config.supervision.update({kind: chosen or both for kind, chosen in sets.items()})
    return config
