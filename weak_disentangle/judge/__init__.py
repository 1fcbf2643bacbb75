"""Collects judgements in a browser, with the model choosing what to ask."""
