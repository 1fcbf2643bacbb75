"""What a paper needs from a run: its methods in words, its references, figures and tables."""
