"""A network of your own, under any method: two convolutions with group norm.

python main.py --plugin=examples/own_encoder.py --config=configs/change.py \\
    --config.method=encoder_only --sweep=model.encoder=dense,small_convnet
"""

import flax.linen as nn
import jax

import weak_disentangle as wd


class SmallConvnet(nn.Module):
    """Images (n, H, W, C) in [0, 1] -> (n, units). The method adds the layer to the codes."""

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for channels in (8, 16):
            x = nn.Conv(channels, (3, 3), strides=2)(x)
            x = nn.gelu(nn.GroupNorm(num_groups=2)(x))
        return nn.gelu(nn.Dense(128)(x.reshape(len(x), -1)))


wd.register_encoder("small_convnet", SmallConvnet)
