"""An image's features are blocks of columns, side by side."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

# "class", "quarters" and "centre" pool a network's tokens. An "embedding" is a network's last
# output, or the user's own. "pixels" need no network.
BlockKind = Literal["class", "quarters", "centre", "embedding", "pixels"]
EMBEDDING = "embedding"  # The name of the one block of that kind.


class Block(NamedTuple):
    name: str
    width: int
    depth: int  # Deeper blocks are later in the network. 0 for pixels.
    kind: BlockKind


def pooled(kind: BlockKind, depth: int, width: int) -> Block:
    """A block of the tokens after one layer, each of that width."""
    return Block(f"{kind}_{depth}", 4 * width if kind == "quarters" else width, depth, kind)


def blocks_of(recipe: Mapping[str, Any]) -> tuple[Block, ...]:
    """The blocks of the features that a recipe makes, in the order of their columns."""
    if "blocks" in recipe:
        return tuple(Block(**block) for block in recipe["blocks"])
    # The first recipes gave only names and widths.
    blocks = []
    for name, width in recipe["widths"].items():
        kind, _, depth = name.replace("contrast", "pixels").partition("_")
        blocks.append(Block(name, width, int(depth or kind == "embedding"), kind))
    return tuple(blocks)


def columns_of(blocks: Sequence[Block]) -> dict[str, slice]:
    """Each block's columns, by name."""
    ends = itertools.accumulate(block.width for block in blocks)
    return {b.name: slice(end - b.width, end) for b, end in zip(blocks, ends, strict=True)}
