"""A run from end to end: planning, training, loading and scoring its members."""
