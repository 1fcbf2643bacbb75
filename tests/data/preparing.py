import numpy as np

from weak_disentangle.datasets.images import prepare_batches


def prepare_images(*arguments, **options):
    """Names, and all the images in one array."""
    names, batches = prepare_batches(*arguments, **options)
    return names, np.concatenate(list(batches))
