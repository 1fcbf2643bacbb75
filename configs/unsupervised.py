"""No supervision, and so no guarantee: the negative control.

python main.py --config=configs/unsupervised.py
"""

from ml_collections import ConfigDict

from weak_disentangle.settings.loading import parse_arguments


def get_config(arguments: str = "") -> ConfigDict:
    # `factor` is accepted and unused, so that a script can loop over the configs.
    return parse_arguments(arguments, factor="")[0]
