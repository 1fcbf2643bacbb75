"""Former names of what methods/base.py holds."""

from weak_disentangle.methods.base import Inputs, Method

__all__ = ["HookedMethod", "Inputs", "hooks_of"]
HookedMethod = Method


def hooks_of(method: Method) -> Method:
    return method
