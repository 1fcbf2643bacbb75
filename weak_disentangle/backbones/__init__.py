"""What an encoder reads in place of pixels: a frozen backbone's features, or the user's own."""

from weak_disentangle.backbones.backbone import Backbone
from weak_disentangle.backbones.choosing import DEFAULT, WITH_TEXT, attach, choose, from_recipe

__all__ = ["DEFAULT", "WITH_TEXT", "Backbone", "attach", "choose", "from_recipe"]
