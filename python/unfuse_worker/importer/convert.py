"""Turns one call into a graph, and verifies that the graph gives what the original gives."""

import contextlib
import re
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional

from ..protocol import Message, brief, printable
from ..pytorch.tensors import Call as BlockCall
from ..pytorch.tensors import Memory
from .draft import Draft, Link, Node, Refused, gap
from .inputs import Declarations, Number, Placement, tensors_in
from .nodes import RANDOM, Symbolic, SymbolicFloat, named_number
from .program import Call, Modes, seed_key, source_line, tidy_name
from .rows import Table
from .tracer import DispatchMode, FunctionMode, NeedsCasts, Tracer

# A rewrite may round otherwise than the op that it stands for: by this many units of precision of
# the tensor's largest element.
TOLERATED_UNITS = 8


@dataclass
class Results:
    outputs: list[torch.Tensor]
    inputs: dict[str, torch.Tensor]  # after the call
    gradients: dict[str, torch.Tensor]


def seeded_outputs(call: Call, outputs: list[torch.Tensor]) -> list[tuple[int, torch.Tensor]]:
    pairs = enumerate(call.seeds or ())
    return [(i, seed) for i, seed in pairs if seed is not None and outputs[i].requires_grad]


def run_original(call: Call) -> Results:
    with call.modes.entered():
        arguments = call.arguments()
        outputs = tensors_in(call.program.module(*arguments.values()))
    inputs = {k: arguments[k] for k, each in call.declared.items() if isinstance(each, Placement)}
    variables = {key: tensor for key, tensor in inputs.items() if tensor.requires_grad}
    gradients = {}
    if variables and (seeded := seeded_outputs(call, outputs)):
        roots, seeds = [outputs[i] for i, _ in seeded], [seed for _, seed in seeded]
        found = torch.autograd.grad(roots, list(variables.values()), seeds, allow_unused=True)
        gradients = {k: each for k, each in zip(variables, found, strict=True) if each is not None}
    return Results(outputs, inputs, gradients)


def difference(what: str, expected: torch.Tensor, found: torch.Tensor) -> str | None:
    if (expected.dtype, expected.shape) != (found.dtype, found.shape):
        return f"{what} has another dtype or shape"
    expected, found = expected.detach().cpu(), found.detach().cpu()
    if torch.equal(expected, found):
        return None
    wrong = expected != found
    if expected.is_floating_point():
        scale = expected.nan_to_num(0, 0, 0).abs().max().item()
        slack = TOLERATED_UNITS * torch.finfo(expected.dtype).eps * scale
        wrong = ~torch.isclose(expected.double(), found.double(), 0, slack, equal_nan=True)
    count = int(wrong.sum())
    return f"{what} differs in {count} of {wrong.numel()} elements" if count else None


def own_backwards(module: Any) -> list[str]:
    """Where each `backward` of an autograd.Function is written, if that is known."""
    places = []
    for node in module.graph.nodes:
        if str(node.target) == "autograd_function_apply":
            body = module.get_submodule(node.args[1].target).graph
            calls = [each for each in body.nodes if each.op.startswith("call")]
            places.append(next(filter(None, map(source_line, [*calls, node])), ""))
    return places


class Walk(torch.fx.Interpreter):  # type: ignore[misc]
    """Takes the tracer through a program's nodes, with their names and source lines."""

    def __init__(self, module: Any, tracer: Tracer, below: bool, floats: dict[int, float]) -> None:
        super().__init__(module)
        self.extra_traceback = False
        self.tracer = tracer
        self.below = below
        self.mode = DispatchMode(tracer.trace_op) if below else FunctionMode(tracer.trace)
        self.floats = floats  # for the id of each tensor that boxes one

    def run_node(self, node: torch.fx.Node) -> Any:
        if node.target == "item" and id(self.env[node.args[0]]) in self.floats:
            return self.floats[id(self.env[node.args[0]])]
        # nn.Sequential calls every value `input`, which says less than the op's name does.
        self.tracer.wish = "" if re.fullmatch(r"input_\d+", node.name) else node.name
        self.tracer.remark = source_line(node)
        # The forward half of an autograd.Function runs without gradients, yet has them.
        self.tracer.keeps_gradients = str(node.target) == "autograd_function_apply"
        if self.below and node.op.startswith("call"):  # the dispatcher has only plain numbers
            self.tracer.note_fixed(self.fetch_args_kwargs_from_env(node))
        with self.mode if node.op.startswith("call") else contextlib.nullcontext():
            result = super().run_node(node)
        example = node.meta.get("example_value", node.meta.get("val"))
        if type(result) in (int, float) and isinstance(example, torch.SymInt | torch.SymFloat):
            return Symbolic(result) if type(result) is int else SymbolicFloat(result)
        return result


class Conversion:
    """One attempt. `below` traces only what reaches the dispatcher."""

    def __init__(self, link: Link, table: Table, call: Call, as_setting: bool, below: bool) -> None:
        self.link, self.call, self.below = link, call, below
        autocast = call.modes.autocast if as_setting else None
        settings = {"autocast": link.dtype_name(autocast)} if autocast else {}
        self.draft = Draft(link, settings | call.program.settings)
        self.tracer = Tracer(self.draft, table, call.modes.device, autocast)
        self.inputs: dict[str, Node] = {}
        self.seeds: dict[str, Node] = {}
        self.gradients: dict[str, int] = {}  # where each is among the outputs
        self.notes: list[str] = []  # on what departs from the original and hides no fault
        self.omissions: list[str] = []
        if left_out := self.draft.settings_left_out:
            self.omissions.append(f"a graph cannot hold the value of {', '.join(left_out)}")

    def declaration(self, key: str, declared: Number | Placement) -> str:
        if isinstance(declared, Number):
            return declared.text
        base = self.inputs.get(declared.owner) if declared.owner != key else None
        return declared.text(base.name if base else None)

    def add_inputs(self) -> None:
        """Buffers come before the tensors that lie in them."""
        slots = [slot for slot in self.call.program.slots if slot.key in self.call.declared]
        for slot in sorted(slots, key=lambda slot: slot.key not in self.call.buffers):
            text = self.declaration(slot.key, self.call.declared[slot.key])
            data = self.call.buffers.get(slot.key, b"")
            self.inputs[slot.key] = self.draft.add(tidy_name(slot.name), text, data=data)

    def trace(self) -> list[torch.Tensor]:
        self.add_inputs()
        floats: dict[int, float] = {}
        with self.call.modes.entered():
            arguments = self.call.arguments()
            for key, node in self.inputs.items():
                declared = self.call.declared[key]
                if isinstance(declared, Placement):
                    self.tracer.nodes.bind(arguments[key], node)
                elif declared.is_boxed:
                    floats[id(arguments[key])] = named_number(declared.value, node)
                elif not isinstance(declared.value, bool):
                    arguments[key] = named_number(declared.value, node)
            walk = Walk(self.call.program.module, self.tracer, self.below, floats)
            return tensors_in(walk.run(*arguments.values(), enable_io_processing=False))

    def add_root(self, seeded: list[tuple[Node, torch.Tensor]]) -> tuple[Node, torch.Tensor]:
        """A graph differentiates one tensor, so several are joined end to end."""
        if len(seeded) == 1:
            return seeded[0]
        flat = [self.draft.add(f"{n.name}_flat", f"flatten({n.name})").name for n, _ in seeded]
        joined = self.draft.add("joined", f"cat([{', '.join(flat)}])")
        return joined, torch.cat([seed.flatten() for _, seed in seeded])

    def add_gradients(self, expected: Results, outputs: list[Node]) -> None:
        seeded = seeded_outputs(self.call, expected.outputs)
        self.omissions += [
            f"the backward of an autograd.Function ({place or self.call.program.label}) is "
            "replaced by the derivative of its forward"
            for place in own_backwards(self.call.program.module)
        ]
        root, seed = self.add_root([(outputs[i], seed) for i, seed in seeded])
        incoming = self.tracer.nodes.take(f"{root.name}_grad", seed.contiguous())
        if len(seeded) == 1:
            self.seeds[seed_key(seeded[0][0])] = incoming
        for key in expected.gradients:
            name = self.inputs[key].name
            try:
                text = f"grad({root.name}, {name}, {incoming.name})"
                outputs.append(self.draft.add(f"{name}_grad", text))
                self.gradients[key] = len(outputs) - 1
            except Refused as refusal:
                self.omissions.append(f"the gradient of {name} is left out ({refusal})")

    def earlier_line(self, earlier: Declarations) -> str:
        """Declares what was different."""
        changed = {
            key: node
            for key, node in self.inputs.items()
            if earlier.get(key) not in (None, self.call.declared[key])
        }
        for key, node in self.seeds.items():
            if isinstance(seed := earlier.get(key), Placement) and seed.type != node.type:
                changed[key] = node
        return "; ".join(
            f"{n.name} = {self.declaration(k, earlier[k])}" for k, n in changed.items()
        )

    def build(self, expected: Results) -> Message:
        outputs = list(map(self.tracer.nodes.node, self.trace()))
        if len(outputs) != len(expected.outputs):
            raise Refused("it gives other results each time")
        if expected.gradients:
            self.add_gradients(expected, outputs)
        outputs += [node for node in self.tracer.handed_over if node not in outputs]
        # A function that only writes to its arguments returns the last of what it has written.
        outputs = outputs or [node for node in self.draft.nodes if not node.is_input][-1:]
        earlier = list(map(self.earlier_line, self.call.earlier))
        answer = self.draft.finish(
            outputs, earlier if any(earlier) else [], f"torch:{self.call.modes.device}"
        )
        self.note_departures(answer)
        if not answer.header["ops"]:
            reasons = dict.fromkeys(self.omissions + self.notes)
            raise Refused("; ".join(["no op is left of it", *reasons]))
        return answer

    def note_departures(self, answer: Message) -> None:
        kept = [self.draft.nodes[index] for index in answer.header["kept"]]
        self.omissions += self.tracer.omissions
        for reason in filter(None, map(self.tracer.nodes.reasons.get, kept)):
            (self.notes if reason == RANDOM else self.omissions).append(reason)
        if names := sorted({self.tracer.aten_ops.get(node, "") for node in kept} - {""}):
            self.notes.append(f"outside the op table, and so for torch only: {', '.join(names)}")
        self.omissions += [
            f"an earlier call is left out: {why}" for why in answer.header["earlier_left_out"]
        ]

    def run_graph(self, program: Message) -> Results:
        """As a worker would: from unfuse's own Python for it, and its own copy of the inputs."""
        names: dict[str, Any] = {"torch": torch, "F": torch.nn.functional}
        exec(compile(program.header["source"], "<graph>", "exec"), names)
        device = self.call.modes.device
        with Modes(device, True, None, torch.float32).entered():
            block = BlockCall(program.header["call"], device)
            arguments = block.arguments(block.cut_buffers(Memory(program.payload, device), 0))
            outputs = names["f"](*arguments)
            if "after" in names:
                outputs = names["after"](outputs, *arguments)
        kept = [self.draft.nodes[index] for index in program.header["kept"]]
        values = dict(zip((node for node in kept if node.is_input), arguments, strict=True))
        inputs = {key: values[node] for key, node in self.inputs.items() if node in values}
        return Results(list(outputs), inputs, {k: outputs[i] for k, i in self.gradients.items()})

    def verify(self, program: Message, expected: Results) -> str | None:
        """Gives the first difference."""
        try:
            found = self.run_graph(program)
        except Exception as error:
            return f"the graph raises {brief(error)}"
        pairs = [(f"output {i}", x, found.outputs[i]) for i, x in enumerate(expected.outputs)]
        for key, node in self.inputs.items():
            if key in expected.inputs and key in found.inputs:
                pairs += [(f"{node.name} afterwards", expected.inputs[key], found.inputs[key])]
            if key in found.gradients:
                what = f"the gradient of {node.name}"
                pairs += [(what, expected.gradients[key], found.gradients[key])]
        return next(filter(None, (difference(*pair) for pair in pairs)), None)


def ways_to_convert(call: Call) -> list[tuple[bool, bool]]:
    """Gives `as_setting` and `below` for each attempt, the most faithful first.

    Those that are sure to fail are left out, since a program that stops halfway does not leave the
    transform or the autocast region that it has entered, and the script would go on inside it.
    """
    code = call.program.module.code
    if "functorch" in code or "forward_ad" in code:
        return [(False, True)]
    is_all_autocast = call.modes.autocast is not None and "autocast" not in code
    return [(True, False)] * is_all_autocast + [(False, False), (False, True)]


def convert(link: Link, table: Table, call: Call, place: int) -> None:
    """Saves the first conversion that is verified, or failing that the first that can be made."""
    expected = run_original(call)
    failure: Exception | None = None
    is_saved = False
    for as_setting, below in ways_to_convert(call):
        try:
            conversion = Conversion(link, table, call, as_setting, below)
            mismatch = conversion.verify(conversion.build(expected), expected)
        except NeedsCasts:
            continue
        except Exception as error:
            failure = failure or error
            continue
        if not mismatch or not is_saved:
            omissions = conversion.omissions + [f"in eager mode, {mismatch}"] * bool(mismatch)
            gaps = [*call.program.gaps, *call.gaps, *map(gap, omissions)]
            link.ask(
                "save",
                place=place,
                origin=printable(f"call {call.number} of {call.program.label}"),
                target=f"torch:{call.modes.device}",
                verified=not mismatch,
                notes=printable("\n".join(dict.fromkeys(conversion.notes))),
                gaps=list(dict.fromkeys(gaps)),
            )
            is_saved = True
        if not mismatch:
            return
    if not is_saved and failure:
        raise failure
