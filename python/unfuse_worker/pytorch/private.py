"""Patches private parts of torch, which any release may rename or change."""

import contextlib
import pkgutil
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

from ..protocol import Refusal

# What our code raises when a name or a signature of torch's is not as it expects.
MISMATCHES = (AttributeError, ImportError, TypeError)


def mismatch(error: BaseException) -> Refusal:
    return Refusal(
        f"unfuse does not fit this release of torch, which is no fault of torch's "
        f"({type(error).__name__}: {error}): use a newer unfuse, or an older torch"
    )


def find(name: str) -> Any:
    """What a dotted name stands for, or None in a release that lacks it."""
    try:
        return pkgutil.resolve_name(name)
    except (AttributeError, ImportError):
        return None


def replacing(name: str, make: Callable[[Any], Any]) -> AbstractContextManager[Any]:
    """Puts make(original) in its place. In a release that lacks it, the patch is dropped."""
    owner_name, _, attribute = name.rpartition(".")
    owner = find(owner_name)
    if owner is None or not hasattr(owner, attribute):
        return contextlib.nullcontext()
    return mock.patch.object(owner, attribute, make(getattr(owner, attribute)))
