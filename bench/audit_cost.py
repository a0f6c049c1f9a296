"""The CPU time and peak memory of `unfuse audit`, beside those of the script alone.

    python3 bench/audit_cost.py SCRIPT [ARGUMENT...]

Each run has empty caches. $UNFUSE_PYTHON runs the script.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

UNFUSE = os.environ.get("UNFUSE", str(Path(__file__).parents[1] / "build" / "unfuse"))


def family_of(process: int) -> Iterator[int]:
    yield process
    for children in Path(f"/proc/{process}/task").glob("*/children"):
        for child in children.read_text().split():
            yield from family_of(int(child))


def megabytes_of(process: int) -> float:
    """Pages that forks share are counted once."""
    try:
        texts = [Path(f"/proc/{each}/smaps_rollup").read_text() for each in family_of(process)]
    except OSError:  # one has just ended
        return 0
    return sum(int(text.split("\nPss:")[1].split()[0]) for text in texts if text) / 1024


def measure(command: list[str]) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"TMPDIR": folder, "TORCHINDUCTOR_CACHE_DIR": folder}
        before, peak = os.times(), 0.0
        with subprocess.Popen(command, env=env, cwd=folder, stdout=sys.stderr) as process:
            while process.poll() is None:
                peak = max(peak, megabytes_of(process.pid))
                time.sleep(0.2)
        if process.returncode > 1:
            sys.exit(f"{command[0]} ended with status {process.returncode}")
        return sum(os.times()[2:4]) - sum(before[2:4]), peak


def main(script: str, *arguments: str) -> None:
    script = os.path.abspath(script)
    alone = measure([os.environ.get("UNFUSE_PYTHON", "python3"), script, *arguments])
    audited = measure([UNFUSE, "audit", script, "--", *arguments])
    for unit, own, other in zip(("CPU-seconds", "MB"), alone, audited, strict=True):
        print(f"{unit}: {own:.0f} alone, {other:.0f} audited, ratio {other / own:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
