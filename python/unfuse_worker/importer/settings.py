"""Turns what a script asks of the compiler into a graph's `set` lines."""

import importlib.util
import os
import re
import sys
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch
import torch._dynamo
import torch._functorch.config
import torch._inductor.config

from ..protocol import Json
from .draft import gap
from .patches import PatchFinder

# Caches, logs and build processes, which are the checker's own business.
UNRELATED = re.compile(r"cache|^trace\.|debug|verbose|compile_threads|worker_|^comment_origin")
# Dynamo has applied the rest of its configuration by the time that a graph is recorded.
SHAPING = ("specialize_int", "specialize_float", "force_parameter_static_shapes")


@dataclass(frozen=True)
class Request:
    """The arguments of torch.compile that a graph keeps."""

    backend: str | None  # None for a function of the script's own
    mode: str | None
    dynamic: bool | None
    options: tuple[tuple[str, str], ...]


def value_text(value: Any) -> str:
    """As docs/torch.md spells them. unfuse refuses what is no word, and the user is told."""
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, dict) and not any(value.values()):
        return "+".join(map(str, value)) or "none"
    return value.replace(",", "+") if isinstance(value, str) else repr(value)


def make_request(backend: Any, mode: Any, dynamic: Any, options: Json | None) -> Request:
    texts = [(key.replace("-", "_"), value_text(value)) for key, value in (options or {}).items()]
    name = "inductor" if backend is None else backend if isinstance(backend, str) else None
    return Request(name, mode, dynamic, tuple(texts))


def inductor_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith("TORCHINDUCTOR_")}


def read_config(variables: dict[str, str]) -> Json:
    """Inductor's configuration as a new process would have it, given these variables."""
    name = f"{torch._inductor.config.__name__}_afresh"
    spec = importlib.util.spec_from_file_location(name, torch._inductor.config.__file__)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    rest = {key: value for key, value in os.environ.items() if key not in inductor_variables()}
    with mock.patch.dict(os.environ, rest | variables, clear=True):
        spec.loader.exec_module(module)
        return dict(sys.modules.pop(name).get_config_copy())


def changes(before: Json, after: Json) -> dict[str, str]:
    return {key: value_text(value) for key, value in after.items() if before.get(key) != value}


def unkept_state() -> Json:
    """What changes the code that is compiled, and has no `set` line."""
    functorch = torch._functorch.config.get_config_copy()
    return {
        "torch.use_deterministic_algorithms": torch.are_deterministic_algorithms_enabled(),
        "torch.backends.mkldnn.enabled": torch.backends.mkldnn.enabled,
        "torch.backends.cudnn.enabled": torch.backends.cudnn.enabled,
        **{f"torch._functorch.config.{k}": v for k, v in functorch.items()},
        **{f"torch._dynamo.config.{k}": getattr(torch._dynamo.config, k, None) for k in SHAPING},
    }


class Watcher:
    """Make it before the script runs."""

    def __init__(self) -> None:
        self.at_start: Json = torch._inductor.config.get_config_copy()
        self.state_at_start = unkept_state()
        self.patch_finder = PatchFinder()
        self.backends: list[str] = torch._dynamo.list_backends(exclude_tags=())
        self.from_variables: dict[frozenset[tuple[str, str]], dict[str, str]] = {}

    def inductor_changes(self) -> dict[str, str]:
        """A script may set variables before it imports torch, which here is imported already."""
        variables = inductor_variables()
        key = frozenset(variables.items())
        if key not in self.from_variables:
            self.from_variables[key] = changes(read_config({}), read_config(variables))
        now = torch._inductor.config.get_config_copy()
        return self.from_variables[key] | changes(self.at_start, now)

    def unkept_changes(self) -> list[str]:
        changed = changes(self.state_at_start, unkept_state())
        names = [name for name in changed if not UNRELATED.search(name)]
        names += self.patch_finder.patched_places()
        return [gap(f"the script changes {name}, and the graph does not") for name in names]

    def settings(self, request: Request) -> tuple[dict[str, str], list[str]]:
        """Gives the settings, and the gaps that they leave."""
        settings, gaps = {}, self.unkept_changes()
        if request.backend not in self.backends:
            what = "the script has a backend of its own, and the graph asks for Inductor"
            gaps.append(gap(what, "register it with Dynamo from a package, and give its name"))
        elif request.backend != "inductor":
            settings["torch.backend"] = str(request.backend)
        if request.dynamic is not None:
            settings["torch.dynamic"] = value_text(request.dynamic)
        if not torch.backends.cudnn.allow_tf32:
            settings["torch.tf32"] = "false"
        if torch.get_float32_matmul_precision() != "highest":
            what = "the script lowers the precision of float32 products, and the graph does not"
            gaps.append(gap(what))
        if "torch.backend" not in settings:
            if request.mode not in (None, "default"):
                settings["torch.mode"] = str(request.mode)
            options = self.inductor_changes() | dict(request.options)
            settings |= {f"inductor.{k}": v for k, v in options.items() if not UNRELATED.search(k)}
        if settings.get("inductor.freezing") == "true":
            gaps.append(gap("a graph's weights are inputs, which freezing does not fold"))
        return settings, gaps
