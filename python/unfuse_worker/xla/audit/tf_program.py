"""A call of a tf.function as a program. Its graph is run op by op, with calls, branches and loops
undone, and with each variable as the series of its values."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context, execute

from ...dataflow.program import Array, Operation, Unsupported, Values
from ...dataflow.windows import Compilable
from ...protocol import Json
from .tf_rules import SEMANTICS

IGNORED = ("NoOp", "PrintV2", "StringFormat", "Assert", "DisableCopyOnRead")
UPDATES = {"AssignAddVariableOp": ("Add", tf.add), "AssignSubVariableOp": ("Sub", tf.subtract)}
INDEX_DTYPES = (np.int32, np.int64)


class RawOp:
    """An op of a graph, to be run on other operands, eagerly or in another graph."""

    def __init__(self, op: Any) -> None:
        self.op = op
        self.attributes = {each.name: op.get_attr(each.name) for each in op.op_def.attr}

    def __call__(self, tensors: Sequence[Any]) -> list[Any]:
        op = self.op
        if not tf.executing_eagerly():
            attributes = {name: op.node_def.attr[name] for name in self.attributes}
            graph = tf.compat.v1.get_default_graph()
            return list(graph.create_op(op.type, list(tensors), attrs=attributes).outputs)
        attributes, first = dict(self.attributes), 0
        for each in op.op_def.input_arg:  # a move is also run on positions, of another dtype
            attributes |= {each.type_attr: tensors[first].dtype} if each.type_attr else {}
            first += attributes[each.number_attr] if each.number_attr else 1
        flat = tuple(item for pair in attributes.items() for item in pair)
        return list(execute.execute(op.type, len(op.outputs), tensors, flat, context.context()))


def to_array(tensor: Any) -> Array:
    if tensor.dtype in (tf.variant, tf.resource, tf.string):
        raise Unsupported(
            f"a tensor of {tensor.dtype.name}, such as an iterator or a TensorArray, cannot be "
            "copied; give the model plain tensors, as train_on_batch does"
        )
    return np.asarray(tensor.numpy())


def source_of(op: Any) -> str:
    frames = [x for x in op.traceback or () if "-packages/" not in x.filename]
    own = [x for x in frames if not x.filename.startswith(("unfuse_worker/", "<"))]
    return f"{own[-1].filename}:{own[-1].lineno}" if own else ""


class TfProgram(Compilable):
    semantics = SEMANTICS

    def __init__(self, target: str, crosses_devices: bool, uses_xla: bool) -> None:
        super().__init__(target)
        self.crosses_devices, self.uses_xla = crosses_devices, uses_xla
        self.state: dict[str, str] = {}  # the present value of each variable

    def run(self, operation: Operation, operands: Sequence[Array]) -> list[Array]:
        with tf.device("/CPU:0") if self.crosses_devices else contextlib.nullcontext():
            return list(map(to_array, operation.detail(list(map(tf.constant, operands)))))

    def run_compiled(
        self, operations: Sequence[Operation], inputs: list[str], outputs: list[str]
    ) -> list[Array]:
        given = [
            x for x in inputs if x in self.variable and self.values[x].dtype not in INDEX_DTYPES
        ]

        def function(*tensors: Any) -> list[Any]:
            values = {x: tf.constant(self.values[x]) for x in inputs if x not in given}
            values |= zip(given, tensors, strict=True)
            for each in operations:
                values |= zip(
                    each.outputs, each.detail([values[x] for x in each.inputs]), strict=True
                )
            return [values[name] for name in outputs]

        compiled = tf.function(function, jit_compile=self.uses_xla, autograph=False)
        return list(map(to_array, compiled(*(tf.constant(self.values[x]) for x in given))))

    def run_source(self, source: str, arrays: Sequence[Array]) -> list[Array]:
        names: Json = {}
        exec(source, names)
        return list(map(to_array, names["f"](*map(tf.constant, arrays))))

    def inline(self, graph: Any, arguments: Sequence[str], scope: str = "") -> list[str]:
        names = {x.name: name for x, name in zip(graph.inputs, arguments, strict=True)}
        for op in graph.get_operations():
            if op.type not in IGNORED and not (op.outputs and op.outputs[0].name in names):
                results = self.add_op(op, [names[x.name] for x in op.inputs], scope)
                names |= zip((x.name for x in op.outputs), results, strict=True)
        return [names[x.name] for x in graph.outputs]

    def add_control_flow(self, op: Any, inputs: list[str], scope: str) -> list[str]:
        def call(attribute: str, arguments: list[str]) -> list[str]:
            function = op.graph._get_function(op.get_attr(attribute).name)
            self.uses_xla |= bool(function.cached_definition.attr["_XlaMustCompile"].b)
            return self.inline(function.graph, arguments, scope)

        if op.type.endswith("If"):
            return call("then_branch" if self.values[inputs[0]] else "else_branch", inputs[1:])
        if op.type.endswith("PartitionedCall"):
            return call("f", inputs)
        while self.values[call("cond", inputs)[0]]:
            inputs = call("body", inputs)
        return inputs

    def add_op(self, op: Any, inputs: list[str], scope: str) -> list[str]:
        module = "/".join(filter(None, [scope, op.name.rpartition("/")[0]]))

        def add(kind: str, function: Any, operands: list[str]) -> list[str]:
            outputs = [op.name] * max(len(op.outputs), 1)
            return self.add(Operation(kind, operands, outputs, function, module, source_of(op)))

        if op.type == "Const":
            return [self.add_value(op.name, tf.make_ndarray(op.get_attr("value")))]
        if op.type in ("Identity", "IdentityN"):
            return inputs
        if op.type.endswith(("PartitionedCall", "If", "While")):
            return self.add_control_flow(op, inputs, module)
        if inputs and inputs[0] in self.state:
            return self.add_variable_op(op, inputs, add)
        if op.op_def.is_stateful or "Random" in op.type:
            raise Unsupported(
                f"{op.type} has state or draws numbers, so it cannot run again; make those values "
                "outside the function"
            )
        return add(op.type, RawOp(op), inputs)

    def add_variable_op(self, op: Any, inputs: list[str], add: Any) -> list[str]:
        handle, *rest = inputs
        if op.type == "ReadVariableOp":
            return [self.state[handle]]
        if op.type == "ResourceGather" and not op.get_attr("batch_dims"):
            return list(add("Gather", lambda xs: [tf.gather(*xs)], [self.state[handle], *rest]))
        if op.type in UPDATES:
            kind, update = UPDATES[op.type]
            rest = add(kind, lambda xs: [update(*xs)], [self.state[handle], *rest])
        elif op.type != "AssignVariableOp":
            raise Unsupported(
                f"{op.type} cannot run on a copy of its variable; audit it without that"
            )
        self.state[handle] = rest[0]
        return []


def read_variable(handle: Any) -> Any:
    """None for a resource that is no variable. A later write leaves the result as it is."""
    try:
        dtype = handle._handle_data.shape_and_type[0].dtype
        return tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype)
    except (AttributeError, IndexError, tf.errors.OpError):
        return None


class Call:
    def __init__(self, session: Any, function: Any, tensors: list[Any]) -> None:
        self.session, self.function = session, function
        self.tensors = [x.handle if isinstance(x, tf.Variable) else x for x in tensors]
        self.label = str(function.graph.name)
        self.key = function.name, tuple(tuple(x.shape) for x in self.tensors)
        self.before, self.written = self.read_variables(), list[int]()

    def read_variables(self) -> dict[int, Any]:
        handles = {i: x for i, x in enumerate(self.tensors) if x.dtype == tf.resource}
        return {i: x for i, handle in handles.items() if (x := read_variable(handle)) is not None}

    def program(self) -> TfProgram:
        graph, attributes = self.function.graph, self.function.function_def.attr
        uses_xla = bool(attributes["_XlaMustCompile"].b)
        program = TfProgram(self.session.target_name(), self.session.crosses_devices, uses_xla)
        arguments = []
        for i, (tensor, slot) in enumerate(zip(self.tensors, graph.inputs, strict=True)):
            name = program.add_value(slot.op.name, to_array(self.before.get(i, tensor)), True)
            arguments.append(f"{name} handle" if i in self.before else name)
            program.state |= {arguments[-1]: name} if i in self.before else {}
        first = dict(program.state)
        results = program.inline(graph, arguments)
        # A tape's forward function adds outputs of its own to the graph.
        structure = tf.nest.flatten(graph.structured_outputs, expand_composites=True)
        results = results[: sum(x is not None for x in structure)]
        program.outputs = {f"output[{i}]": name for i, name in enumerate(results)}
        self.written = [
            i for i in self.before if program.state[arguments[i]] != first[arguments[i]]
        ]
        program.outputs |= {f"variable[{i}]": program.state[arguments[i]] for i in self.written}
        return program

    def results(self, returned: Any) -> Values:
        leaves = [x for x in tf.nest.flatten(returned, expand_composites=True) if x is not None]
        found = {f"output[{i}]": to_array(x) for i, x in enumerate(leaves)}
        now = self.read_variables() if self.written else {}
        return found | {f"variable[{i}]": to_array(now[i]) for i in self.written}
