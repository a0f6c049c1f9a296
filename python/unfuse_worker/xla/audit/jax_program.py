"""A jitted call as a program. Its jaxpr is run op by op, with calls, branches and loops undone."""

import contextlib
import os
from collections.abc import Sequence
from typing import Any

import jax
import jax.extend.core
import jax.numpy as jnp
import numpy as np

from ...dataflow.program import Array, Operation, Unsupported, Values
from ...dataflow.windows import Compilable
from ...protocol import Json
from .jax_rules import SEMANTICS

CALLS = ("jit", "pjit", "closed_call", "core_call", "remat", "remat2", "checkpoint")
LIBRARY = os.path.dirname(jax.__file__)


def has_tracers(tree: Any) -> bool:
    return any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(tree))


def is_key(x: Any) -> bool:
    return hasattr(x, "dtype") and bool(jnp.issubdtype(x.dtype, jax.dtypes.prng_key))


def to_array(x: Any, aval: Any = None) -> Array:
    """A key of the random generator is its bits. A copy, since the original may be donated."""
    if is_key(x):
        return np.array(jax.random.key_data(x))
    return np.array(x, aval.dtype if aval and not is_key(aval) else None)


def bind(equation: Any, operands: Sequence[Any]) -> list[Any]:
    operands = [
        jax.random.wrap_key_data(x, impl=var.aval.dtype._impl) if is_key(var.aval) else x
        for x, var in zip(operands, equation.invars, strict=True)
    ]
    results = equation.primitive.bind(*operands, **equation.params)
    results = results if equation.primitive.multiple_results else [results]
    return [jax.random.key_data(x) if is_key(x) else x for x in results]


def source_of(equation: Any) -> str:
    frames = equation.source_info.traceback.frames if equation.source_info.traceback else []
    foreign = (LIBRARY, "unfuse_worker/")
    own = [
        x for x in frames if not x.file_name.startswith(foreign) and "-packages/" not in x.file_name
    ]
    return f"{own[0].file_name}:{own[0].line_num}" if own else ""


class JaxProgram(Compilable):
    semantics = SEMANTICS

    def __init__(self, target: str, crosses_devices: bool, compiler_options: Any) -> None:
        super().__init__(target)
        self.crosses_devices, self.compiler_options = crosses_devices, compiler_options

    def run(self, operation: Operation, operands: Sequence[Array]) -> list[Array]:
        on_cpu = jax.default_device("cpu") if self.crosses_devices else contextlib.nullcontext()
        with on_cpu, jax.debug_nans(False):
            return [np.asarray(x) for x in bind(operation.detail, operands)]

    def run_compiled(
        self, operations: Sequence[Operation], inputs: list[str], outputs: list[str]
    ) -> list[Array]:
        given = [x for x in inputs if x in self.variable or self.values[x].ndim]

        def function(*arrays: Any) -> list[Any]:
            values = {x: self.values[x] for x in inputs} | dict(zip(given, arrays, strict=True))
            for each in operations:
                results = bind(each.detail, [values[name] for name in each.inputs])
                values |= zip(each.outputs, results, strict=True)
            return [values[name] for name in outputs]

        compiled = jax.jit(function, compiler_options=self.compiler_options)
        return [np.asarray(x) for x in compiled(*(self.values[name] for name in given))]

    def run_source(self, source: str, arrays: Sequence[Array]) -> list[Array]:
        names: Json = {}
        exec(source, names)
        return [np.asarray(x) for x in names["f"](*map(jnp.asarray, arrays))]

    def inline(self, closed: Any, arguments: Sequence[str], scope: str = "") -> list[str]:
        jaxpr, constants = getattr(closed, "jaxpr", closed), getattr(closed, "consts", ())
        pairs = zip(jaxpr.constvars, constants, strict=True)
        names = {var: self.add_value("constant", to_array(x, var.aval)) for var, x in pairs}
        names |= zip(jaxpr.invars, arguments, strict=True)

        def name_of(var: Any) -> str:
            if isinstance(var, jax.extend.core.Literal):
                return self.add_value("constant", to_array(var.val, var.aval))
            return names[var]

        for equation in jaxpr.eqns:
            path = "/".join(filter(None, [scope, str(equation.source_info.name_stack)]))
            results = self.add_equation(equation, list(map(name_of, equation.invars)), path)
            names |= zip(equation.outvars, results, strict=True)
        return list(map(name_of, jaxpr.outvars))

    def add_equation(self, equation: Any, inputs: list[str], scope: str) -> list[str]:
        kind, params = equation.primitive.name, equation.params
        if kind in CALLS or kind.startswith(("custom_jvp_call", "custom_vjp_call")):
            inner = next(params[x] for x in ("jaxpr", "call_jaxpr", "fun_jaxpr") if x in params)
            return self.inline(inner, inputs, scope)
        if kind == "cond":
            return self.inline(params["branches"][int(self.values[inputs[0]])], inputs[1:], scope)
        if kind == "while":
            return self.add_while(params, inputs, scope)
        if kind == "scan" and params["length"]:
            return self.add_scan(params, inputs, scope)
        if kind.startswith("debug_"):
            return []
        if equation.effects or "callback" in kind:
            raise Unsupported(f"{kind} has effects, so it cannot run again; audit it without that")
        outputs = [kind] * len(equation.outvars)
        return self.add(Operation(kind, inputs, outputs, equation, scope, source_of(equation)))

    def add_while(self, params: Json, inputs: list[str], scope: str) -> list[str]:
        first, second = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
        state = inputs[second:]
        while self.values[self.inline(params["cond_jaxpr"], inputs[:first] + state, scope)[0]]:
            state = self.inline(params["body_jaxpr"], inputs[first:second] + state, scope)
        return state

    def add_function(self, function: Any, inputs: list[str], scope: str) -> list[str]:
        return self.inline(
            jax.make_jaxpr(function)(*(self.values[x] for x in inputs)), inputs, scope
        )

    def add_scan(self, params: Json, inputs: list[str], scope: str) -> list[str]:
        first, count = params["num_consts"], params["num_carry"]
        state, order = inputs[first : first + count], -1 if params["reverse"] else 1
        rows = []
        for i in range(params["length"])[::order]:
            items = self.add_function(
                lambda *xs, i=i: [x[i] for x in xs], inputs[first + count :], scope
            )
            results = self.inline(params["jaxpr"], inputs[:first] + state + items, scope)
            state = results[:count]
            rows.append(results[count:])
        columns = zip(*rows[::order], strict=True)
        return state + [
            self.add_function(lambda *xs: jnp.stack(xs), list(x), scope)[0] for x in columns
        ]


class Call:
    def __init__(self, session: Any, label: str, closed: Any, dynamic: Any, options: Json) -> None:
        self.session, self.label, self.key, self.options = session, label, closed, options
        paths, leaves = zip(*jax.tree.flatten_with_path(dynamic)[0] or [((), None)], strict=True)
        self.names = [jax.tree_util.keystr(path[1:]) for path in paths]
        is_donated = options.get("donate_argnums") is not None or options.get("donate_argnames")
        # A script may write to NumPy's arrays, but not before the call has been judged.
        self.arguments = [to_array(x) if is_donated else x for x in leaves if x is not None]

    def program(self) -> JaxProgram:
        session, closed = self.session, self.key
        program = JaxProgram(
            session.target_name(), session.crosses_devices, self.options.get("compiler_options")
        )
        arguments = [
            program.add_value(f"x{name}", to_array(x, aval), True)
            for name, x, aval in zip(self.names, self.arguments, closed.in_avals, strict=False)
        ]
        results = program.inline(closed, arguments)
        program.outputs = {f"output[{i}]": name for i, name in enumerate(results)}
        return program

    def results(self, returned: Any) -> Values:
        return {f"output[{i}]": to_array(x) for i, x in enumerate(jax.tree.leaves(returned))}
