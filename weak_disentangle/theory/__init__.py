"""The calculus, and what each kind of supervision guarantees. Nothing here imports JAX."""
