"""Checks of the torch worker's shortcuts, run by an interpreter that has torch.

Usage: python shortcut_checks.py FOLDER_THAT_HOLDS_THE_PACKAGE
"""

import contextlib
import multiprocessing
import sys

sys.path.insert(0, sys.argv[1])
from unfuse_worker.pytorch import main

main.start({"device": "cpu", "settings": {}})

import torch  # noqa: E402
from torch._inductor.exc import CppCompileError  # noqa: E402
from unfuse_worker.pytorch import compiler  # noqa: E402
from unfuse_worker.pytorch.patches import batch_kernels, fast_compile, feedback  # noqa: E402

F = torch.nn.functional


def many_kinds_of_index(x):
    return (
        x.transpose(1, 2).reshape(6, -1).roll(3, 1).sum(0),
        F.pad(x, (2, 1), mode="reflect").flip(1).repeat(1, 2, 1)[:, ::3].amax(2),
        F.pad(x, (1, 2), mode="replicate") + 1,
        F.pixel_shuffle(x[:, :16, None].expand(-1, -1, 3, -1), 2) * 2,
        x.sum(1),
        x.transpose(1, 2).sin().contiguous(),
    )


def generate(shortcuts):
    report = feedback.Report(1)
    with (
        compiler.caches(False),
        report.watching(),
        fast_compile.taken(False) if shortcuts else contextlib.nullcontext(),
        batch_kernels.batching_kernels(False) as batch,
        contextlib.suppress(batch_kernels.Postponed),
    ):
        batch.postponing = True
        torch.compile(many_kinds_of_index, fullgraph=True)(torch.ones(2, 18, 21))
    return report.sources


def check_same_code():
    # A fork for each, since Inductor remembers what it has simplified.
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        stock, quick = pool.map(generate, [False, True], chunksize=1)
    assert "at::vec::Vectorized" in stock[0]
    assert quick == stock


def put_off(body):
    batch = batch_kernels.KernelBatch(batch_kernels.QUICK_FLAGS)
    batch_kernels.waiting.append(batch)
    return batch, batch.add(["float*"], f'extern "C" void kernel(float *p) {{ {body} }}')


def check_sharing_a_build():
    x = torch.ones(1)
    (first, add), (second, double) = put_off("*p += 2;"), put_off("*p *= 2;")
    add(x)
    double(x)
    assert x.item() == 6
    assert first.entry is second.entry

    (_, broken), (_, negate) = put_off("no_such_function();"), put_off("*p = -*p;")
    negate(x)
    assert x.item() == -6
    with contextlib.suppress(CppCompileError):
        broken(x)
        raise AssertionError("a kernel that cannot be built ran")


def kernels_built(scale, context, **options):
    with compiler.caches(False), torch._inductor.config.patch(options), context as batch:
        assert torch.compile(lambda x: x * scale, dynamic=False)(torch.ones(1)).item() == scale
    torch._dynamo.reset()
    return getattr(batch, "kernels", None)


def check_reusing_a_confirmed_kernel():
    kernels_built(3, batch_kernels.remembering_kernels())
    assert not kernels_built(3, batch_kernels.batching_kernels(False), pattern_matcher=False)
    assert kernels_built(5, batch_kernels.batching_kernels(False))
    unsafe = {"cpp.enable_unsafe_math_opt_flag": True}
    with contextlib.suppress(batch_kernels.Postponed), torch._inductor.config.patch(unsafe):
        with compiler.caches(False), batch_kernels.batching_kernels(False) as batch:
            batch.postponing = True
            torch.compile(lambda x: x * 3)(torch.ones(1))
        raise AssertionError("a kernel that was built with other flags ran")


check_same_code()
check_reusing_a_confirmed_kernel()
check_sharing_a_build()
