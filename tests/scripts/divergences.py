"""Programs on which eager and compiled PyTorch part, for test_import.py. Name those to run."""

import sys

import torch
import torch.nn.functional as F
from torch import nn


def planted():
    def f(x):
        upper = torch.linalg.qr(x.sin())[1]
        return upper.cos().relu() * 2

    with torch._inductor.config.patch({"cpp.inject_relu_bug_TESTING_ONLY": "accuracy"}):
        torch.compile(f)(torch.randn(6, 6))


def near_the_largest_float():
    image = torch.rand(1, 3, 20, 20) * 1e38
    image[0, 1, 5, 5] = torch.finfo(torch.float32).max
    with torch.no_grad():
        torch.compile(nn.Conv2d(3, 8, 5, padding=2))(image)


def residue_of_a_norm():
    layers = nn.Sequential(nn.BatchNorm2d(5), nn.ELU(), nn.GroupNorm(5, 5)).eval()
    with torch.no_grad():
        torch.compile(lambda x: layers(x).clamp(min=1e-6).log())(torch.ones(4, 5, 6, 6))


def ignored_addend():
    addend = torch.full((4,), torch.nan)
    torch.compile(lambda a, b: torch.addmm(addend, a, b, beta=0))(
        torch.ones(1, 2), torch.ones(2, 4)
    )


def overlap_after_a_call():
    @torch.compile
    def f(a, b):
        a += 5
        return a * b

    f(torch.ones(4), torch.ones(4))
    buffer = torch.arange(5.0)
    f(buffer[:4], buffer[1:])


def stale_number():
    f = torch.compile(lambda x, top: torch.clamp(x, max=top) * top)
    for top in (0.25, 1.25, 2.25, 3.25):
        f(torch.arange(8.0), top)


def overhanging_gradient():
    x = torch.ones(1, 2, 7, 7, requires_grad=True)
    torch.compile(lambda x: F.avg_pool2d(x, 4, ceil_mode=True))(x).sum().backward()


def constant_infinity():
    torch.compile(lambda x: F.layer_norm(torch.log2(torch.zeros_like(x)), [1]))(torch.ones(5, 1))


if __name__ == "__main__":
    for name in sys.argv[1:]:
        torch.manual_seed(0)
        globals()[name]()
