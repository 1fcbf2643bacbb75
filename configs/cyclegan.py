"""CycleGAN, as the special case of joint matching in which the prior is a second set of images.

python main.py --config=configs/cyclegan.py
python main.py --config=configs/cyclegan.py --config.data=horses/ --config.joint.prior=zebras/
"""

from ml_collections import ConfigDict

import weak_disentangle as wd

CYCLES = {
    "l1": ("laplace", 0.05),  # A weight of 1/b = 20: CycleGAN's 10, for pixels from 0 to 1.
    "l2": ("gaussian", 0.1),  # A weight of 1/(2τ²) = 50.
}
_SPECIAL_CASE = {"degenerate": True, "blind": True, "bound": "gan"}
_PRACTICE = {"generator_loss": "non_saturating", "per_coordinate": True}


def get_config(arguments: str = "") -> ConfigDict:
    config, given = wd.parse_arguments(arguments, cycle=CYCLES)
    config.update(method="joint_matching", held_out=0.2, batch_size=8)
    config.joint.prior = "painted_sprites"
    sprites = {"data": "sprites", "model.architecture": "conv"}
    config.by_preset = [
        sprites | {"preset": "quick", "image_size": 32, "steps": 1_500},
        sprites | {"preset": "standard", "image_size": 64, "model.width": 2},
        sprites | {"preset": "paper", "image_size": 128, "model.width": 8, "steps": 100_000},
    ]
    if config.preset != "quick":
        config.joint.blocks = 6 if config.preset == "paper" else 4
        config.optimizer.learning_rate = 2e-4
    family, scale = CYCLES[given["cycle"]]
    cycles = {"likelihood": family, "likelihood_scale": scale}
    cycles |= {"posterior": family, "posterior_scale": scale}
    return wd.override(config, {"joint": _SPECIAL_CASE | _PRACTICE | cycles})
