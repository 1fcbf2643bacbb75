"""Kept for the examples of the first release, which users have copied. See `datasets`."""
