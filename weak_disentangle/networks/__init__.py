"""The generator, encoder and discriminators of appendix H, as pure Flax modules."""
