"""Tests a kernel against a reference, by what arithmetic allows and not by a tolerance.

    unfuse.assert_correct(reference, (x, weight), candidate=my_kernel, gradients=True)

docs/python.md is the guide. PyTorch is imported by the first call, and not before.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from unfuse_worker.judging.result import Result

from . import seeds

if TYPE_CHECKING:
    from torch import Tensor
    from unfuse_worker.audit.session import Audit

__all__ = ["Result", "assert_correct", "audit", "check", "emulated_gpu", "fuzz"]


def check(
    reference: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    *,
    candidate: Callable[..., Any] | None = None,
    gradients: bool = False,
    device: str | None = None,
    upstream: "Sequence[Tensor] | None" = None,
    seed: int | None = None,
) -> Result:
    """Judges `candidate(*args, **kwargs)` against `reference`, on these and a few other values.

    The candidate defaults to `torch.compile(reference)`. With `gradients`, those of every tensor
    that requires one are compared too, for the `upstream` gradients of the outputs or random ones.
    `device="ptx"` runs the candidate's Triton kernels on the emulator.
    """
    from unfuse_worker.kernels import api

    seed = seeds.take() if seed is None else seed
    task, arguments = api.prepare(reference, args, kwargs, candidate, gradients, device, seed)
    return api.check(task, arguments, seed, upstream)


def assert_correct(
    reference: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    *,
    candidate: Callable[..., Any] | None = None,
    gradients: bool = False,
    device: str | None = None,
    upstream: "Sequence[Tensor] | None" = None,
    seed: int | None = None,
) -> None:
    """Does what `check` does, and raises AssertionError with the explanation unless it is ok."""
    __tracebackhide__ = True
    seed = seeds.take() if seed is None else seed
    result = check(
        reference,
        args,
        kwargs,
        candidate=candidate,
        gradients=gradients,
        device=device,
        upstream=upstream,
        seed=seed,
    )
    if not result.ok:
        raise AssertionError(f"{result}\n  seed:      {seed}")


def fuzz(
    reference: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    *,
    candidate: Callable[..., Any] | None = None,
    gradients: bool = False,
    device: str | None = None,
    time: float = 30,
    cases: int | None = None,
    seed: int = 0,
    db: str | os.PathLike[str] | None = None,
) -> Result:
    """Does what `check` does on other sizes, strides and values, for `time` seconds or `cases`.

    A failure is shrunk, and `result.code` repeats it. With `db`, it is stored as a finding there.
    """
    from unfuse_worker.kernels import api

    task, arguments = api.prepare(reference, args, kwargs, candidate, gradients, device, seed)
    return api.fuzz(task, arguments, seed, time, cases, db)


def emulated_gpu() -> AbstractContextManager[None]:
    """For `device="ptx"`: in this `with` block, import a library that looks for a GPU as it
    loads."""
    from unfuse_worker.kernels.emulation import EmulatedGpu

    return EmulatedGpu().pretending()


def audit(*, db: str | os.PathLike[str] | None = None, quiet: bool = False) -> "Audit":
    """Judges what `torch.compile` makes inside a `with` block, as `unfuse audit` does for a script.

    The answer is printed at its end, unless `quiet`, and is kept as its `result` and `results`.
    """
    from unfuse_worker.audit.session import Audit

    return Audit(db=db, is_quiet=quiet)
