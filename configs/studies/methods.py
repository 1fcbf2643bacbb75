"""Every method on the same change pairs, steps and seeds, varying one thing at a time.

python main.py --config=configs/studies/methods.py --config.data=cars3d --config.seeds=3
"""

from ml_collections import ConfigDict

import weak_disentangle as wd

METHODS = ("gan", "guided", "encoder_only", "beta_vae", "gvae", "mlvae", "ada_gvae", "ada_mlvae")
TERMS = ("contrast", "consistency", "variance", "independence", "reconstruction")


def get_config(arguments: str = "") -> ConfigDict:
    config, _ = wd.parse_arguments(arguments)
    config.supervision.change = "all"
    guided = {"method": "guided"}
    ranked = guided | {"supervision.change": "", "supervision.rank": "all"}
    contenders = {"method": ("guided", "gvae")}
    config.sweep = [
        *wd.product({"method": METHODS}, [{}, {"model.codes": 10}]),
        *(guided | {f"guided.{term}": 0} for term in TERMS),
        *[ranked, ranked | {"guided.rank": 0}],  # The one term that change pairs do not use.
        *wd.product(contenders, {"supervision.budget": (100, 1_000, 10_000)}),
        *wd.product(contenders, {"supervision.noise": (0.1,)}),
    ]
    return config
