"""One table from many runs: each data set and setting, summarised over its seeds. No JAX."""
