"""Where a candidate runs."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

# Raises if a kernel has left part of one of these values unwritten.
CheckWritten = Callable[[Iterable[Any]], None]


class Device:
    """That of the tensors."""

    def __init__(self, kind: str) -> None:
        self.target = f"torch:{kind}"
        self.most_threads = math.inf  # in one launch, where that is emulated

    @contextlib.contextmanager
    def running(self) -> Iterator[CheckWritten]:
        yield lambda _: None

    def has_untried_choices(self) -> bool:
        """Whether an autotuner has configurations that no run has taken yet."""
        return False

    def remark(self) -> str:
        """On what may explain a wrong value."""
        return ""

    def omissions(self) -> list[str]:
        return []


def compiled(reference: Callable[..., Any]) -> Callable[..., Any]:
    """After a few recompiles Dynamo would run the reference as it is, and so always agree."""
    function = torch.compile(reference)
    limits = dict.fromkeys(("cache_size_limit", "accumulated_cache_size_limit"), 1 << 20)

    @functools.wraps(reference, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        with torch._dynamo.config.patch(suppress_errors=False, **limits):
            return function(*args, **kwargs)

    call.__self__ = getattr(reference, "__self__", reference)  # type: ignore[attr-defined]
    return call
