"""Makes a campaign on JAX quicker. Its findings are confirmed in processes that do none of this."""

import functools
import os
from collections.abc import Callable
from typing import Any

# Op by op, a graph takes some 15 compiles, each of a kernel that then runs on a few hundred
# elements. These make them three times as quick. The compiled side never gets them.
EAGER_FLAGS = (
    "--xla_backend_optimization_level=0",
    "--xla_cpu_use_fusion_emitters=false",
    "--xla_cpu_parallel_codegen_split_count=1",
    "--xla_llvm_disable_expensive_passes=true",
)


@functools.cache
def compile_eager_quickly() -> None:
    """XLA reads its flags once, when the process first uses a device."""
    os.environ["XLA_FLAGS"] = " ".join([os.environ.get("XLA_FLAGS", ""), *EAGER_FLAGS]).strip()


@functools.cache
def skip_repeated_work() -> None:
    import jax
    from jax._src import traceback_util
    from jax._src.interpreters import mlir

    # JAX loads all of MLIR's dialects anew for each module, which is most of a lowering.
    mlir.make_ir_context = functools.cache(mlir.make_ir_context)
    # It asks the file system about each frame of a traceback, in every gradient.
    traceback_util.include_filename = functools.cache(traceback_util.include_filename)
    # It hashes each module for this cache, even if that has no folder.
    jax.config.update("jax_enable_compilation_cache", False)


@functools.cache
def upload_together() -> Callable[[list[Any]], list[Any]]:
    """A compiled function takes its arguments in C++, and `device_put` each in Python."""
    import jax

    upload: Callable[[list[Any]], list[Any]] = jax.jit(lambda arrays: arrays)
    return upload
