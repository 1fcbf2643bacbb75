"""Ways to learn: each is a few pure functions over a state."""
