"""Configs: their fields and presets, and how a command line becomes one."""
