"""Runs torch code eagerly, and writes each call that it makes into a draft.

A compiler's fault may depend on how something was written, so a call is kept at the highest level
that the graph format can say:

1. a row of the op table
2. for a function written in Python, the calls that it makes
3. the ATen ops that it dispatches: each as a row, as a few rows (rewrites.py), or as itself
4. none: its operands become outputs of the graph, and its result an input
"""

import contextlib
import inspect
import re
import types
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch._C import DispatchKey
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from ..pytorch.aten import returns_tensors
from . import rewrites
from .draft import Draft, Node, Refused
from .inputs import tensors_in, type_of
from .nodes import RANDOM, NamedFloat, NamedInt, Nodes, is_dynamic
from .rewrites import MISSED
from .rows import Row, Table, Values, bindings, name_of

Args = Sequence[Any]

# Ops that do nothing but draw. Others, such as fused attention with dropout, compute as well.
SAMPLERS = re.compile(
    r"rand|bernoulli|normal|uniform|multinomial|poisson|exponential|geometric|cauchy|binomial"
    r"|gamma|dirichlet"
)


class NeedsCasts(Exception):
    """`set autocast` cannot stand for this code, so its casts have to be written out."""


def without_overrides(function: Any) -> Any:
    """A copy that runs its body, where the function itself would hand over to the mode again."""
    checks = ("has_torch_function", "has_torch_function_unary", "has_torch_function_variadic")
    names = function.__globals__ | dict.fromkeys(checks, lambda *_: False)
    copy = types.FunctionType(
        function.__code__, names, None, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def reason_for_random(op: Any) -> str:
    return RANDOM if SAMPLERS.search(name_of(op)) else "it draws random numbers as it computes"


def composite_kernel(op: Any) -> DispatchKey | None:
    """One that eager mode runs. The compiler's decompositions could be the very fault."""
    is_prim = op.namespace == "prims"
    key = (
        DispatchKey.CompositeExplicitAutograd if is_prim else DispatchKey.CompositeImplicitAutograd
    )
    return key if torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), key) else None


class FunctionMode(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, handle: Any) -> None:
        super().__init__()
        self.handle = handle

    def __torch_function__(self, func: Any, _: Any, args: Args = (), kwargs: Any = None) -> Any:
        return self.handle(func, *args, **(kwargs or {}))


class DispatchMode(TorchDispatchMode):  # type: ignore[misc]
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Or its first use would import Dynamo, which takes a second."""
        return False

    def __init__(self, handle: Any) -> None:
        super().__init__()
        self.handle = handle

    def __torch_dispatch__(self, func: Any, _: Any, args: Args = (), kwargs: Any = None) -> Any:
        return self.handle(func, *args, **(kwargs or {}))


class Tracer:
    def __init__(self, draft: Draft, table: Table, device: str, autocast: torch.dtype | None):
        """`autocast` is what the graph's own setting says."""
        self.draft = draft
        self.table = table
        self.device = device
        self.autocast = autocast
        self.nodes = Nodes(draft)
        self.handed_over: list[Node] = []  # to ops that the graph cannot hold
        self.aten_ops: dict[Node, str] = {}
        self.omissions: list[str] = []
        # Set by the caller for each line of the source.
        self.wish = self.remark = ""
        self.keeps_gradients = False
        self.entered: list[Any] = []

    @contextlib.contextmanager
    def inside(self, function: Any) -> Iterator[None]:
        self.entered.append(function)
        try:
            yield
        finally:
            self.entered.pop()

    def trace(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Calls any torch function."""
        if isinstance(function, torch._ops.HigherOrderOperator):
            return self.step_into_operator(function, args, kwargs)
        if function not in self.entered:
            if (result := self.as_rewritten_function(function, args, kwargs)) is not MISSED:
                return result
            # A row takes a number by its name, unless it is in a list.
            values = *args, *kwargs.values()
            self.note_fixed([each for each in values if type(each) not in (NamedInt, NamedFloat)])
            if (result := self.as_row(function, args, kwargs)) is not MISSED:
                return result
            if inspect.isfunction(function):
                with self.inside(function), FunctionMode(self.trace):
                    return without_overrides(function)(*args, **kwargs)
        self.note_fixed((args, kwargs))
        with DispatchMode(self.trace_op):
            return function(*args, **kwargs)

    def trace_op(self, op: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Calls an op that has reached the dispatcher."""
        if op is torch.ops.aten.detach.default:  # mostly torch's own; `operand` sees to the rest
            return op(*args, **kwargs)
        # Within matmul and its kin, a reshape arrives as the view that eager's strides allow. The
        # compiler may have other strides, and would then fail where the script does not.
        is_view = op in (torch.ops.aten.view.default, torch.ops.aten._unsafe_view.default)
        meant = torch.ops.aten.reshape.default if is_view else op
        if (result := self.as_row(meant, args, kwargs)) is not MISSED:
            return result
        rewrite = rewrites.OPS.get(op.overloadpacket.__name__)
        if rewrite and op.namespace == "aten" and op not in self.entered and "out" not in kwargs:
            with self.inside(op):
                if (result := rewrite(self, op, *args, **kwargs)) is not MISSED:
                    return result
        if key := composite_kernel(op):
            with DispatchMode(self.trace_op):
                return op._op_dk(key, *args, **kwargs)
        if op._schema.is_mutable:
            return self.as_write(op, args, kwargs)
        return self.as_itself(op, args, kwargs)

    def note_fixed(self, values: Any) -> None:
        """For arguments that the graph spells by their values."""
        found: list[Any] = []
        torch.fx.node.map_aggregate(values, found.append)  # looks inside slices too
        if any(map(is_dynamic, found)):
            self.omissions.append("sizes or numbers that the compiler treats as dynamic are fixed")

    def step_into_operator(self, operator: Any, args: Args, kwargs: Values) -> Any:
        """cond, while_loop and their kin come out as the path that these inputs take."""
        eager = operator.py_kernels.get(DispatchKey.CompositeExplicitAutograd)
        if eager is None:
            raise Refused(f"a graph cannot hold {operator.name()}")
        self.omissions.append(f"{operator.name()} is written out as the ops that it runs eagerly")
        with self.inside(operator), FunctionMode(self.trace):
            return eager(*args, **kwargs)

    def as_rewritten_function(self, function: Any, args: Args, kwargs: Values) -> Any:
        rewrite = rewrites.FUNCTIONS.get(name_of(function))
        if not rewrite or inspect.isfunction(function):
            return MISSED
        for _, values in bindings(function, args, kwargs):
            with self.inside(function):
                return rewrite(self, values)
        return MISSED

    def add(self, op_name: str, text: str) -> Node:
        is_whole_line = self.wish and not self.entered
        try:
            return self.draft.add(self.wish if is_whole_line else op_name, text, self.remark)
        except Refused as refusal:
            if self.autocast and "autocast" in str(refusal):
                raise NeedsCasts from refusal
            raise

    def is_cut_off(self, tensor: torch.Tensor) -> bool:
        return tensor.requires_grad and not (torch.is_grad_enabled() or self.keeps_gradients)

    def operand(self, tensor: torch.Tensor) -> Node:
        """A graph has no no_grad, and detaches what is used under it."""
        node = self.nodes.node(tensor)
        if self.is_cut_off(tensor) or self.nodes.is_detached(tensor):
            return self.draft.add(f"{node.name}_detached", f"detach({node.name})")
        return node

    def bind_result(self, tensor: torch.Tensor, node: Node) -> None:
        """An operand that comes back from under no_grad keeps its node, and so its gradient."""
        if not (self.is_cut_off(tensor) and self.nodes.find(tensor)):
            self.nodes.bind(tensor, node)

    def present_autocast(self) -> torch.dtype | None:
        is_on = torch.is_autocast_enabled(self.device)
        return torch.get_autocast_dtype(self.device) if is_on else None

    def as_row(self, function: Any, args: Args, kwargs: Values) -> Any:
        for row, values in self.table.matches(function, args, kwargs):
            in_place = name_of(function).endswith("_")
            if self.autocast and self.present_autocast() != self.autocast:
                raise NeedsCasts
            if not self.autocast and self.present_autocast() and not in_place:
                return self.as_row_with_casts(function, args, kwargs)
            with contextlib.suppress(Refused):
                if in_place:
                    return self.write_row(row, values, function, args, kwargs)
                return self.compute_row(row, values, function, args, kwargs)
        return MISSED

    def row_text(self, row: Row, values: Values, suffix: str = "") -> str:
        texts = [f"{k}={self.nodes.text(v, self.operand, True)}" for k, v in values.items()]
        return f"{row.name}{suffix}({', '.join(texts)})"

    def write_row(self, row: Row, values: Values, function: Any, args: Args, kwargs: Values) -> Any:
        node = self.add(row.name, self.row_text(row, values, "_"))
        result = function(*args, **kwargs)
        self.bind_result(result, node)
        return result

    def compute_row(
        self, row: Row, values: Values, function: Any, args: Args, kwargs: Values
    ) -> Any:
        """The row is asked before the function runs, which may write to what the row refuses."""
        text = self.row_text(row, values)
        first = self.add(row.name, f"{text}[0]" if row.has_several_results else text)
        result = function(*args, **kwargs)
        tensors = list(result) if isinstance(result, list | tuple) else [result]
        try:
            made = [first, *(self.add(row.name, f"{text}[{i}]") for i in range(1, len(tensors)))]
            if [node.type for node in made] != [type_of(self.draft.link, each) for each in tensors]:
                raise Refused("the row gives another dtype or shape")
        except Refused:
            self.draft.undo(first)
            # The script may have changed the default dtype.
            if "dtype" in row.params and values.get("dtype") is None:
                typed = values | {"dtype": result.dtype}
                return self.compute_row(row, typed, function, args, kwargs)
            raise
        for tensor, node in zip(tensors, made, strict=True):
            self.bind_result(tensor, node)
        return result

    def as_row_with_casts(self, function: Any, args: Args, kwargs: Values) -> Any:
        """Watches which operands autocast converts, and converts them in the open."""
        dtypes: dict[int, torch.dtype] = {}

        def watch(op: Any, /, *op_args: Any, **op_kwargs: Any) -> Any:
            if op is torch.ops.aten._to_copy.default and "dtype" in op_kwargs:
                dtypes.setdefault(id(op_args[0]), op_kwargs["dtype"])
            return op(*op_args, **op_kwargs)

        # On copies, since batch_norm writes to its statistics.
        copies = {id(tensor): tensor.detach().clone() for tensor in tensors_in(args, kwargs)}
        tried = tree_map_only(torch.Tensor, lambda tensor: copies[id(tensor)], (args, kwargs))
        with DispatchMode(watch), contextlib.suppress(RuntimeError):
            function(*tried[0], **tried[1])

        def convert(tensor: torch.Tensor) -> Any:
            dtype = dtypes.get(id(copies[id(tensor)]), tensor.dtype)
            if dtype == tensor.dtype or name_of(function) in ("to", "type_as"):
                return tensor
            with self.inside(None):
                return self.trace(torch.Tensor.to, tensor, dtype)

        with torch.autocast(self.device, enabled=False):
            args, kwargs = tree_map_only(torch.Tensor, convert, (args, kwargs))
            return self.as_row(function, args, kwargs)

    def random_state(self) -> bytes:
        state = torch.cuda.get_rng_state() if self.device == "cuda" else torch.get_rng_state()
        return bytes(state.tolist())

    def as_itself(self, op: Any, args: Args, kwargs: Values) -> Any:
        # Attention has this tag too, and draws nothing unless it has dropout.
        before = self.random_state() if torch.Tag.nondeterministic_seeded in op.tags else None
        result = op(*args, **kwargs)
        if op is torch.ops.aten._local_scalar_dense.default:
            self.omissions.append("a number that is read out of a tensor is fixed")
        if not returns_tensors(op):
            if op.namespace not in ("aten", "prim", "profiler"):
                self.omissions.append(f"{op} is left out, as it is not one of ATen's ops")
            return result
        try:
            if before is not None and before != self.random_state():
                raise Refused(reason_for_random(op))
            if op.namespace != "aten":
                raise Refused("it is not one of ATen's ops")
            self.add_aten_call(op, args, kwargs, result)
        except Refused as refusal:
            operands = [] if name_of(op).endswith("_like") else tensors_in(args, kwargs)
            self.give_up(op, str(refusal), operands, tensors_in(result))
        return result

    def add_aten_call(self, op: Any, args: Args, kwargs: Values, result: Any) -> None:
        texts = [self.nodes.text(value, self.operand, False) for value in args]
        texts += [
            f"{name}={self.nodes.text(value, self.operand, False)}"
            for name, value in kwargs.items()
            if value is not torch.strided and name != "pin_memory"
        ]
        is_single = isinstance(result, torch.Tensor)
        for index, tensor in enumerate([result] if is_single else result):
            if not isinstance(tensor, torch.Tensor):
                continue
            try:
                pick = "" if is_single else f"[{index}]"
                text = f"{op}({', '.join(texts)}){pick} -> {type_of(self.draft.link, tensor)}"
                node = self.add(name_of(op), text)
            except Refused:
                if index == 0:
                    raise
                continue  # such as the random state that attention keeps for its backward pass
            self.nodes.bind(tensor, node)
            self.aten_ops[node] = str(op)

    def give_up(
        self, op: Any, reason: str, operands: list[torch.Tensor], results: list[torch.Tensor]
    ) -> None:
        """What led up to the op is kept, as outputs, and so is what follows from it."""
        for tensor in operands:
            with contextlib.suppress(Refused):
                node = self.nodes.find(tensor)
                if node and not node.is_input and node not in self.handed_over:
                    self.handed_over.append(node)
        if reason != RANDOM:
            reason = f"{op} is left out and its result is an input, as {reason}"
            self.omissions.append(reason)
        for tensor in results:
            self.nodes.lose(tensor, reason)

    def as_write(self, op: Any, args: Args, kwargs: Values) -> Any:
        """An op in place or with out= becomes the op that gives a new tensor, and a copy."""
        parameters = op._schema.arguments
        values = dict(zip((each.name for each in parameters), args, strict=False)) | kwargs
        written = [each for each in parameters if each.alias_info and each.alias_info.is_write]
        targets = tensors_in([values.get(each.name) for each in written])
        name = name_of(op)
        plain = getattr(torch.ops.aten, rewrites.without_write(name), None)
        has_plain_form = name.endswith("_") or all(each.is_out for each in written)
        is_random = torch.Tag.nondeterministic_seeded in op.tags
        if is_random or op.namespace != "aten" or not plain or not has_plain_form:
            reason = reason_for_random(op) if is_random else "it writes to its arguments"
            self.give_up(op, reason, [] if is_random else tensors_in(args, kwargs), targets)
            return op(*args, **kwargs)
        outs = {each.name for each in written}
        with self.inside(op):
            if any(args[0] is target and target.requires_grad for target in targets):
                args = [self.trace(torch.clone, args[0]), *args[1:]]  # autograd may save it
            results = self.trace(plain, *args, **{k: v for k, v in kwargs.items() if k not in outs})
            for target, value in zip(targets, tensors_in(results), strict=True):
                self.write(op, target, value)
        if not op._schema.returns:
            return None
        return targets[0] if len(targets) == 1 else tuple(targets)

    def write(self, op: Any, target: torch.Tensor, value: torch.Tensor) -> None:
        if torch.Tag.inplace_view in op.tags:  # t_ and its kin change the tensor, not its buffer
            target.set_(
                value.untyped_storage(), value.storage_offset(), value.shape, value.stride()
            )
        elif target.shape != value.shape or (
            self.as_row(torch.ops.aten.copy_.default, (target, value), {}) is MISSED
        ):
            target.resize_(value.shape).copy_(value)
            self.nodes.lose(target, f"a view of what {op} writes to is an input")
        else:
            return
        with contextlib.suppress(Refused):
            if target.dtype == value.dtype:
                self.nodes.bind(target, self.nodes.node(value))
