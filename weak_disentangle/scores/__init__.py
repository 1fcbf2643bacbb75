"""Consistency, restrictiveness and the standard metrics. Nothing here imports JAX."""
