"""Comparing groups of images on a factor, by their codes and the judgements that cross them."""
