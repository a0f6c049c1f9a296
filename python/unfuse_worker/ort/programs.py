"""Loads one program as an ONNX model, and runs it on rows of input sets."""

import functools
import inspect
import re
import tempfile
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx

from .. import arrays
from ..protocol import Failure, Json, LoadFailure
from . import builder, sessions
from .sessions import Setup

# Finding out which rules fired takes more sessions, so each is looked for until it has once.
unseen_rules = list(sessions.RULES)
# What ONNX Runtime puts before the reason for an error: a code, a C++ function, a node's name.
WRAPPING = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : |Name:'[^']*' "
    r"|\S+\.(cc|h):\d+ [^(]*\(([^()]|\([^()]*\))*\)( const)? (\[with .*?\] )?"
)


def describe(error: Exception) -> str:
    return arrays.describe(error, WRAPPING)


class Unit(arrays.Unit):
    def __init__(self, program: Json, setup: Setup, has_weights: bool, example: bytes) -> None:
        super().__init__(program)
        self.setup = setup
        names = vars(builder) | {}
        exec(f"from __future__ import annotations\n{program['source']}", names)
        self.names = list(inspect.signature(names["f"]).parameters)
        self.weights: list[str] = names["WEIGHTS"] if has_weights else []
        values = dict(zip(self.names, self.inputs(bytearray(example)), strict=True))
        self.session_key: list[bytes] | None = None
        try:
            self.model = builder.build(names["f"], values, self.weights)
            self.open_session(values)
        except Exception as error:
            raise LoadFailure(Failure(self.describe(error)), None) from error

    def describe(self, error: Exception) -> str:
        return describe(error)

    def open_session(self, values: dict[str, Any]) -> None:
        key = [values[name].tobytes() for name in self.weights]
        if key == self.session_key:
            return
        for initializer, data in zip(self.model.graph.initializer, key, strict=False):
            initializer.raw_data = data
        model = self.model.SerializeToString()
        if self.setup.optimizes and self.session_key is None:
            self.session, changed = self.setup.watched_session(model)
            self.features = [self.fired(model, [name for name in changed if changed[name]])]
        else:
            self.session = self.setup.session(model)
        self.session_key = key

    def fired(self, model: bytes, transformers: list[str]) -> list[str]:
        has_rules = any(map(sessions.is_rule_based, transformers))
        rules = self.setup.fired_rules(model, unseen_rules) if has_rules else []
        unseen_rules[:] = [rule for rule in unseen_rules if rule not in rules]
        return transformers + rules

    @functools.cached_property
    def source(self) -> str:
        with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
            self.setup.session(self.model.SerializeToString(), file.name)
            return str(onnx.printer.to_text(onnx.load(file.name).graph))

    def run_block(self, block: bytearray) -> Sequence[Any]:
        values = dict(zip(self.names, self.inputs(block), strict=True))
        self.open_session(values)
        feed = {name: x for name, x in values.items() if name not in self.weights}
        return [np.asarray(each) for each in self.session.run(None, feed)]
