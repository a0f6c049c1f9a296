"""The TensorFlow worker: eager against tf.function, with XLA or with Grappler alone."""

import functools
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from ..protocol import Json
from . import engine
from .engine import Function

# tf.config.optimizer.set_experimental_options ignores any other name.
GRAPPLER_OPTIONS = (
    "arithmetic_optimization",
    "constant_folding",
    "dependency_optimization",
    "disable_meta_optimizer",
    "function_optimization",
    "layout_optimizer",
    "min_graph_nodes",
    "remapping",
    "shape_optimization",
)


@functools.cache
def installation_flags() -> str:
    """What was left of XLA_FLAGS before the first compile added to it."""
    return os.environ.get("XLA_FLAGS", "")


@functools.cache
def start_runtime(device: str) -> None:
    import tensorflow as tf

    if device == "cpu":
        tf.config.set_visible_devices([], "GPU")


class TensorFlow(engine.Engine):
    target = "tf"
    module = "tensorflow"
    oldest_release = (2, 16)
    backends = ("xla", "grappler", "eager")
    process_wide = ("xla.", "grappler.")

    def __init__(self, device: str, settings: Json, shortcuts: str = "") -> None:
        import tensorflow as tf

        super().__init__(device, settings, shortcuts)
        self.grappler = engine.under("grappler.", settings)
        for name in self.grappler.keys() - GRAPPLER_OPTIONS:
            raise self.unknown("Grappler option", name, GRAPPLER_OPTIONS)
        start_runtime(device)
        self.tf = tf
        self.device = "/CPU:0" if device == "cpu" else "/GPU:0"

    @staticmethod
    def set_environment() -> None:
        os.environ.update(
            TF_CPP_MIN_LOG_LEVEL="3",
            TF_FORCE_GPU_ALLOW_GROWTH="true",
            TF_NUM_INTEROP_THREADS="1",
            TF_NUM_INTRAOP_THREADS="1",
        )

    @staticmethod
    def find_gpu() -> str | None:
        import tensorflow as tf

        for gpu in tf.config.list_physical_devices("GPU"):
            return str(tf.config.experimental.get_device_details(gpu).get("device_name", "GPU"))
        return None

    def scope(self) -> AbstractContextManager[Any]:
        self.tf.config.experimental.enable_tensor_float_32_execution(self.allows_tf32)
        scope: AbstractContextManager[Any] = self.tf.device(self.device)
        return scope

    def tensor(self, array: Any) -> Any:
        return self.tf.constant(array)

    def cast(self, tensor: Any, dtype: Any) -> Any:
        return self.tf.cast(tensor, dtype)

    def array(self, tensor: Any) -> Any:
        return tensor.numpy()

    def compile(self, function: Function, tensors: list[Any]) -> tuple[Function, Callable[[], str]]:
        words = [f"--{k}={str(v).lower() if type(v) is bool else v}" for k, v in self.flags.items()]
        os.environ["XLA_FLAGS"] = " ".join([installation_flags(), *words])
        if self.grappler:
            self.tf.config.optimizer.set_experimental_options(self.grappler)
        uses_xla = self.backend == "xla"
        traced = self.tf.function(function, jit_compile=uses_xla, autograph=False)
        concrete = traced.get_concrete_function(*tensors)
        if not uses_xla:
            return concrete, lambda: str(concrete.graph.as_graph_def())
        concrete(*tensors)  # XLA compiles on the first call
        return concrete, lambda: str(traced.experimental_get_compiler_ir(*tensors)("optimized_hlo"))


def main() -> None:
    engine.main(TensorFlow)
