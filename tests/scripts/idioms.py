"""The ways in which scripts use torch.compile, for test_import.py. Each function is one topic."""

import os
import sys

import torch
import torch.nn.functional as F
from neighbour import scaled
from torch import nn
from torch._inductor import config


def operators(x, y):
    ratio = (2 - x) / (y**2 + 1)
    return {"product": ratio @ x.T, "rest": [(x > 0) & ~(y >= 0), x.max(), x.std(1, False)], "n": 3}


def keywords(x):
    joined = torch.concat(tensors=(x, x.clip(min=0)), axis=1)
    return joined.sum(axis=0, keepdims=True), x.where(x > 0, 1.5), *torch.sort(input=x, stable=True)


def subscripts(x, i):
    y = x.clone()
    y[1:, ::2] = 0.5
    y[i] = x[i] * 2
    y[..., 0] += 1
    return y, x[None, :, -1], x[:, i]


def constants(x):
    return x + torch.tensor([1.0, 2, 3]) + torch.arange(3) + x.new_ones(3) + torch.empty(3).zero_()


def draws():
    return F.dropout(torch.randn(3, 4).sin(), 0.5)


def outside_the_table(x):
    return torch.linalg.qr(x.exp())[1] + 1


def through_complex_numbers(x):
    return torch.fft.rfft(x.sin()).abs().exp()


def breaks(x):
    y = x.sin()
    print("printed by the script")
    return y.cos()


def dynamo_gives_up(x):
    print("printed by the script")
    return x.tanh()


def strided(x, y):
    x.mul_(2)
    return x.sum() + y


def resized(x, scale):
    batch, length, width = x.shape
    return x.view(batch, length, 2, width // 2) * scale


def two_gradients(x, w):
    with torch.no_grad():
        largest = x.abs().amax()
    y = torch.zeros(4, 4)
    y[0] = (x @ w)[1]
    return y / largest, F.silu(x + 1, inplace=True).sum()


def wrong_backward(x):
    class Doubled(torch.autograd.Function):
        @staticmethod
        def forward(_, x):
            return x.sin()

        @staticmethod
        def backward(_, gradient):
            return 2 * gradient

    return lambda: Doubled.apply(x)


def transformed(x):
    return torch.vmap(torch.func.grad(lambda row: (row.sin() * row).sum()))(x)


def all_autocast(x):
    return (x @ x).relu()


def some_autocast(x):
    with torch.autocast("cpu"):
        y = (x @ x).softmax(-1)
    return y.float() @ x


@torch.compile(mode="max-autotune", dynamic=True)
def decorated(x):
    return scaled(x)


def configured(x):
    return x.abs()


def other_backend(x):
    return x.neg()


def looped(x):
    return x.floor()


class Trained(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(3, 4, 3, padding="same"), nn.BatchNorm2d(4)

    def forward(self, x):
        return self.norm(self.conv(x)).relu_()


class Untrained(Trained):
    pass


def main(exported_path):
    torch.manual_seed(0)
    x, square, cube = torch.randn(4, 3), torch.randn(4, 4), torch.randn(2, 3, 24, 24)
    torch.compile(operators)(x, torch.randn(3))
    for function in (keywords, constants, outside_the_table, through_complex_numbers, breaks):
        torch.compile(function)(x)
    torch.compile(transformed)(x)
    torch.compile(subscripts)(x, torch.tensor([0, 2]))
    torch.compile(draws)()
    torch.compile(dynamo_gives_up, fullgraph=True)(x)
    buffer = torch.arange(12.0)
    torch.compile(strided)(buffer.view(3, 4).t()[1:], buffer[2:4])
    for length, scale in ((3, 0.5), (5, 1.5)):
        tokens = torch.ones(length - 1, length, 4, requires_grad=True)
        torch.compiler.compile(resized)(tokens, scale).add_(1).sum().backward()

    leaves = [square.clone().requires_grad_() for _ in range(2)]
    matrix, total = torch.compile(two_gradients)(*leaves)
    torch.autograd.grad(3 * matrix.sum() + 5 * total, leaves)
    torch.compile(wrong_backward(leaves[0]))().sum().backward()
    model = Trained()
    model.compile()
    model(cube).sum().backward()
    torch.compile(Untrained().eval())(cube)

    with torch.autocast("cpu"), torch.inference_mode():
        torch.compile(all_autocast)(square)
    torch.compile(some_autocast)(square)
    decorated(x)
    os.environ["TORCHINDUCTOR_LAYOUT_OPTIMIZATION"] = "0"
    with config.patch({"cpp.simdlen": 1, "fx_graph_cache": False}):
        torch.compile(configured, options={"pre_grad_fusion_options": {"batch_relu": {}}})(x)
    torch._dynamo.optimize("aot_eager")(other_backend)(x)
    for step in (0, 0, 1, 2, 3):
        torch.compile(looped)(x + step)

    torch.export.save(torch.export.export(model.eval(), (cube,)), exported_path)
    raise AssertionError("the outputs differ")


if __name__ == "__main__":
    main(*sys.argv[1:])
