"""unfuse beside PyTorch's minifier, on ResNet-18 with Inductor's planted relu fault.

    ./dev build && UNFUSE_PYTHON=python-with-torch python3 bench/minifier.py

Each tool first captures the model from tests/models.py, and then shrinks it. The minifier runs in
its quick mode, with every compile in one process. Each starts with no compiled kernel but that of
a warm-up, which is not counted. Both use the precompiled headers in unfuse's cache.

Exits 1 unless unfuse reaches one op and at most 16 elements, in at most half the CPU time, and in
at most 10 times the memory of the model's weights and activations. Memory is the peak of all its
processes together, less that of checking a graph of one op, which is what loading torch takes.
"""

import contextlib
import ctypes
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
UNFUSE = os.environ.get("UNFUSE", str(ROOT / "build" / "unfuse"))
PYTHON = os.environ.get("UNFUSE_PYTHON", "python3")
MODELS = str(ROOT / "tests" / "models.py")
FAULT = "cpp.inject_relu_bug_TESTING_ONLY"
TARGET = ("--target", "torch:cpu", "--python", PYTHON, "--option", f"{FAULT}=accuracy")
PR_SET_CHILD_SUBREAPER = 36
MEGABYTE = 1e6

ONE_OP = "unfuse 1\nx = f32[64] normal(0, 1, seed=1)\ny = neg(x)\nreturn y\n"
WARM_UP = "import torch; torch.compile(torch.sin)(torch.ones(64))"
RUN_WITH_FAULT = f"""
import runpy, sys, torch._inductor.config
torch._inductor.config.{FAULT} = "accuracy"
sys.argv = [{MODELS!r}, "resnet18"]
runpy.run_path(sys.argv[0], run_name="__main__")
"""
PRINT_MODEL_BYTES = f"""
import runpy
model, arguments = runpy.run_path({MODELS!r})["build"]("resnet18")
sizes = [tensor.nbytes for tensor in (*model.state_dict().values(), *arguments)]
for layer in model.modules():
    if not list(layer.children()):
        layer.register_forward_hook(lambda layer, inputs, output: sizes.append(output.nbytes))
model(*arguments)
print(sum(sizes))
"""


@dataclass
class Run:
    seconds: float  # of CPU
    peak: int  # bytes
    output: str


def descendants(pid: int) -> list[int]:
    children: list[int] = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            children += map(int, listing.read_text().split())
    return children + [each for child in children for each in descendants(child)]


def memory_in_use() -> int:
    """Resident pages, but for mapped files. Those that forks share count for each of them."""
    # A child that has yet to exec shows its parent's own figures, and is left out by the set.
    spaces: set[tuple[str, str]] = set()
    for pid in descendants(os.getpid()):
        with contextlib.suppress(OSError):
            text = Path(f"/proc/{pid}/status").read_text()
            spaces.update(re.findall(r"VmSize:\s+(\d+).*?RssAnon:\s+(\d+)", text, re.DOTALL))
    return sum(int(kilobytes) for _, kilobytes in spaces) * 1024


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(folder: Path, *command: str, env: dict[str, str], may_fail: bool = False) -> Run:
    before, peak = processor_seconds(), 0
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(
            command, cwd=folder, env=os.environ | env, stdout=output, stderr=log
        )
        while process.poll() is None:
            peak = max(peak, memory_in_use())
            time.sleep(0.1)
        with contextlib.suppress(ChildProcessError):
            while True:  # workers that it left to us count too
                os.wait()
        output.seek(0)
        log.seek(0)
        if process.returncode != 0 and not may_fail:
            sys.exit(f"{command[:2]} failed:\n{log.read()[-2000:]}")
        return Run(processor_seconds() - before, peak, output.read() + log.read() * may_fail)


def shared_headers() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    headers = cache / "unfuse" / "torch" / "headers"
    headers.mkdir(parents=True, exist_ok=True)
    return headers


def measure_unfuse(folder: Path) -> tuple[float, bool]:
    """Gives its CPU time, and whether the result and the memory are within their limits."""
    (folder / "unfuse" / "torch").mkdir(parents=True)
    (folder / "unfuse" / "torch" / "headers").symlink_to(shared_headers())
    (folder / "one.graph").write_text(ONE_OP)
    env = {"XDG_CACHE_HOME": str(folder), "UNFUSE_PYTHON": PYTHON}
    baseline = run(folder, UNFUSE, "check", *TARGET, "one.graph", env=env)
    capture = run(folder, UNFUSE, "import", MODELS, "-o", "model", "--", "resnet18", env=env)
    [graph] = (folder / "model").glob("*.graph")
    shrink = run(folder, UNFUSE, "reduce", *TARGET, "--json", str(graph), env=env)
    repro = json.loads(shrink.output)
    print_row("unfuse", capture, shrink, len(repro["ops"]), repro["elements"])

    model = int(run(folder, PYTHON, "-c", PRINT_MODEL_BYTES, env={}).output)
    added = shrink.peak - baseline.peak
    print(
        f"  {repro['verdict']}; peak memory {shrink.peak / MEGABYTE:.0f} MB, "
        f"{added / MEGABYTE:.0f} more than for one op: {added / model:.1f} times "
        f"the {model / MEGABYTE:.0f} MB of weights and activations (limit 10)",
        flush=True,
    )
    is_small = len(repro["ops"]) == 1 and repro["elements"] <= 16
    is_good = repro["verdict"] == "miscompile" and is_small and added <= 10 * model
    return capture.seconds + shrink.seconds, is_good


def measure_minifier(folder: Path) -> float:
    env = {
        "TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor"),
        "TMPDIR": str(shared_headers()),
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
        "OMP_NUM_THREADS": "1",
        "CUDA_VISIBLE_DEVICES": "",
    }
    run(folder, PYTHON, "-c", WARM_UP, env=env)
    dumping = {"TORCHDYNAMO_REPRO_AFTER": "aot", "TORCHDYNAMO_REPRO_LEVEL": "4"}
    capture = run(folder, PYTHON, "-c", RUN_WITH_FAULT, env=env | dumping, may_fail=True)
    launchers = list(folder.rglob("minifier_launcher.py"))
    if not launchers:
        sys.exit(f"PyTorch did not notice the fault:\n{capture.output[-2000:]}")
    shrink = run(folder, PYTHON, str(launchers[0]), "minify", "--no-isolate", env=env)
    script = (folder / "repro.py").read_text()
    elements = sum(int(size) // 4 for size in re.findall(r"reader\.storage\(.*?, (\d+)", script))
    print_row("minifier", capture, shrink, script.count("= torch.ops."), elements)
    return capture.seconds + shrink.seconds


def print_row(name: str, capture: Run, shrink: Run, ops: int, elements: int) -> None:
    times = f"{capture.seconds:8.0f} s {shrink.seconds:8.0f} s"
    print(f"{name:8} {times} {ops:4} {elements:9,}", flush=True)


def main() -> int:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    print(f"{'CPU time':8} {'capture':>10} {'shrink':>10}  ops  elements", flush=True)
    with tempfile.TemporaryDirectory() as name:
        ours, is_good = measure_unfuse(Path(name))
    with tempfile.TemporaryDirectory() as name:
        theirs = measure_minifier(Path(name))
    print(f"unfuse takes {ours / theirs:.2f} of the minifier's CPU time (limit 0.5)")
    return int(not is_good or ours > theirs / 2)


if __name__ == "__main__":
    sys.exit(main())
