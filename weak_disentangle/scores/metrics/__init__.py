"""The field's standard metrics."""
