"""Commands that the product prints, quoted so that they can be pasted into the user's shell."""

import functools
import os
import re
import shlex

import mslex
import shellingham


def command(*words: object, program: str = "weak-disentangle") -> str:
    """As in `command("report", f"--workdir={folder}")`. Pass each word unquoted."""
    return " ".join([program, *map(quote, words)])


def quote(word: object) -> str:
    """One word of a command, such as a flag that a message suggests."""
    if _shell() == "powershell":
        return _for_powershell(str(word))
    return mslex.quote(str(word)) if _shell() == "cmd" else shlex.quote(str(word))


@functools.cache
def _shell() -> str:
    """The shell that started this process, or else the system's own."""
    try:
        name = shellingham.detect_shell()[0]
    except (OSError, RuntimeError):  # As in a notebook or a batch job.
        name = "cmd" if os.name == "nt" else "sh"
    return "powershell" if name == "pwsh" else name


def _for_powershell(word: str) -> str:
    if re.fullmatch(r"[\w./\\:=+-]+", word):
        return word
    return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", word) + "'"  # It takes curly quotes for plain.
