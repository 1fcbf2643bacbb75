"""Linear codes on frozen features, made for few and noisy judgements. Only `method` needs JAX."""
