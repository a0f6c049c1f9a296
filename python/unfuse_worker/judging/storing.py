"""Stores a fault in a user's own code as a finding. No graph holds it, so it comes with its
call."""

import os
import platform
import sys

from ..protocol import Json, printable
from .core import core
from .result import Result


def store(result: Result, database: str | os.PathLike[str], site: str, call: str) -> str:
    """Gives the finding's id. Faults at one site share it."""
    unknown = dict.fromkeys(("id", "finding", "pattern", "graph", "original", "seed", "device"), "")
    name = result.target.partition(":")[0]
    package = sys.modules["tensorflow" if name == "tf" else name or "torch"]
    versions = f"{package.__name__} {package.__version__}, Python {platform.python_version()}"
    repro: Json = result.to_json() | unknown
    repro |= {"runs": 1, "failures": 1, "results": [], "layers": result.layers, "trigger": None}
    repro |= {"kernel": printable(call), "versions": versions, "environment": ""}
    return str(
        core()
        .ask("store", db=os.fspath(database), site=printable(site), repro=repro)
        .header["finding"]
    )
