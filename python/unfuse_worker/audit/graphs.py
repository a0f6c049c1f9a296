"""A graph that Dynamo has captured, and the verdict on one call of its compiled form."""

import copy
import dataclasses
import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from ..judging.distance import HALVES
from ..judging.result import Result, worst_of
from ..judging.traced import Tensors
from ..kernels.calls import gradient_key
from ..kernels.checker import compare_forms
from ..protocol import brief
from ..pytorch import errors
from . import deep, places, short
from .copies import Uncopyable, copies
from .draws import Randomness, Unmatched
from .kernels import Observation
from .narrowing import narrow
from .program import Modes, Program, Results

# As in analysis/op_by_op.c, envelopes stay useful for about this many ops.
MOST_SHORT_OPS = 48
# Weights are copied too while they have no more elements than this in all.
MOST_COPIED_WEIGHTS = 1 << 20
# An op's name, and then any namespace.
MAY_WRITE = re.compile(r"data|_ | (?!aten$)\w")
UNMATCHED = (
    "its random numbers cannot be given to eager, so only its kernels are judged; set "
    "torch._inductor.config.fallback_random"
)


def is_only_read(node: Node) -> bool:
    """Dynamo's tracing has counted the writes, but not one through `.data` or by a custom op."""
    is_handed_on = any(
        user.args[1:2] == ("data",)
        or MAY_WRITE.search(f"{places.op_of(user)} {getattr(user.target, 'namespace', '')}")
        for user in node.users
    )
    return not is_handed_on and getattr(node.meta.get("example_value"), "_version", 1) == 0


def eager_form(module: GraphModule) -> tuple[GraphModule, list[Tensor]]:
    """A copy that takes the tensors which the module holds, as an optimizer's are, after its own
    arguments. Otherwise an eager run would write to the script's."""
    graph, held = copy.deepcopy(module.graph), []
    first = next(node for node in graph.nodes if node.op != "placeholder")
    lifted = []
    for node in graph.find_nodes(op="get_attr"):
        if isinstance(value := operator.attrgetter(node.target)(module), Tensor):
            with graph.inserting_before(first):
                argument = graph.placeholder(f"{node.name}_held")
            node.replace_all_uses_with(argument, propagate_meta=True)
            held.append(value)
            lifted.append(node)
    for node in lifted:
        graph.erase_node(node)
    return GraphModule(module, graph), held


@dataclass
class CapturedGraph:
    function: Callable[..., Any]  # runs it eagerly
    label: str
    target: str
    backend: Callable[..., Any] | None = None
    call_count: int = 0
    has_been_finite: bool = True
    has_judged_gradients: bool = False

    def __post_init__(self) -> None:
        self.module = self.function if isinstance(self.function, GraphModule) else None
        nodes = list(self.module.graph.nodes) if self.module else []
        self.inputs = [node for node in nodes if node.op == "placeholder"]
        names = list(map(places.argument_name, self.inputs))
        self.names = [
            x if names.count(x) == 1 else node.name
            for x, node in zip(names, self.inputs, strict=True)
        ]
        self.only_read = [i for i, node in enumerate(self.inputs) if is_only_read(node)]
        values = [node.meta.get("example_value") for node in nodes if node.op.startswith("call")]
        tensors = [each for each in values if isinstance(each, Tensor)]
        self.narrowed_passes: set[bool] = set()  # whether each is a backward pass
        self.is_short = bool(self.module) and len(tensors) <= MOST_SHORT_OPS
        self.precision = next((x.dtype for x in tensors if x.dtype in HALVES), torch.float32)

    def program(self, args: Sequence[Any]) -> Program:
        for node in self.module.graph.find_nodes(op="call_module") if self.module else ():
            if self.module and self.module.get_submodule(node.target).state_dict():
                raise Uncopyable("the weights of a module that Dynamo calls whole cannot be copied")
        weights = {i for i in self.only_read if isinstance(args[i], torch.nn.Parameter)}
        shared = weights if sum(args[i].numel() for i in weights) > MOST_COPIED_WEIGHTS else set()
        names = self.names or [f"args[{i}]" for i in range(len(args))]
        arguments = dict(zip(names, copies(args, shared), strict=True))
        return Program(self.function, arguments, shared, self.target, Modes.now(), Randomness.now())

    def narrowed(self, program: Program) -> Result:
        if not self.module or not self.backend or program.variables:
            return Result().leaving_out(
                [
                    "the ops of its backward pass are not judged one by one, as they are "
                    "only for Inductor; check its layers with unfuse.check"
                ]
                * bool(program.variables)
            )
        try:
            return narrow(self.module, self.backend, program)
        except Exception as error:
            return Result().leaving_out(
                [
                    f"its ops could not be judged one by one ({errors.summary(error)}); audit "
                    "a smaller part"
                ]
            )

    def judge_results(self, program: Program, found: Results, observation: Observation) -> Result:
        sampler = deep.Sampler(self.module) if self.module and not program.variables else None
        try:
            expected = program.run(sampler.run if sampler else None)
        except Unmatched:
            return worst_of([Result().leaving_out([UNMATCHED]), *observation.results])
        except Exception as error:
            return Result(
                "crash",
                "exception",
                f"the compiled code returns, and eager raises {brief(error)}",
                message=brief(error),
            )
        if (wrong := compare_forms(expected, found)) is not None:
            title = wrong.title.replace("the reference", "eager").replace(
                "candidate", "compiled code"
            )
            return dataclasses.replace(wrong, title=title)
        if not (pairs := short.differing(expected, found)):
            return Result()
        kernels = worst_of(observation.results)
        if kernels.is_fault:
            return dataclasses.replace(
                kernels, cause=kernels.cause or "a kernel of Inductor's, or a pass before it"
            )
        has_drawn = bool(program.randomness and program.randomness.draws)
        if self.is_short and not has_drawn:
            result = short.judge(program, pairs, explains=True)
            if result.verdict == "unstable" and (origin := observation.first_difference):
                result.summary = f"The sides first differ in {origin}. {result.summary}"
                result.origin = origin
            if result.verdict == "unstable" and sampler:
                result.layers = deep.layers_of(program, sampler)
            if result.verdict != "noise" or result.from_band or not sampler:
                return worst_of([self.with_place(result, program), kernels])
        result = deep.judge(
            program, expected, pairs, sampler, self.precision, lambda: self.narrowed(program)
        )
        is_new = bool(program.variables) not in self.narrowed_passes
        is_unseen = observation.judges and not observation.is_whole
        if result.ok and is_new and is_unseen and not self.is_short:
            self.narrowed_passes.add(bool(program.variables))
            return worst_of([result, kernels, self.narrowed(program)])
        return worst_of([result, kernels])

    def with_place(self, result: Result, program: Program) -> Result:
        if result.ok or not self.module:
            nodes = self.module.graph.nodes if self.module else ()
            named = [x for x in nodes if places.op_of(x).endswith(result.amplifier or "?")]
        else:
            # Seen by itself, the op also gives a smaller graph.
            alone = self.narrowed(program) if result.is_fault else result
            if alone is not result and alone.is_fault:
                return alone
            calls = [x for x in self.module.graph.nodes if x.op.startswith("call")]
            named = [x for x in calls if places.op_of(x) == result.origin] or calls
        if not named:
            return result
        return dataclasses.replace(
            result, module=places.module_of(named[-1]), source=places.source_of(named[-1])
        )

    def judge_gradients(
        self, program: Program, seeds: Tensors, gradients: Tensors, observation: Observation
    ) -> Result:
        program = dataclasses.replace(program, seeds=seeds, variables=list(gradients))
        return self.judge_results(
            program, {gradient_key(k): x for k, x in gradients.items()}, observation
        )

    def judge_failure(self, program: Program, error: BaseException | None) -> Result:
        """The script's own mistakes fail in eager too."""
        try:
            program.run()
        except Exception:
            return Result(title="both sides raise an exception")
        if error is None:
            return Result(
                "crash", "exception", "the compiled code raises an exception, and eager does not"
            )
        inner, text = errors.causes(error)[-1], errors.summary(error)
        is_outside = (
            isinstance(inner, OSError | MemoryError)
            or "InvalidCxxCompiler" in text
            or "allocate memory" in text
            or "out of memory" in text
        )
        if is_outside or errors.is_declined(inner):
            return Result().leaving_out(
                [f"it could not be compiled ({text}); mend that, and audit it again"]
            )
        calls = (
            [x for x in self.module.graph.nodes if x.op.startswith("call")] if self.module else []
        )
        result = Result(
            "crash",
            "exception",
            f"the compiler raises {text}",
            "Eager runs the same call.",
            message=errors.describe(error),
        )
        result.source = places.source_of(calls[0]) if calls else ""
        result.graph = short.graph_text(program) if self.is_short else ""
        return result
