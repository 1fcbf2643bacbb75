"""Symmetric joint matching (Tiao, Bonilla and Ramos 2018), of which CycleGAN is a special case."""
