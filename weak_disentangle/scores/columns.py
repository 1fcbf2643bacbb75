"""Which columns of a table are codes and which are factors: by their names, or as the user says."""

import fnmatch
import re
from collections.abc import Sequence

from weak_disentangle.errors import UserError, unknown, warn
from weak_disentangle.io.text import fold, some

Choice = str | Sequence[str]  # Names or patterns, as a list or as "z_mean_*,size". Empty: none.

_NUMBERED_CODE = re.compile(r"(z|code|latent|mu|z[ _.](mean|mu))[ _.]?\d+", re.IGNORECASE)
_NAMED_CODE = re.compile(r"(z|code)[ _.].+", re.IGNORECASE)
_SPREAD = re.compile(
    r"log[ _.]?(variance|var|sigma|std)|(?<=[ _.])var(?![a-z])"
    r"|(?<![a-z])(variance|sigma|stddev|std|sd|uncertainty)(?![a-z])"
)


def chosen(choice: Choice, names: Sequence[str]) -> list[str]:
    """The `names` that `choice` asks for, in its order. A name wins over a pattern."""
    if isinstance(choice, str):
        choice = (
            [choice] if choice in names else [w.strip() for w in choice.split(",") if w.strip()]
        )
    found = []
    for word in choice:
        fitting = (name for name in names if fnmatch.fnmatchcase(fold(name), fold(word)))
        if not (matches := [word] if word in names else list(fitting)):
            raise unknown("column", word, names[:100])
        found += matches
    return list(dict.fromkeys(found))


def roles(
    names: Sequence[str], codes: list[str], factors: list[str]
) -> tuple[list[str], list[str]]:
    """The codes and the factors of one table, given those that the user chose, if any."""
    if both := [name for name in factors if name in codes]:
        raise UserError(f"{some(both)} cannot be both codes and factors. Choose one.")
    free = [name for name in names if name not in codes and name not in factors]
    code_like = _code_like(free, names)
    spreads = _spreads(free, codes or code_like)
    if not codes:
        codes = without_spreads([*(code_like or (free if factors else ()))], spreads)
    taken = {*code_like, *spreads, *codes}
    return codes, factors or [name for name in free if name not in taken]


def without_spreads(codes: list[str], spreads: Sequence[str] | None = None) -> list[str]:
    """Leaves out the variances that a VAE, or `encode`, writes beside the codes."""
    spreads = _spreads(codes, codes) if spreads is None else spreads
    if spreads:
        warn(
            f"{some(spreads)}: these look like the codes' variances or deviations, so they are not "
            "scored. To choose otherwise, pass --code_columns or --factor_columns."
        )
    return [name for name in codes if name not in spreads]


def _code_like(candidates: Sequence[str], names: Sequence[str]) -> list[str]:
    numbered = any(map(_NUMBERED_CODE.fullmatch, names))

    def is_coordinate(name: str) -> bool:
        """z_pos is a factor beside numbered codes, and beside x_pos and y_pos."""
        has_siblings = f"x{name[1:]}" in names and f"y{name[1:]}" in names
        return name[0] in "zZ" and (has_siblings or (numbered and not name[-1].isdigit()))

    return [
        name
        for name in candidates
        if _NUMBERED_CODE.fullmatch(name)
        or (_NAMED_CODE.fullmatch(name) and not is_coordinate(name))
    ]


def _spreads(candidates: Sequence[str], codes: Sequence[str]) -> list[str]:
    """Those named as the spread of one of `codes`: logvar_0 of mu_0, or age_sd of age."""

    def stem(name: str) -> str:
        return re.sub(r"^(z|code|latent)|mean|mu|[ _.]", "", _SPREAD.sub("", fold(name)))

    stems = {stem(name) for name in codes if not _SPREAD.search(fold(name))}
    return [name for name in candidates if _SPREAD.search(fold(name)) and stem(name) in stems]
