"""The bundled configs, found by name: --config=rank:factor=3."""
