"""No supervision, and so no guarantee: the negative control.

python main.py --config=configs/unsupervised.py
"""

from ml_collections import ConfigDict

import weak_disentangle as wd


def get_config(arguments: str = "") -> ConfigDict:
    # `factor` is accepted and unused, so that a script can loop over the configs.
    return wd.parse_arguments(arguments, factor="")[0]
