"""The studies of the paper, one sweep each."""
