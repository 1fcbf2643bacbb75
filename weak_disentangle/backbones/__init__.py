"""What an encoder reads in place of pixels: a frozen backbone's features, or the user's own."""

from weak_disentangle.backbones.attaching import attach
from weak_disentangle.backbones.extractor import DEFAULT, Extractor

__all__ = ["DEFAULT", "Extractor", "attach"]
