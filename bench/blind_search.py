"""Times guided and blind search on the gate's faults, with no diff to aim at.

    python3 bench/blind_search.py [--seconds 180] [--seeds 5]

One copy of torch has all the faults, so that one search serves them all. Its cases are then checked
on copies with fewer and fewer of them, to learn which fault each one shows.
"""

import argparse
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from gate import UNFUSE, patched_python
from planted_changes import FAULTS

PROGRAMS = Path(UNFUSE).parent / "bench"
ARMS = ("guided", "blind")


@dataclass
class Run:
    arm: str
    folder: Path  # of its cases
    seconds: int
    graphs: int

    def first_sighting(self, cases: list[Path]) -> int | None:
        own = (case for case in cases if case.parent == self.folder)
        return min((int(case.name.partition("-")[0]) for case in own), default=None)


def python_with(faults: list[str], scratch: Path) -> Path:
    # Inductor precompiles its headers for each path that torch lies at, so that stays the same.
    folder = scratch / "torch"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return patched_python(os.environ["UNFUSE_PYTHON"], [FAULTS[name] for name in faults], folder)


def run_program(name: str, arguments: list[str], python: Path, folder: Path) -> str:
    environment = os.environ | {"UNFUSE_PYTHON": str(python)}
    command = [str(PROGRAMS / name), *arguments]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True)


def search(python: Path, arm: str, seed: int, seconds: str, scratch: Path) -> Run:
    folder = scratch / f"{arm}-{seed}"
    folder.mkdir()
    output = run_program("sightings", [arm, str(seed), seconds], python, folder)
    cpu_seconds, graphs = map(int, output.split())
    print(f"{arm}, seed {seed}: {graphs} graphs in {cpu_seconds} CPU-seconds", flush=True)
    return Run(arm, folder, cpu_seconds, graphs)


def failing(cases: list[Path], faults: list[str], scratch: Path) -> list[Path]:
    if not cases:
        return []
    output = run_program("replay", list(map(str, cases)), python_with(faults, scratch), scratch)
    return list(map(Path, output.splitlines()))


def attribute(cases: list[Path], faults: list[str], scratch: Path) -> dict[str, list[Path]]:
    """The cases that each fault fails by itself. One that shows two counts for the first."""
    if len(faults) == 1:
        return {faults[0]: failing(cases, faults, scratch)}
    first, second = faults[: len(faults) // 2], faults[len(faults) // 2 :]
    shown = failing(cases, first, scratch)
    others = [case for case in cases if case not in shown]
    found = attribute(shown, first, scratch) if len(first) > 1 else {first[0]: shown}
    return found | attribute(others, second, scratch)


def seconds_for_a_find(runs: list[Run], cases_by_fault: dict[str, list[Path]]) -> tuple[int, float]:
    """The finds, and the mean wait for one if they come at a steady rate: a miss adds its time."""
    waits = [(run, run.first_sighting(cases)) for run in runs for cases in cases_by_fault.values()]
    finds = sum(wait is not None for _, wait in waits)
    total = sum(run.seconds if wait is None else wait for run, wait in waits)
    return finds, total / finds if finds else float("inf")


def report(runs: list[Run], cases_by_fault: dict[str, list[Path]]) -> None:
    print(f"CPU-seconds until each fault showed, by seed: {', then '.join(ARMS)}")
    by_arm = {arm: [run for run in runs if run.arm == arm] for arm in ARMS}
    for fault, cases in cases_by_fault.items():
        waits = [run.first_sighting(cases) for arm in ARMS for run in by_arm[arm]]
        print(f"{fault:16}", *(f"{wait or '-':>4}" for wait in waits))
    for arm in ARMS:
        finds, seconds = seconds_for_a_find(by_arm[arm], cases_by_fault)
        print(f"{arm}: {finds} finds, and {seconds:.0f} CPU-seconds to find a given fault")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", default="180", help="of each run")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--scratch", type=Path, default=Path(__file__).parents[1] / "build")
    given = parser.parse_args()
    scratch, faults = given.scratch.absolute() / "blind-search", list(FAULTS)
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    python = python_with(faults, scratch)
    search(python, "blind", 0, "5", scratch)  # or the first run would pay for precompiled headers
    shutil.rmtree(scratch / "blind-0")
    seeds = range(1, given.seeds + 1)
    runs = [search(python, arm, seed, given.seconds, scratch) for seed in seeds for arm in ARMS]
    cases = sorted(scratch.glob("*/*.graph"))
    real = failing(cases, [], scratch)
    print(f"{len(cases)} cases, of which {len(real)} show real faults")
    report(runs, attribute([case for case in cases if case not in real], faults, scratch))


if __name__ == "__main__":
    main()
