"""What `judge` and `next-pairs` are told of the images, as `train` would be."""

import dataclasses
import functools
import os
from collections.abc import Sequence

from weak_disentangle.judgements.questions import Prompt, read_questions
from weak_disentangle.probe.ends import default_backbone

AnyPath = str | os.PathLike[str]


@dataclasses.dataclass(frozen=True)
class Options:
    """Each is the config field of the same name."""

    backbone: str | None = None
    features: AnyPath | None = None
    table: AnyPath | None = None
    specimen: str | None = None
    ignore: str | Sequence[str] | None = None
    questions: AnyPath | None = None
    encoding: str | None = None
    range: str | Sequence[float] | None = None
    bands: str | Sequence[int] | None = None

    @functools.cached_property
    def prompts(self) -> tuple[Prompt, ...]:
        return read_questions(self.questions, self.encoding) if self.questions else ()

    @property
    def backbone_name(self) -> str:
        return self.backbone or default_backbone(self.prompts)

    @property
    def fields(self) -> dict[str, str]:
        """Those that are given, as a config holds them."""
        given = {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}
        return {
            name: os.fspath(x) if isinstance(x, str | os.PathLike) else ",".join(map(str, x))
            for name, x in given.items()
            if x
        }
