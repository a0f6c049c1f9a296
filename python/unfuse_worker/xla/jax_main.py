"""The JAX worker: op by op against jax.jit."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

from ..protocol import Json
from . import engine, jax_shortcuts
from .engine import Function


class Jax(engine.Engine):
    target = "jax"
    module = "jax"
    oldest_release = (0, 5)
    backends = ("xla", "eager")
    shows_for_free = True
    has_shortcuts = True

    def __init__(self, device: str, settings: Json, shortcuts: str = "") -> None:
        import jax

        super().__init__(device, settings, shortcuts)
        if device == "cpu":
            jax.config.update("jax_platforms", "cpu")
        if shortcuts:
            jax_shortcuts.skip_repeated_work()
        if shortcuts == "eager" and device == "cpu":
            jax_shortcuts.compile_eager_quickly()
        self.jax = jax
        self.device = jax.devices(device)[0]

    @staticmethod
    def set_environment() -> None:
        os.environ.update(
            JAX_ENABLE_X64="true",
            JAX_CPU_ENABLE_ASYNC_DISPATCH="false",
            PJRT_NPROC="1",
            XLA_PYTHON_CLIENT_PREALLOCATE="false",  # or each process takes 75% of the GPU
        )

    @staticmethod
    def find_gpu() -> str | None:
        import jax

        try:
            return str(jax.devices("cuda")[0].device_kind)
        except RuntimeError:
            return None

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        precision = None if self.allows_tf32 else "highest"
        with self.jax.default_device(self.device), self.jax.default_matmul_precision(precision):
            yield

    def tensor(self, array: Any) -> Any:
        return self.jax.device_put(array)

    def tensors(self, arrays: list[Any]) -> list[Any]:
        upload = jax_shortcuts.upload_together() if self.shortcuts else super().tensors
        return upload(arrays)

    def cast(self, tensor: Any, dtype: Any) -> Any:
        return tensor.astype(dtype)

    def array(self, tensor: Any) -> Any:
        return tensor.__array__()

    def op_by_op(self, function: Function, tensors: list[Any]) -> Function:
        if self.shortcuts != "eager":
            return function
        from . import jax_replay

        return jax_replay.record(function, tensors)

    def compile(self, function: Function, tensors: list[Any]) -> tuple[Function, Callable[[], str]]:
        compiled = self.jax.jit(function).lower(*tensors).compile(self.flags or None)
        return compiled, lambda: compiled.as_text() or ""


def main() -> None:
    engine.main(Jax)
