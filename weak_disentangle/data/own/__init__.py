"""Users' own images, with a CSV of pairs or of labels."""
