"""A whole worker in one file: compares PyTorch eager with TorchScript's tracer, on the CPU.

    unfuse fuzz --worker 'python examples/torchscript_worker.py'

To plug in another compiler, change `compile_function`. docs/worker-protocol.md has the messages.
"""

import ctypes
import json
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any

import torch

Json = dict[str, Any]
Function = Callable[..., tuple[torch.Tensor, ...]]


def compile_function(function: Function, example: list[Any]) -> Function:
    """The tracer takes only tensors, so Python numbers become constants."""

    def tensors_of(arguments: Any) -> tuple[torch.Tensor, ...]:
        return tuple(value for value in arguments if isinstance(value, torch.Tensor))

    def with_numbers(*tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        rest = iter(tensors)
        return function(*(next(rest) if isinstance(v, torch.Tensor) else v for v in example))

    traced = torch.jit.trace(with_numbers, tensors_of(example), check_trace=False)
    return lambda *arguments: tuple(traced(*tensors_of(arguments)))


def make_buffers(call: Json, block: bytearray) -> list[torch.Tensor]:
    """The buffers lie in the block, so a write to one of them is a write to it."""
    buffers = []
    for buffer in call["buffers"]:
        dtype = getattr(torch, buffer["dtype"])
        count = buffer["size"] // dtype.itemsize
        if count:
            buffers.append(
                torch.frombuffer(block, dtype=dtype, count=count, offset=buffer["start"])
            )
        else:
            buffers.append(torch.empty(0, dtype=dtype))
    return buffers


def make_argument(spec: Json, buffers: list[torch.Tensor]) -> Any:
    if "buffer" not in spec:
        return float(spec["float"]) if "float" in spec else spec.get("int", spec.get("bool"))
    tensor = buffers[spec["buffer"]].as_strided(spec["shape"], spec["strides"], spec["offset"])
    return tensor.requires_grad_(spec["grad"])


def describe(outputs: tuple[torch.Tensor, ...], buffers: list[torch.Tensor]) -> list[Json]:
    owners = {b.untyped_storage().data_ptr(): len(outputs) + i for i, b in enumerate(buffers)}
    return [
        {
            "dtype": str(output.dtype).removeprefix("torch."),
            "shape": output.shape,
            "strides": output.stride(),
            "storage": owners.setdefault(output.untyped_storage().data_ptr(), index)
            if output.numel()
            else index,
        }
        for index, output in enumerate(outputs)
    ]


def raised(error: Exception) -> Json:
    return {"raised": f"{type(error).__name__}: {str(error).strip()}"}


class Program:
    def __init__(self, request: Json, payload: bytes) -> None:
        (program,) = request["programs"]  # one at a time, as hello did not offer more
        names: Json = {"torch": torch, "F": torch.nn.functional}
        exec(program["source"], names)
        self.call = program["call"]
        self.function: Function = names["f"]
        self.after: Function | None = names.get("after")
        if request["side"] == "compiled":
            buffers = make_buffers(self.call, bytearray(payload[-self.call["size"] :]))
            example = [make_argument(spec, buffers) for spec in self.call["inputs"]]
            self.function = compile_function(self.function, example)

    def run_once(self, block: bytearray) -> tuple[Json, bytes]:
        buffers = make_buffers(self.call, block)
        arguments = [make_argument(spec, buffers) for spec in self.call["inputs"]]
        try:
            outputs = self.function(*arguments)
            if self.after:
                outputs = self.after(outputs, *arguments)
        except Exception as error:
            return raised(error), b""
        dense = [output.clone(memory_format=torch.contiguous_format) for output in outputs]
        data = [ctypes.string_at(tensor.data_ptr(), tensor.nbytes) for tensor in dense]
        return {"outputs": [describe(outputs, buffers)]}, b"".join([block, *data])

    def run(self, count: int, payload: bytes) -> tuple[Json, bytes]:
        size = self.call["size"]
        runs = [self.run_once(bytearray(payload[i * size : (i + 1) * size])) for i in range(count)]
        reply = {"outcomes": [outcome for outcome, _ in runs], "rows": list(range(count))}
        return reply, b"".join(data for _, data in runs)


def answer(request: Json, payload: bytes, programs: dict[int, Program]) -> tuple[Json, bytes]:
    match request["request"]:
        case "hello":
            versions = f"torch {torch.__version__}"
            return {
                "protocol": 1,
                "name": "torchscript",
                "device": "cpu",
                "versions": versions,
            }, b""
        case "load":
            try:
                programs[request["id"]] = Program(request, payload)
            except Exception as error:
                return raised(error), b""
        case "run":
            return programs[request["id"]].run(request["count"], payload)
        case "release":
            del programs[request["id"]]
    return {}, b""


def main() -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that nothing which a library prints is taken for a reply
    programs: dict[int, Program] = {}
    while line := sys.stdin.buffer.readline():
        request = json.loads(line)
        reply, data = answer(request, sys.stdin.buffer.read(request["bytes"]), programs)
        replies.write(json.dumps(reply | {"bytes": len(data)}).encode() + b"\n" + data)
        replies.flush()


if __name__ == "__main__":
    main()
