"""Makes ONNX Runtime's sessions, and finds out which optimizers changed a model."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import onnxruntime as ort

# One transformer applies all of these, and its log names none of them.
RULES = (
    "EliminateIdentity", "EliminateSlice", "UnsqueezeElimination", "EliminateDropout",
    "ExpandElimination", "CastElimination", "CastChainElimination", "PreShapeNodeElimination",
    "NoopElimination", "DivMulFusion", "FuseReluClip", "GemmSumFusion", "GemmTransposeFusion",
    "NotWhereFusion", "ConvAddFusion", "ConvMulFusion", "ConvBNFusion", "Pad_Fusion",
    "MatMul_BatchNormalization_Fusion", "LabelEncoderFusion", "ClipQuantRewrite",
    "ReluQuantRewrite",
)  # fmt: skip
APPLIED = re.compile(r"GraphTransformer (\w+) modified: (\d)")
INFO, FATAL = 1, 4


@contextlib.contextmanager
def captured_stderr() -> Iterator[Callable[[], str]]:
    saved, log = os.dup(2), os.memfd_create("log")
    os.dup2(log, 2)
    try:
        yield lambda: os.pread(log, os.fstat(log).st_size, 0).decode(errors="replace")
    finally:
        os.dup2(saved, 2)
        os.close(saved)
        os.close(log)


@dataclass(frozen=True)
class Setup:
    device: str
    optimizes: bool
    disabled: Sequence[str] = ()
    allows_tf32: bool = True
    threads: int = 1

    def session(self, model: bytes | str, saved_as: str = "", severity: int = FATAL) -> Any:
        options = ort.SessionOptions()
        options.intra_op_num_threads = self.threads
        options.log_severity_level = severity
        options.optimized_model_filepath = saved_as
        if saved_as and isinstance(model, str):  # a model's weights may be more than one file holds
            key = "session.optimized_model_external_initializers_file_name"
            options.add_session_config_entry(key, "weights")
        if not self.optimizes:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        on_gpu = [("CUDAExecutionProvider", {"use_tf32": int(self.allows_tf32)})]
        providers = [*on_gpu * (self.device == "cuda"), "CPUExecutionProvider"]
        return ort.InferenceSession(
            model,
            options,
            providers,
            disabled_optimizers=set(self.disabled),
            enable_fallback=False,
        )

    def watched_session(
        self, model: bytes | str, saved_as: str = ""
    ) -> tuple[Any, dict[str, bool]]:
        """Also gives each transformer that ran, in order, and whether it changed the model."""
        with captured_stderr() as read:
            session = self.session(model, saved_as, INFO)
            applied = APPLIED.findall(read())
        changed = {name for name, flag in applied if flag == "1"}
        return session, {name: name in changed for name, _ in applied}

    def fired_rules(self, model: bytes, rules: Sequence[str]) -> list[str]:
        """Those of `rules` that change the model with no other rule on."""
        if not rules:
            return []
        others = [*self.disabled, *set(RULES).difference(rules)]
        try:
            changed = replace(self, disabled=others).watched_session(model)[1]
        except Exception:  # a fault that only this mix of rules has
            return []
        if not any(is_rule_based(name) for name in changed if changed[name]):
            return []
        if len(rules) == 1:
            return list(rules)
        half = len(rules) // 2
        return self.fired_rules(model, rules[:half]) + self.fired_rules(model, rules[half:])


def is_rule_based(transformer: str) -> bool:
    return transformer.endswith("_RuleBasedTransformer")


def has_gpu() -> bool:
    """A provider that cannot start is dropped with only a warning."""
    if "CUDAExecutionProvider" not in ort.get_available_providers():
        return False
    return "CUDAExecutionProvider" in Setup("cuda", True).session(trivial_model()).get_providers()


def trivial_model() -> bytes:
    import numpy as np

    from .builder import build

    return bytes(build(lambda x: (x * x,), {"x": np.ones(1, np.float32)}, []).SerializeToString())


def optimizer_names(device: str) -> list[str]:
    """As the installed release runs them."""
    transformers = Setup(device, True).watched_session(trivial_model())[1]
    return [*RULES, *(name for name in transformers if not is_rule_based(name))]
