"""Tiao et al.'s experiment: digits, and a banana-shaped prior that is known by samples alone.

python main.py --config=configs/joint_matching.py
python main.py --config=configs/joint_matching.py:preset=paper,objective=avb
python main.py --config=configs/joint_matching.py --config.data=images/ --config.joint.prior=z.csv
"""

from typing import Any

from ml_collections import ConfigDict

import weak_disentangle as wd

OBJECTIVES: dict[str, dict[str, Any]] = {
    "symmetric": {},
    "avb": {"joint.directions": "reverse"},
    "vae": {"joint.directions": "reverse", "joint.known_density": True},
    "no_critics": {"joint.critic_weight": 0.0},
}


def get_config(arguments: str = "") -> ConfigDict:
    config, given = wd.parse_arguments(arguments, objective=OBJECTIVES)
    config.method = "joint_matching"
    config.held_out = 0.2
    dense = {"model.architecture": "dense", "optimizer.multiplier": 2.0}
    digits = dense | {"data": "digits", "image_size": 8}
    config.by_preset = [
        digits | {"preset": "quick", "steps": 4_000},
        digits | {"preset": "standard"},
        dense | {"preset": "paper", "data": "tfds:mnist", "image_size": 28, "steps": 100_000},
    ]
    return wd.override(config, OBJECTIVES[given["objective"]])
