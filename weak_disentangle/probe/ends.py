"""A factor's two ends, in words or as example images, as a direction that judgements start from."""

import dataclasses
from collections.abc import Callable, Collection, Sequence

import numpy as np
from scipy import linalg

from weak_disentangle import backbones
from weak_disentangle.backbones.blocks import Block, columns_of
from weak_disentangle.errors import UserError, warn
from weak_disentangle.io.text import fold, some
from weak_disentangle.judgements.questions import Prompt
from weak_disentangle.probe.basis import SAMPLE, Design

TextEncoder = Callable[[list[str]], np.ndarray]  # Texts -> (n, width) in an "embedding" block.
SMOOTHING = 0.03  # A ridge, for each image.
TEMPLATES = ("{}", "a photo of {}.", "a picture of {}.")


def default_backbone(prompts: Sequence[Prompt]) -> str:
    return backbones.WITH_TEXT if any(prompt.low for prompt in prompts) else backbones.DEFAULT


@dataclasses.dataclass(frozen=True, eq=False)
class Describer:
    """Turns prompts into weights on a design. It remembers them, since reading text is slow."""

    features: np.ndarray  # (N, width)
    blocks: Sequence[Block]
    text: TextEncoder | None
    design: Design
    sample: np.ndarray  # The images that a code's deviation is taken from.
    paths: Sequence[str]  # Of all N.
    _words: dict[tuple[str, str], np.ndarray] = dataclasses.field(default_factory=dict)

    def __call__(self, prompts: Sequence[Prompt]) -> dict[str, np.ndarray]:
        """By folded factor, where its ends can be read: (R,) weights of a standardised code."""
        if self.text is not None:
            self._read({(p.low, p.high) for p in prompts if p.low} - self._words.keys(), self.text)
        elif worded := [prompt.factor for prompt in prompts if prompt.low]:
            warn(
                f"This backbone reads no text, so the words for {some(worded)} only label the "
                "judging page. To learn from them, use the backbone siglip2."
            )
        found = {}
        for prompt in prompts:
            ends = [self._words.get((prompt.low, prompt.high)), self._of_examples(prompt)]
            if known := [self._standard(weights) for weights in ends if weights is not None]:
                found[fold(prompt.factor)] = self._standard(np.sum(known, axis=0))
        return found

    def _read(self, ends: Collection[tuple[str, str]], text: TextEncoder) -> None:
        if not (ends := sorted(ends)):
            return
        embedded = text([form.format(end) for pair in ends for end in pair for form in TEMPLATES])
        block = next(block.name for block in self.blocks if block.kind == "embedding")
        rows = self.sample[:: -(-len(self.sample) // SAMPLE)]
        images = self.features[rows, columns_of(self.blocks)[block]]
        means = embedded.reshape(len(ends), 2, len(TEMPLATES), -1).mean(axis=2)
        # The scores are read back from all the blocks, which evens out their noise.
        z, scores = self.design.values[rows], images @ (means[:, 1] - means[:, 0]).T
        kernel = z @ z.T + SMOOTHING * len(z) * np.eye(len(z), dtype=np.float32)
        weights = linalg.solve(kernel, scores - scores.mean(axis=0), assume_a="pos").T @ z
        self._words.update(zip(ends, weights, strict=True))

    def _of_examples(self, prompt: Prompt) -> np.ndarray | None:
        if not prompt.low_images:
            return None
        if lacking := {*prompt.low_images, *prompt.high_images} - {*self.paths}:
            raise UserError(
                f"{some(lacking)} is an example of {prompt.factor!r}, and is excluded, held out "
                "or unreadable. Choose another."
            )
        rows = (list(map(self.paths.index, x)) for x in (prompt.low_images, prompt.high_images))
        low, high = (self.design.values[each].mean(axis=0) for each in rows)
        return high - low

    def _standard(self, weights: np.ndarray) -> np.ndarray:
        deviation = (self.design.values @ weights)[self.sample].std()
        return (weights / (deviation or 1)).astype(np.float32)
