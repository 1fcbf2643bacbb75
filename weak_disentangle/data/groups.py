"""The one name that those examples import from here."""

from weak_disentangle.datasets.groups import group_rows

__all__ = ["group_rows"]
