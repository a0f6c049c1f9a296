"""What the hooks in torch need to know of the audit, for the thread that they are called in."""

import contextlib
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .compiler.inductor import Compilation
    from .kernels import Observation, Run


class State(threading.local):
    compilation: "Compilation | None" = None
    run: "Run | None" = None
    # For the next graph of Inductor's that this thread runs.
    observation: "Observation | None" = None
    is_judging = False  # so what is compiled now is ours


state = State()


@contextlib.contextmanager
def setting(name: str, value: Any) -> Iterator[None]:
    before = getattr(state, name)
    setattr(state, name, value)
    try:
        yield
    finally:
        setattr(state, name, before)
