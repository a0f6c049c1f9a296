"""Stores what an audit has found: minimized where a graph shows it, and otherwise as its call."""

import dataclasses
import json
import os
import subprocess
import sys
from typing import Any

from ..importer.draft import Refused
from ..judging.core import binary, core
from ..judging.result import Result
from ..judging.storing import store

# In seconds. Whoever audits is waiting for the answer.
LONGEST_MINIMIZING = 120


def ask_binary(command: str, result: Result, *options: str) -> Any:
    """None if it gives no answer in time."""
    line = [binary(), command, "--json", f"--target={result.target}", f"--python={sys.executable}"]
    try:
        done = subprocess.run(
            [*line, *options, "-"],
            input=result.graph,
            capture_output=True,
            text=True,
            timeout=LONGEST_MINIMIZING,
        )
    except subprocess.TimeoutExpired:
        return None
    return json.loads(done.stdout or "null")


def setting_against(cause: str) -> str:
    answer = core().ask("setting", cause=cause).header
    owner, _, key = (answer["key"] or "").partition(".")
    if owner == "inductor":
        return f"torch._inductor.config.{key} = {answer['value'].capitalize()}"
    return f"torch.compile(..., {key}={answer['value']!r})" if key == "backend" else ""


def minimized(result: Result, database: str | os.PathLike[str]) -> Result | None:
    """None if a plain compile of its graph does not show it, as when the script has changed one."""
    print(f"minimizing the {result.verdict} in {result.call}", file=sys.stderr)
    seen = ask_binary("check", result)
    if not seen or seen[0]["verdict"] != result.verdict:
        return None
    if not (repro := ask_binary("reduce", result, f"--db={os.fspath(database)}")):
        return None
    cause = repro["cause"] or result.cause
    return dataclasses.replace(
        result, finding=repro["finding"], cause=cause, setting=setting_against(cause)
    )


def stored(result: Result, database: str | os.PathLike[str]) -> Result:
    if result.is_fault and result.graph and (small := minimized(result, database)) is not None:
        return small
    site = " ".join(
        [result.symptom, result.origin or result.message, os.path.basename(result.source)]
    )
    call = "\n".join(filter(None, [result.call, result.module, result.source]))
    try:
        return dataclasses.replace(result, finding=store(result, database, site, call))
    except Refused as refusal:
        return result.leaving_out([f"it could not be stored ({refusal}); name another database"])
