"""Puts known bytes after each buffer that Inductor's CPU code allocates.

A write past the end would otherwise land in slack and go unseen, or kill the process some time
later and take all that it has compiled with it.
"""

import ctypes
import functools
import linecache
import sys
from collections.abc import Callable
from typing import Any

import torch

from ..private import find, replacing

GUARDS = "torch._C._dynamo.guards"
# Several of the widest vectors.
TAIL = b"\xa5" * 256
# Each is held until the call ends, which a model's activations are too large for.
MOST_BYTES = 1 << 18

# A buffer, the address of its tail, and the file and line that allocated it.
allocated: list[tuple[torch.Tensor, int, str, int]] = []


class Overrun(Exception):
    def __init__(self, buffer: str) -> None:
        super().__init__("a kernel wrote past the end of a buffer")
        self.buffer = buffer  # as the generated code names it


@functools.lru_cache(4096)
def extent_of(size: tuple[int, ...], stride: tuple[int, ...]) -> int:
    return 0 if 0 in size else 1 + sum((n - 1) * step for n, step in zip(size, stride, strict=True))


def guarding(allocate: Callable[..., Any]) -> Callable[..., Any]:
    reinterpret = find(f"{GUARDS}._reinterpret_tensor")

    def allocate_guarded(size: Any, stride: Any, dtype: torch.dtype) -> Any:
        extent = extent_of(size, stride)
        if not 0 < extent * dtype.itemsize <= MOST_BYTES:
            return allocate(size, stride, dtype)
        block = allocate((extent + len(TAIL) // dtype.itemsize,), (1,), dtype)
        tail, caller = block.data_ptr() + extent * dtype.itemsize, sys._getframe(1)
        ctypes.memmove(tail, TAIL, len(TAIL))
        allocated.append((block, tail, caller.f_code.co_filename, caller.f_lineno))
        return reinterpret(block, size, stride, 0)

    return allocate_guarded if reinterpret else allocate


def install() -> None:
    """Before any code is generated, since each module of it keeps the function that it finds."""
    replacing(f"{GUARDS}._empty_strided_cpu", guarding).__enter__()


def check() -> None:
    """After each call of compiled code."""
    spoilt = [each for each in allocated if ctypes.string_at(each[1], len(TAIL)) != TAIL]
    allocated.clear()
    if spoilt:
        raise Overrun(linecache.getline(*spoilt[0][2:]).partition("=")[0].strip())
