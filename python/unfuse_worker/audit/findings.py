"""Stores what an audit has found: minimized where a graph shows it, and otherwise as its call."""

import dataclasses
import json
import os
import subprocess
import sys

from ..importer.draft import Refused
from ..judging.core import binary, core
from ..judging.result import Result
from ..judging.storing import store


def minimized(result: Result, database: str | os.PathLike[str]) -> Result | None:
    """None if a plain compile of its graph does not show it, as when the script has changed one."""
    options = ["--json", f"--target={result.target}", f"--python={sys.executable}"]
    command = [binary(), "reduce", *options, f"--db={os.fspath(database)}", "-"]
    check = [binary(), "check", *options, "-"]
    seen = subprocess.run(check, input=result.graph, capture_output=True, text=True, check=False)
    if seen.returncode != 1 or json.loads(seen.stdout)[0]["verdict"] != result.verdict:
        return None
    done = subprocess.run(command, input=result.graph, capture_output=True, text=True, check=False)
    if not done.stdout:
        return None
    repro = json.loads(done.stdout)
    answer = core().ask("setting", cause=repro["cause"]).header
    setting = f"{answer['key']} = {answer['value']}" if answer["key"] else ""
    return dataclasses.replace(
        result, finding=repro["finding"], cause=repro["cause"] or result.cause, setting=setting
    )


def stored(result: Result, database: str | os.PathLike[str]) -> Result:
    if result.graph and (small := minimized(result, database)) is not None:
        return small
    site = " ".join(
        [result.symptom, result.origin or result.message, os.path.basename(result.source)]
    )
    call = "\n".join(filter(None, [result.call, result.module, result.source]))
    try:
        return dataclasses.replace(result, finding=store(result, database, site, call))
    except Refused as refusal:
        return result.leaving_out([f"it could not be stored ({refusal}); name another database"])


def with_advice(result: Result) -> Result:
    if result.setting or not result.is_fault:
        return result
    part = result.module or "the code at that line" * bool(result.source) or "this function"
    return dataclasses.replace(
        result, setting=f"leave {part} uncompiled, with torch.compiler.disable"
    )
