"""The process behind `unfuse audit --target jax` and its import. It becomes the user's script."""

import functools
import inspect
import os
from collections.abc import Callable
from typing import Any

from ... import script, startup
from ...protocol import Json


def as_tuple(value: Any) -> tuple[Any, ...]:
    return () if value is None else (value,) if isinstance(value, int | str) else tuple(value)


class Jitted:
    """Stands in for what jax.jit returns."""

    def __init__(self, session: Any, function: Any, jitted: Any, options: Json) -> None:
        functools.update_wrapper(self, function, updated=())
        self._session, self._jitted, self._options = session, jitted, options
        code = getattr(inspect.unwrap(function), "__code__", None)
        place = f" ({os.path.basename(code.co_filename)}:{code.co_firstlineno})" if code else ""
        self._label = getattr(function, "__name__", type(function).__name__) + place

    def __getattr__(self, name: str) -> Any:
        return getattr(self._jitted, name)

    def _ahead_of_time(self, stage: str, *args: Any, **kwargs: Any) -> Any:
        if self._session.is_active():
            reason = "what is compiled ahead of time is not judged; call the jitted function itself"
            self._session.leave_out(self._label, (id(self), "ahead"), reason)
        return getattr(self._jitted, stage)(*args, **kwargs)

    lower = functools.partialmethod(_ahead_of_time, "lower")
    trace = functools.partialmethod(_ahead_of_time, "trace")

    def __get__(self, owner: Any, _: Any = None) -> Any:
        return self if owner is None else functools.partial(self, owner)

    def __reduce__(self) -> Any:
        return self._jitted.__reduce__()

    def _dynamic(self, args: Any, kwargs: Json) -> tuple[Any, Json]:
        numbers = as_tuple(self._options.get("static_argnums"))
        names = as_tuple(self._options.get("static_argnames"))
        if bool(numbers) != bool(names):  # JAX works out the other
            known = list(inspect.signature(self._jitted).parameters)
            numbers = numbers or tuple(known.index(x) for x in names if x in known)
            names = names or tuple(known[i] for i in numbers if i < len(known))
        kept = [x for i, x in enumerate(args) if i not in numbers and i - len(args) not in numbers]
        return kept, {name: x for name, x in kwargs.items() if name not in names}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        from .jax_program import Call, has_tracers

        session, run = self._session, functools.partial(self._jitted, *args, **kwargs)
        if not session.is_active():
            return run()
        dynamic = self._dynamic(args, kwargs)
        with session.judging():
            # JAX keeps this trace for the call, so the function's Python still runs once.
            closed = self._jitted.trace(*args, **kwargs).jaxpr
            is_traced = has_tracers([dynamic, closed.consts])
            call = None if is_traced else Call(session, self._label, closed, dynamic, self._options)
        if call:
            return session.call(call, run)
        reason = "it is called under grad, vmap or a loop; put jax.jit around that"
        session.leave_out(self._label, id(self), reason)
        with session.judging():
            return run()


def install(session: Any) -> None:
    import jax

    original = jax.jit

    def jit(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
        if function is None:
            return functools.partial(jit, **options)
        return Jitted(session, function, original(function, **options), options)

    jax.jit = functools.wraps(original)(jit)


def has_gpu() -> bool:
    import jax

    return bool(jax.default_backend() == "gpu")


def main() -> None:
    started = script.start(lambda: startup.import_framework("jax", (0, 5)))
    from ...dataflow import session

    session.main(session.Framework("jax", "call what jax.jit returns", has_gpu, install), *started)
