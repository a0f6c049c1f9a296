"""Audits a model on each of its input sets, or imports it with the first."""

import functools
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from ... import script
from ...dataflow import importing
from ...dataflow.program import Unsupported, Values
from ...importer.draft import Link, Refused
from ...judging.reporting import Reporting, TimeIsUp
from ...judging.result import Result
from ...protocol import Json, Refusal, Stream
from .. import sessions
from ..programs import describe
from ..sessions import Setup
from . import judging, loading
from .program import OnnxProgram

ALL_THREADS = 0


class ModelAudit(Reporting):
    how_to_compile = "let it run to its end"

    def is_active(self) -> bool:
        return True

    def judging(self) -> Any:
        return np.errstate(all="ignore")

    def call_counts(self) -> list[int]:
        return [len(self.results)]

    def advice_for(self, result: Result) -> str:
        return "lower SessionOptions.graph_optimization_level"


def accepted_inputs(
    eager: Setup, path: str, model: Any, words: list[str]
) -> Iterator[tuple[str, Values]]:
    """Drawn sizes may not suit a model, so it is enough that some do."""
    try:
        session = eager.session(path)
    except Exception as error:
        raise Refusal(f"ONNX Runtime refuses it even unoptimized: {describe(error)}") from error
    refusals, sets = [], list(loading.input_sets(model, words))
    for label, feed in sets:
        try:
            session.run(None, feed)
        except Exception as error:
            refusals.append(f"it does not run on {label} ({describe(error)})")
        else:
            yield label, feed
    if len(refusals) == len(sets):
        raise Refusal(f"{refusals[0]}: give INPUT=FILE.npy or DIMENSION=SIZE, after `--`")


def choose_device(request: Json) -> str:
    asked = request.get("target", "").partition(":")[2]
    has_gpu = asked != "cpu" and sessions.has_gpu()
    if not has_gpu and (asked == "cuda" or request.get("crosses_devices")):
        raise Refusal(
            "this onnxruntime has no working CUDA provider: drop :cuda and --eager-device"
        )
    return "cuda" if has_gpu else "cpu"


def audit_model(stream: Stream, request: Json, path: str, words: list[str]) -> None:
    model, device = loading.load_model(path), choose_device(request)
    eager = Setup("cpu" if request["crosses_devices"] else device, False)
    setup = Setup(device, True, threads=ALL_THREADS)
    audit = ModelAudit(os.path.abspath(request["db"]), f"onnxruntime:{device}")
    audit.connect(stream, request["seconds"], path)
    ending: BaseException | None = None
    try:
        for label, feed in accepted_inputs(eager, path, model, words):
            audit.on_step(label)
            program = OnnxProgram(audit.target, eager, model, feed)
            audit.record(label, functools.partial(judging.judge, setup, path, program, feed))
    except (TimeIsUp, KeyboardInterrupt) as stop:
        ending = stop
    audit.store_findings(is_hurried=True)
    script.tell(stream, end=True, error=audit.conclude(ending, ""))


def import_model(link: Link, path: str, words: list[str]) -> None:
    model, eager = loading.load_model(path), Setup("cpu", False)
    label, feed = next(accepted_inputs(eager, path, model, words))
    program = OnnxProgram("onnxruntime:cpu", eager, model, feed)
    try:
        with np.errstate(all="ignore"):
            program.add_nodes()
            importing.save(link, program, label, 0)
    except (Refused, Unsupported) as reason:
        raise Refusal(f"a graph cannot say it: {reason}") from reason
    link.ask("end")
