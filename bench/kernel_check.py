"""The CPU time of unfuse.check, beside that of assert_close, on an RMSNorm with gradients.

Run it with an interpreter that has torch and the package.
"""

import os
import time
from collections.abc import Callable
from pathlib import Path

import torch
import unfuse
from torch import Tensor


def reference(x: Tensor, w: Tensor) -> Tensor:
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * w


def candidate(x: Tensor, w: Tensor) -> Tensor:
    return w * x / (x.square().sum(-1, keepdim=True) / len(w) + 1e-6).sqrt()


def cpu_seconds() -> float:
    """With those of the core, which is a child that goes on running."""
    children = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
    times = (Path(f"/proc/{child}/schedstat").read_text().split()[0] for child in children)
    return time.process_time() + sum(map(int, times)) / 1e9


def cost(work: Callable[[], object], count: int) -> float:
    start = cpu_seconds()
    for _ in range(count):
        work()
    return (cpu_seconds() - start) / count


def main() -> None:
    torch.set_num_threads(1)
    args = torch.randn(64, 1024, requires_grad=True), torch.randn(1024, requires_grad=True)

    def with_tolerance() -> None:
        upstream = torch.randn(64, 1024)
        outputs = reference(*args), candidate(*args)
        both = [(y, *torch.autograd.grad(y, args, upstream)) for y in outputs]
        torch.testing.assert_close(*both, rtol=1e-4, atol=1e-4)

    def with_unfuse() -> None:
        unfuse.assert_correct(reference, args, candidate=candidate, gradients=True)

    first, warm = cost(with_unfuse, 1), cost(with_unfuse, 20)
    with_tolerance()
    baseline = cost(with_tolerance, 200)
    print(f"first call {first:.2f} s, warm {1000 * warm:.0f} ms")
    print(f"assert_close {1000 * baseline:.1f} ms, ratio {warm / baseline:.0f}")


if __name__ == "__main__":
    main()
