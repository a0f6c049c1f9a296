"""A Dynamo backend that runs the graph as it is, but for one planted fault in each of some ops.

With PLANTED=off it has no faults, though its results still differ from eager's in the last bit.
"""

import ctypes
import os
import random
import time

import torch

TRIGGER = 13


def kill_on_trigger(x):
    if (x == TRIGGER).any():
        ctypes.string_at(0)
    return x.tan()


def hang_on_trigger(x):
    if (x == TRIGGER).any():
        time.sleep(3600)
    return x.sinh()


def raise_on_trigger(x):
    if (x == TRIGGER).any():
        raise ValueError("unlucky\nsecond line")
    return x.cosh()


def overrun(x):
    ctypes.memset(x.data_ptr() + x.nbytes, 0, 4)
    return x.abs_()


RUN_FAULTS = {
    "tan": kill_on_trigger,
    "sinh": hang_on_trigger,
    "cosh": raise_on_trigger,
    "abs_": overrun,
    "erf": lambda x: torch.where(x.abs() < 1e-6, 0, x.erf()),
    "exp": lambda x: x.exp() * (1 + 2e-5),
    "log": lambda x: x.log().nan_to_num(nan=0),
    "reciprocal": lambda x: x.reciprocal().nan_to_num(),
    "neg": lambda x: 0 - x,
    "clone": lambda x, **_: x,
    "floor": lambda x: x.floor().contiguous(),
    "ceil": lambda x: x.ceil().double(),
    "trunc": lambda x: x.trunc()[None],
    "round": lambda x: x.round() + random.random(),
    "square": lambda x: x.square_().clone(),
    "nansum": lambda x: x[:-1].nansum(),
    "bitwise_not": lambda x: ~x + 1,
    "tanh": lambda x: x.tanh().detach() + (x - x.detach()),
}
NOISE = {
    "nansum": lambda x: x.nansum().nextafter(x.new_zeros(())),
    "erf": lambda x: x.erf().nextafter(torch.zeros_like(x)),
    "exp": lambda x: x.exp().nextafter(torch.zeros_like(x)),
}


def is_hidden(node):
    """Whether a compiler could fuse it away: it is computed, and not returned."""
    return node.op != "placeholder" and all(user.op != "output" for user in node.users)


def planted(module, _inputs):
    faulty = os.environ.get("PLANTED") != "off"
    for node in module.graph.nodes:
        if not node.op.startswith("call_"):
            continue
        name = getattr(node.target, "__name__", node.target)
        if faulty and name == "cos":
            raise NotImplementedError("no cosine")
        if faulty and name == "acos":
            os.abort()
        if faulty and name == "atan" and is_hidden(node.args[0]):
            node.op, node.target = "call_function", torch.cos
        if replacement := (RUN_FAULTS if faulty else NOISE).get(name):
            node.op, node.target = "call_function", replacement
    interpreter = torch.fx.Interpreter(module)
    interpreter.extra_traceback = False
    return interpreter.run
