"""How list, show, report and merge scale from 2,000 to 20,000 repros.

    ./dev build && python3 bench/triage.py

The repros are made up, four to a finding, each with a 4 kB kernel. Exits 1 if list or show takes
more than twice as long, or report or merge more than 15 times (linear, with room for noise).
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests" / "e2e"))

import stored  # noqa: E402

BUILD = ROOT / "build"
SIZES = (2_000, 20_000)
VERDICTS = ("miscompile", "crash", "eager-fault", "unstable", "unexplained")

# Each command, how often it is run, and the ratio that it may not exceed.
COMMANDS = {
    "list": (["list"], 15, 2),
    "show": (["show", stored.hex_id("finding 7")[:8]], 15, 2),
    "report": (["report", "-o", "report.html", "--force"], 3, 15),
    "merge": (["merge", "--db", "merged.db", "unfuse.db"], 3, 15),
}


def fill(folder: Path, count: int) -> None:
    repros = (
        stored.make_repro(
            f"repro {i}",
            finding=stored.hex_id(f"finding {i // 4}"),
            verdict=VERDICTS[i // 4 % len(VERDICTS)],
            kernel="x = x + 1;\n" * 372,
        )
        for i in range(count)
    )
    stored.store(BUILD, folder / "unfuse.db", repros)


def processor_seconds(folder: Path, args: list[str]) -> float:
    """Unlike the time on the clock, this holds still on a busy machine."""
    (folder / "merged.db").unlink(missing_ok=True)
    quiet = subprocess.DEVNULL
    process = subprocess.Popen([BUILD / "unfuse", *args], cwd=folder, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    if status != 0:
        sys.exit(f"unfuse {args[0]} failed")
    return usage.ru_utime + usage.ru_stime


def measure(count: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        fill(folder, count)
        return {
            command: min(processor_seconds(folder, args) for _ in range(runs))
            for command, (args, runs, _) in COMMANDS.items()
        }


def main() -> int:
    small, large = map(measure, SIZES)
    print(f"{'CPU time':8} {SIZES[0]:>12,} {SIZES[1]:>12,}  ratio  limit")
    too_slow = False
    for command, (_, _, limit) in COMMANDS.items():
        ratio = large[command] / small[command]
        too_slow |= ratio > limit
        times = f"{small[command] * 1e3:9.1f} ms {large[command] * 1e3:9.1f} ms"
        print(f"{command:8} {times} {ratio:6.1f} {limit:6}")
    return int(too_slow)


if __name__ == "__main__":
    sys.exit(main())
