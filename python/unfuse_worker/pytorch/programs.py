"""Loads programs as one function, eager or compiled, and runs it on rows of input sets."""

import contextlib
import functools
import itertools
import linecache
from collections.abc import Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional

from ..protocol import Failure, Json, LoadFailure, Message, Refusal
from . import aten, compiler, errors, tensors
from .band import Nudger
from .compiler import Function
from .patches import batch_kernels, fast_compile, feedback, guarded_buffers, shared_backward
from .patches.shared_backward import Outputs
from .tensors import Call, Description, Frame, Memory

OPTIMIZED_ONE_IN = 7

# A failure, or a description of the outputs of each program that was wanted.
Outcome = Failure | tuple[tuple[Description, ...], ...]
# An outcome, and for each of those programs its block after the call and the data of its outputs.
Run = tuple[Outcome, list[bytes]]


def define(source: str, file: str, names: Json) -> None:
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    exec(compile(source, file, "exec"), names)


class Unit:
    """Runs eagerly."""

    def __init__(self, header: Json, device: str) -> None:
        self.device = device
        self.settings: Json = header["settings"]
        self.is_stock: bool = header.get("stock", False)
        self.calls = [Call(program["call"], device) for program in header["programs"]]
        self.features: list[list[str]] = []
        self.source = ""
        self.omissions: set[str] = set()
        self.names: Json = {"torch": torch, "F": torch.nn.functional}
        self.files = [errors.program_file(header["id"], i) for i in range(len(self.calls))]
        self.afters: list[Function | None] = []
        for index, program in enumerate(header["programs"]):
            for name in set(program["aten"]):
                aten.check_op(name)
            define(program["source"], self.files[index], self.names)
            self.names[f"f{index}"] = self.names.pop("f")
            self.afters.append(self.names.pop("after", None))
        # Dynamo remembers sizes by file name, so no two units may share one.
        self.files.append(f"unfuse_unit{header['id']}.py")
        define(self.pack_source(), self.files[-1], self.names)
        self.function: Function = self.names["pack"]
        if device == "cuda":  # before the first reply, from which the process's growth is measured
            torch.zeros(1, device=device)

    def pack_source(self) -> str:
        """Its last result is true only if Dynamo traced it, which proves that no fallback ran."""
        lists = [[f"a{i}_{k}" for k in range(len(c.inputs))] for i, c in enumerate(self.calls)]
        calls = "".join(f"f{i}({', '.join(names)}), " for i, names in enumerate(lists))
        parameters = ", ".join(itertools.chain(*lists))
        return f"def pack({parameters}):\n    return {calls}torch.compiler.is_compiling()\n"

    @contextlib.contextmanager
    def modes(self) -> Iterator[None]:
        if self.device == "cuda":
            torch.backends.cudnn.allow_tf32 = self.settings.get("torch.tf32", True)
            # Or cuBLAS may add partial sums in 16 bits, and no envelope would hold.
            torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
            torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
        # Inductor freezes only code that runs with gradients off.
        frozen = self.settings.get("inductor.freezing") and not any(self.afters)
        with torch.set_grad_enabled(not frozen):
            yield

    def prepare(self, row: int, frames: list[Frame]) -> None:
        """A hook for changing the inputs before a row runs."""

    def check_traced(self, traced: bool) -> None:
        """A hook for the proof that compiled code ran."""

    def check_results(self, results: list[Outputs], wanted: Sequence[int]) -> None:
        """A hook for what else can be wrong with a row's results."""

    def choices(self) -> Iterator[None]:
        """Yields once for each way in which the code can run, having set that way up."""
        yield

    def failure(self, error: Exception) -> Failure:
        if isinstance(error, guarded_buffers.Overrun):
            return Failure(str(error), "out-of-bounds")
        return errors.failure_of(error, with_traceback=self.is_stock)

    def call(
        self, function: Function, arguments: list[list[Any]], wanted: Sequence[int]
    ) -> list[Outputs]:
        guarded_buffers.allocated.clear()
        *results, traced = function(*itertools.chain(*arguments))
        if function is self.function:
            self.check_traced(traced)
        afters = [
            functools.partial(after, results[i], *arguments[i])
            for i in wanted
            if (after := self.afters[i])
        ]
        # The programs of a unit either all have gradients, or none has.
        if len(afters) > 1:
            outputs = shared_backward.run_together(afters)
        else:
            outputs = [after() for after in afters] or [results[i] for i in wanted]
        if self.device == "cuda":  # or a kernel's fault would be raised in some later request
            torch.cuda.synchronize()
        guarded_buffers.check()
        return outputs

    def run_once(self, row: int, frames: list[Frame], wanted: list[int]) -> Run:
        self.prepare(row, frames)
        try:
            results = self.call(self.function, [frame.arguments() for frame in frames], wanted)
            self.check_results(results, wanted)
            pairs = list(zip(results, [frames[i] for i in wanted], strict=True))
            data = [piece for outputs, frame in pairs for piece in frame.read_back(outputs)]
            return tuple([frame.describe(outputs) for outputs, frame in pairs]), data
        except Refusal:
            raise
        except Exception as error:
            failure = self.failure(error)
            for frame in frames:
                frame.renew()
            return failure, []

    def run(self, count: int, wanted: list[int], memory: bytes) -> Message:
        row_size = sum(call.size for call in self.calls)
        blocks, current = Memory(memory, self.device), Memory(bytes(row_size), self.device)
        frames = tensors.make_frames(self.calls, current)
        outcomes: dict[Outcome, int] = {}
        rows: list[list[int]] = []
        pieces: list[bytes] = []
        with self.modes():
            for row, block in enumerate(blocks.tensor.view(count, row_size)):
                runs: list[Run] = []
                for _ in self.choices():
                    current.tensor.copy_(block)
                    run = self.run_once(row, frames, wanted)
                    runs += [] if run in runs else [run]
                rows.append([outcomes.setdefault(outcome, len(outcomes)) for outcome, _ in runs])
                pieces += [piece for _, data in runs for piece in data]
                # A hang takes long to see, so the rows after it share its outcome.
                hangs = [each for each, _ in runs if getattr(each, "kind", None) == "timeout"]
                if hangs:
                    rows += [[outcomes[hangs[0]]]] * (count - row - 1)
                    break
        header = {"outcomes": [outcome_to_json(outcome) for outcome in outcomes], "rows": rows}
        return Message(header | {"unchecked": "; ".join(sorted(self.omissions))}, b"".join(pieces))

    def release(self) -> None:
        for file in self.files:
            linecache.cache.pop(file, None)


def keeps_optimizing(load: Json) -> bool:
    """Some packs keep -O3, so that a campaign tries that too. Another width of vectors needs a
    header precompiled for each level, so it always does."""
    is_chosen = len(load["programs"]) > 1 and load["id"] % OPTIMIZED_ONE_IN == 0
    return is_chosen or "inductor.cpp.simdlen" in load["settings"]


def outcome_to_json(outcome: Outcome) -> Json:
    if isinstance(outcome, Failure):
        return outcome.to_json()
    return {"outputs": [list(map(tensors.description_to_json, each)) for each in outcome]}


class BandUnit(Unit):
    """Runs one widened program, with each row perturbed in its own way."""

    def __init__(self, header: Json, device: str) -> None:
        super().__init__(header, device)
        self.nudger = Nudger()
        self.names |= {"nudge": self.nudger.nudge, "nudge_": self.nudger.nudge_}
        buffers = header["programs"][0]["call"]["buffers"]
        self.precisions = [buffer.get("precision") for buffer in buffers]

    @contextlib.contextmanager
    def modes(self) -> Iterator[None]:
        torch.set_default_dtype(torch.float64)  # for the ops that make floats from integers
        try:
            yield
        finally:
            torch.set_default_dtype(torch.float32)

    def prepare(self, row: int, frames: list[Frame]) -> None:
        self.nudger.start(row)
        for index, precision in enumerate(self.precisions):
            if precision:
                flat = self.calls[0].flat(frames[0].buffers, index)
                self.nudger.nudge_(flat, getattr(torch, precision))


class CompiledUnit(Unit):
    live = 0

    def __init__(self, header: Json, device: str) -> None:
        super().__init__(header, device)
        self.eager = self.function
        self.function = compiler.compile_function(self.eager, self.settings)
        self.builds = self.settings.get("torch.build", True)
        self.on_the_cpu: Unit | None = None
        if device == "cuda":
            programs = [each | {"source": each["cpu_source"]} for each in header["programs"]]
            self.on_the_cpu = Unit(header | {"programs": programs, "id": -header["id"]}, "cpu")
        CompiledUnit.live += 1

    def check_traced(self, traced: bool) -> None:
        if not traced:
            raise Refusal(compiler.NOT_COMPILED)

    def run_once(self, row: int, frames: list[Frame], wanted: list[int]) -> Run:
        if not self.builds:
            return Failure("no kernel was built: take torch.build away", "unchecked"), []
        return super().run_once(row, frames, wanted)

    def attempt(self, function: Function, calls: list[Call], data: bytes) -> Exception | None:
        frames = tensors.make_frames(calls, Memory(data, self.device))
        arguments = [frame.arguments() for frame in frames]
        try:
            self.call(function, arguments, range(len(calls)))
        except Refusal:
            raise
        except Exception as error:
            self.failure(error)
            return error
        return None

    def would_assert(self, calls: list[Json], data: bytes) -> Exception | None:
        """On a GPU, values that the CPU refuses end the process by a device-side assertion."""
        if not self.on_the_cpu:
            return None
        frames = tensors.make_frames([Call(each, "cpu") for each in calls], Memory(data, "cpu"))
        try:
            self.on_the_cpu.call(
                self.on_the_cpu.function, [each.arguments() for each in frames], []
            )
        except Exception as error:
            # The CPU lacks some ops that the GPU has.
            return None if isinstance(error, NotImplementedError) else error
        return None

    def suspect(self, error: Exception) -> int | None:
        return errors.suspect(error)

    def make_earlier_calls(self, earlier: list[Json], data: bytes) -> Exception | None:
        for description in earlier:
            call = Call(description, self.device)
            block, data = data[: call.size], data[call.size :]
            if self.would_assert([description], block):
                continue
            with contextlib.suppress(batch_kernels.Postponed):
                error = self.attempt(self.function, [call], block)
                # The data is made up, so a call that eager rejects too is nobody's fault.
                if error and not self.attempt(self.eager, [call], block):
                    return error
        return None

    def make_example_call(self, data: bytes) -> Exception | None:
        """This compiles what will be run."""
        packed = len(self.calls) > 1
        if error := self.would_assert([call.description for call in self.calls], data):
            return error if packed else None  # alone, it is compiled by its first run
        # In a pack the examples must run, since they stand in for programs that are not wanted.
        if packed and (error := self.attempt(self.eager, self.calls, data)):
            return error
        error = self.attempt(self.function, self.calls, data)
        return error if error and (packed or errors.while_compiling(error)) else None

    def make_calls(
        self, earlier: list[Json], data: bytes, batch: batch_kernels.KernelBatch, more: bool
    ) -> Exception | None:
        # Earlier calls count for what the compiler remembers, so their kernels can wait and be
        # built with the rest. A backward pass is compiled only once the forward one has run.
        batch.postponing = not any(self.afters)
        error = self.make_earlier_calls(earlier, data)
        batch.postponing &= more and bool(batch.flags) and len(self.calls) == 1
        try:
            return error or self.make_example_call(data[sum(call["size"] for call in earlier) :])
        except batch_kernels.Postponed:
            batch_kernels.waiting.append(batch)
            return None
        finally:
            batch.postponing = False

    def compile(self, header: Json, data: bytes) -> None:
        earlier = header["programs"][0]["earlier"]
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.modes())
            stack.enter_context(compiler.caches(bool(earlier), header["stock"]))
            report, batch = None, batch_kernels.KernelBatch()
            if compiler.backend_of(self.settings) == "inductor":
                # torch 2.6 silently drops the options whose type is Optional or a dict.
                options = compiler.inductor_options(self.settings)
                stack.enter_context(torch._inductor.config.patch(options))
                report = feedback.Report(len(self.calls))
                stack.enter_context(report.watching())
                if header["stock"]:
                    stack.enter_context(batch_kernels.remembering_kernels())
                else:
                    in_pack = len(self.calls) > 1 or header["more"] or bool(batch_kernels.waiting)
                    stack.enter_context(fast_compile.taken(in_pack))
                    quick = in_pack and not keeps_optimizing(header)
                    batch = stack.enter_context(batch_kernels.batching_kernels(quick))
            if not self.builds:
                stack.enter_context(batch_kernels.building_nothing())
            error = self.make_calls(earlier, data, batch, header["more"])
        if not header["more"]:
            batch_kernels.build_waiting()
        if error:
            self.release()
            owner = report.owners.get(getattr(error, "buffer", "")) if report else None
            raise LoadFailure(self.failure(error), self.suspect(error) if owner is None else owner)
        if report:
            self.features = list(map(sorted, report.features))
            self.source = "\n".join(report.sources)

    def release(self) -> None:
        super().release()
        if self.on_the_cpu:
            self.on_the_cpu.release()
        CompiledUnit.live -= 1
        if CompiledUnit.live == 0:
            torch._dynamo.reset()


def load(header: Json, data: bytes, device: str, compiled: type[CompiledUnit]) -> Unit:
    if header["side"] == "eager":
        return (BandUnit if header["band"] else Unit)(header, device)
    unit = compiled(header, device)
    if header["stock"]:
        unit.compile(header, data)
    else:
        fast_compile.with_deep_stack(lambda: unit.compile(header, data))
    return unit
