"""Named factors of real photographs, from a few hundred judgements or labels.

weak-disentangle train --config=photos --config.data=pairs.csv
weak-disentangle train --config=photos --config.data=labels.csv --config.backbone=pixels
weak-disentangle train --config=photos --config.data=photos --config.questions=questions.csv

A frozen DINOv2-small describes each image once, or SigLIP 2 if the questions give a factor's ends
in words. The method `probe` fits codes to that in seconds. No image is held out: the verdict
cross-validates by image, or by specimen, and then every row trains.
With no arguments it takes every row and label. `photos:rank=size,share=colour` takes only those.
"""

from ml_collections import ConfigDict

import weak_disentangle as wd


def get_config(arguments: str = "") -> ConfigDict:
    config, sets = wd.parse_arguments(arguments, label="", share="", change="", rank="")
    supervision = sets if any(sets.values()) else dict.fromkeys(sets, "all")
    fields = {"method": "probe", "fit": "pad", "held_out": 0.0}
    return wd.override(
        config, fields | {"supervision": supervision}, defaults={"backbone": "dinov2-small"}
    )
