"""Keeps the shell from changing the compiler behind a finding's back."""

import os
import re

OF_TORCH = "TORCH(INDUCTOR|DYNAMO)?_|INDUCTOR_|AOT_|TRITON_"
# Other programs have variables that start with TF_.
OF_XLA = "XLA_|JAX_|TF_(XLA|ENABLE|DISABLE|USE|CUDNN|DETERMINISTIC|AUTO_MIXED|(SET_)?ONEDNN|FP16)_"
OF_LIBRARIES = "ONEDNN_|DNNL_|NVIDIA_TF32_OVERRIDE"
# These say where the installation and its devices are.
KEPT = re.compile(r".*_(PATH|HOME|AUTOLOAD)$|JAX_PLATFORMS|XLA_PYTHON_CLIENT_|TF_USE_LEGACY_KERAS")
KEPT_XLA_FLAGS = ("--xla_gpu_cuda_data_dir=", "--xla_force_host_platform_device_count=")
# Nobody misses these.
UNREMARKABLE = re.compile(r"CACHE|LOG|VERSION|THREADS|ARCH_LIST|_DIR$")
# These make the machine stand in for another. report/exporters/script.c knows them too.
RECORDED = (
    "ATEN_CPU_CAPABILITY",
    "ONEDNN_MAX_CPU_ISA",
    "DNNL_MAX_CPU_ISA",
    "MKL_ENABLE_INSTRUCTIONS",
    "MKL_CBWR",
)


def clear(own: str) -> list[str]:
    """Takes OF_TORCH or OF_XLA. Gives the names that the user should hear of."""
    before = dict(os.environ)
    for name in before:
        if (
            re.match(f"{own}|{OF_LIBRARIES}", name)
            and not KEPT.match(name)
            and name not in RECORDED
        ):
            del os.environ[name]
    flags = before.get("XLA_FLAGS", "").split()
    kept = [flag for flag in flags if flag.startswith(KEPT_XLA_FLAGS)]
    if kept and "XLA_FLAGS" not in os.environ:
        os.environ["XLA_FLAGS"] = " ".join(kept)
    changed = [name for name, value in before.items() if value != os.environ.get(name, "")]
    return sorted(name for name in changed if not UNREMARKABLE.search(name))


def recorded() -> list[str]:
    return [f"{name}={os.environ[name]}" for name in RECORDED if os.environ.get(name)]
