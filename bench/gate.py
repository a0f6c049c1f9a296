"""Plants changes in a copy of torch, one at a time, and times `fuzz --baseline` on each.

    python3 bench/gate.py [--time 5m] [--jobs 2] [NAME...]

$UNFUSE_PYTHON has torch 2.14.1. The copy is made of links, but for the file that changes.
"""

import argparse
import contextlib
import json
import os
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

UNFUSE = os.environ.get("UNFUSE", str(Path(__file__).parents[1] / "build" / "unfuse"))
# A file, the start of a definition in it, and a text after that with its replacement.
Change = tuple[str, str, str, str]
DECOMPOSITIONS, LOWERINGS = "_decomp/decompositions.py", "_inductor/lowering.py"
JOINT_PATTERNS = "_inductor/fx_passes/joint_graph.py"
FAULTS: dict[str, Change] = {
    "slope": (
        DECOMPOSITIONS,
        "def leaky_relu_backward(",
        "* negative_slope",
        "* abs(negative_slope)",
    ),
    "flip": (LOWERINGS, "def rev(", "for dim in dims:", "for dim in dims[:2]:"),
    "variance": (LOWERINGS, "def var_mean_sum_(", "denom - correction", "denom - int(correction)"),
    "diagonal": (LOWERINGS, "def diagonal(input", "sympy.Lt(offset, 0)", "sympy.Lt(offset, -1)"),
    "permute": (
        JOINT_PATTERNS,
        "def pointless_permute_pair(",
        "perm1[perm2[i]] != i",
        "perm1[i] != perm2[i]",
    ),
    "weak": (
        "_inductor/scheduler.py",
        "def fusable_weak_dep(",
        "and read.index == write.index",
        "",
    ),
    "power": ("_inductor/fx_passes/post_grad.py", "def pow_noop(", "b == 1", "abs(b) == 1"),
    "sigmoid": (
        "_inductor/codegen/cpp.py",
        "def sigmoid(x)",
        "std::exp(-{x})",
        "std::exp(-std::max<decltype({x})>({x}, -30))",
    ),
}
HARMLESS: dict[str, Change] = {
    "index": (LOWERINGS, "def rev(", "(sizes[dim] - 1) - idx[dim]", "sizes[dim] - (idx[dim] + 1)"),
    "factor": (DECOMPOSITIONS, "def hardswish_backward(", "(self / 3) + 0.5", "0.5 + (self / 3)"),
}


def patched_python(python: str, change: Change, folder: Path) -> Path:
    """Gives a program that runs `python` with the changed torch."""
    name, start, old, new = change
    find = "import importlib.util as u; print(u.find_spec('torch').origin)"
    stock = Path(subprocess.check_output([python, "-c", find], text=True).strip()).parent
    (folder / "site").mkdir()
    for each in (stock, *stock.parent.glob("nvidia")):  # its libraries are found from beside it
        link = ["cp", "-rs"] if each == stock else ["ln", "-s"]
        subprocess.check_call([*link, each, folder / "site"])
    path = folder / "site" / "torch" / name
    before, found, after = path.read_text().partition(start)
    assert found and old in after, f"this torch lacks the text to change in {name}"
    path.unlink()
    path.write_text(before + found + after.replace(old, new, 1))
    program = folder / "python"
    site = shlex.quote(str(folder / "site"))
    program.write_text(f'#!/bin/sh\nPYTHONPATH={site} exec {shlex.quote(python)} "$@"\n')
    program.chmod(0o755)
    return program


@contextlib.contextmanager
def emptied(folder: Path) -> Iterator[Path]:
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder)


def run_gate(python: str, change: Change, options: list[str]) -> str:
    # Inductor precompiles its headers for each path that torch lies at, so that stays the same.
    with emptied(Path(tempfile.gettempdir(), f"unfuse-gate-{os.getuid()}")) as folder:
        patched = patched_python(python, change, folder)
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
    given = parser.parse_args()
    options = [f"--time={given.time}", f"--jobs={given.jobs}", "--seed=1"]
    for name in given.names:
        outcome = run_gate(os.environ["UNFUSE_PYTHON"], (FAULTS | HARMLESS)[name], options)
        print(f"{name} ({'fault' if name in FAULTS else 'harmless'}): {outcome}", flush=True)


if __name__ == "__main__":
    main()
