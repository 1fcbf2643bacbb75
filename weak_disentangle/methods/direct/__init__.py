"""`direct`: an encoder that learns from the supervision, and a decoder that reconstructs."""
