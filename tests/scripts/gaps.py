"""What a graph cannot hold, for test_import.py. Each function is compiled for one such thing."""

import os
from unittest import mock

import torch
from torch._inductor import decomposition, lowering, pattern_matcher
from torch._inductor.fx_passes import post_grad

aten = torch.ops.aten


@torch.library.custom_op("gaps::spoil", mutates_args=("x",))
def spoil(x: torch.Tensor) -> None:
    x.zero_()


class Sine(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x.sin()

    @staticmethod
    def backward(context, gradient):
        return gradient * context.saved_tensors[0].cos()


def custom_op(x):
    y = x.cos()
    spoil(x.sin())
    return y


def right_backward(x):
    return Sine.apply(x)


def branch(x):
    return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))


def number_in_a_list(x, n):
    return x.repeat([n])


def own_backend(x):
    return x + 1


def own_pass(x):
    return x + 2


def own_decomposition(x):
    return x + 3


def own_lowering(x):
    return x + 4


def own_method(x):
    return x + 5


def own_pattern(x):
    return x + 6


def deterministic(x):
    return x + 7


def marked(x):
    return x + 8


def whole(x):
    heads = x.exp().expand(2, 2, 4, 4)
    return torch.nn.functional.scaled_dot_product_attention(heads, heads, heads, None, 0.5).sum()


def late_write(x, w):
    return x + w


def two_passes(x):
    return x * 2


def many_calls(x):
    return x * 3


def main():
    x, leaf = torch.ones(4), torch.ones(4, requires_grad=True)
    torch.compile(whole)(leaf).backward()
    for function in (custom_op, branch):
        torch.compile(function)(x)
    torch.compile(right_backward)(leaf).sum().backward()
    torch.compile(number_in_a_list, dynamic=True)(x, 3)
    torch.compile(own_backend, backend=lambda module, _: module)(x)
    torch.compile(own_pass, options={"post_grad_custom_post_pass": lambda graph: None})(x)
    with mock.patch.dict(decomposition.decompositions, {aten.silu.default: lambda x: x}):
        torch.compile(own_decomposition)(x)
    with mock.patch.dict(lowering.lowerings):
        lowering.register_lowering(aten.relu)(lambda x: x)
        torch.compile(own_lowering)(x)
    with mock.patch.object(pattern_matcher.PatternMatcherPass, "apply", lambda *_: 0):
        torch.compile(own_method)(x)
    torch.use_deterministic_algorithms(True)
    torch.compile(deterministic)(x)
    torch.use_deterministic_algorithms(False)
    sized = torch.ones(4, 4)
    torch._dynamo.mark_dynamic(sized, 0)
    torch.compile(marked)(sized)

    y = torch.compile(late_write)(x, leaf)
    x.mul_(2)
    y.sum().backward()
    y = torch.compile(two_passes)(leaf)
    y[0].backward(retain_graph=True)
    y[1].backward()
    for step in range(6):
        torch.compile(many_calls)(x + step)

    pattern = pattern_matcher.CallFunction(aten.neg.default, pattern_matcher.Arg())
    register = pattern_matcher.register_graph_pattern(pattern, pass_dict=post_grad.pass_patterns[0])
    register(lambda *_: None)
    torch.compile(own_pattern)(x)
    if os.fork() == 0:
        torch.compile(own_pattern)(x)
        os._exit(0)
    os.wait()


if __name__ == "__main__":
    main()
