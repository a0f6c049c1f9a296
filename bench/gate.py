"""Plants changes in a copy of torch, one at a time, and times `fuzz --baseline` on each.

    python3 bench/gate.py [--time 5m] [--jobs 2] [NAME...]

$UNFUSE_PYTHON has torch 2.14.1. The copy is made of links, but for the file that changes.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import time
from pathlib import Path

from planted_changes import FAULTS, HARMLESS, TUNING, Change

UNFUSE = os.environ.get("UNFUSE", str(Path(__file__).parents[1] / "build" / "unfuse"))


def apply(change: Change, torch: Path) -> None:
    name, start, old, new = change
    path = torch / name
    before, found, after = path.read_text().partition(start)
    assert found and old in after, f"this torch lacks the text to change in {name}"
    path.unlink()
    path.write_text(before + found + after.replace(old, new, 1))


def patched_python(python: str, changes: list[Change], folder: Path) -> Path:
    """Gives a program that runs `python` with the changed torch."""
    find = "import importlib.util as u; print(u.find_spec('torch').origin)"
    stock = Path(subprocess.check_output([python, "-c", find], text=True).strip()).parent
    (folder / "site").mkdir()
    for each in (stock, *stock.parent.glob("nvidia")):  # its libraries are found from beside it
        link = ["cp", "-rs"] if each == stock else ["ln", "-s"]
        subprocess.check_call([*link, each, folder / "site"])
    for change in changes:
        apply(change, folder / "site" / "torch")
    program = folder / "python"
    site = shlex.quote(str(folder / "site"))
    program.write_text(f'#!/bin/sh\nPYTHONPATH={site} exec {shlex.quote(python)} "$@"\n')
    program.chmod(0o755)
    return program


def run_gate(python: str, change: Change, folder: Path, options: list[str]) -> str:
    # Inductor precompiles its headers for each path that torch lies at, so that stays the same.
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    patched = patched_python(python, [change], folder)
    command = [UNFUSE, "fuzz", "--target=torch:cpu", f"--python={patched}", "--fail-on-new"]
    command += [f"--baseline={python}", "--no-corpus", "--json", *options]
    start, pipe = time.monotonic(), subprocess.PIPE
    with subprocess.Popen(command, cwd=folder, stdout=pipe, stderr=pipe, text=True) as gate:
        assert gate.stderr
        first = next((line for line in gate.stderr if line.startswith(("new ", "unfuse:"))), "")
        seconds = time.monotonic() - start
        if first.startswith("new "):
            gate.terminate()
        summary = json.loads(gate.communicate()[0] or "{}")
    facts = f"{summary.get('graphs')} graphs, {len(summary.get('fired', ()))} lines reached"
    return f"exit {gate.returncode} after {seconds:.0f} s, {facts}. {first.strip()[:100]}"


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", default=[*FAULTS, *HARMLESS])
    parser.add_argument("--time", default="5m")
    parser.add_argument("--jobs", default="2")
    parser.add_argument("--scratch", type=Path, default=Path(__file__).parents[1] / "build")
    given = parser.parse_args()
    options = [f"--time={given.time}", f"--jobs={given.jobs}", "--seed=1"]
    for name in given.names:
        change, folder = (TUNING | FAULTS | HARMLESS)[name], given.scratch.absolute() / "gate"
        outcome = run_gate(os.environ["UNFUSE_PYTHON"], change, folder, options)
        print(f"{name} ({'harmless' if name in HARMLESS else 'fault'}): {outcome}", flush=True)


if __name__ == "__main__":
    main()
