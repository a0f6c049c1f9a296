"""The machine fails during a campaign: no false finding, and nothing lost.

Memory and disk run out by limits on the campaign's own processes, and its cache is its own.
"""

import contextlib
import os
import re
import resource
import signal
import sqlite3
from pathlib import Path

import pytest
from processes import children_of, descendants_of, read_until, wait_until

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("torch_python")]

# Each run takes one line from the file `faults`, and first runs that.
COMPILER = """#!/bin/sh
faults=$(dirname "$0")/faults
fault=$(head -n 1 "$faults")
sed -i 1d "$faults"
eval "$fault"
PATH=${PATH#*:} exec g++ "$@"
"""
# All that this search can find is the planted fault.
CAMPAIGN = (
    *("fuzz", "--target", "torch:cpu", "--no-corpus", "--cases", 400),
    *("--ops", "relu", "--dtypes", "f32", "--option", "cpp.inject_relu_bug_TESTING_ONLY=accuracy"),
)


def forks_of(campaign):
    """The processes that run the two sides, which are forks of the job's worker."""
    workers = [pid for job in children_of(campaign) for pid in children_of(job)]
    return [pid for worker in workers for pid in children_of(worker) if is_python(pid)]


def is_python(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/comm").read_text().startswith("python")
    return False


def on_forks(action):
    def inject(campaign):
        for pid in wait_until(lambda: forks_of(campaign.pid), pause=0.002):
            action(pid)

    return inject


def take_memory(pid):
    size = int(Path(f"/proc/{pid}/statm").read_text().split()[0]) * resource.getpagesize()
    resource.prlimit(pid, resource.RLIMIT_AS, (size, size))


def take_disk(campaign):
    """From the worker, and so from the forks that it has yet to make."""
    for pid in descendants_of(campaign.pid):
        if is_python(pid):
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (500, 500))


def cut_files_short(folder):
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                os.truncate(Path(parent, name), Path(parent, name).stat().st_size // 2)


def test_a_failing_machine_makes_no_finding_and_loses_none(unfuse):
    unfuse.write("g++", COMPILER).chmod(0o755)
    faults, cache = unfuse.write("faults", ""), unfuse.folder / "cache"
    env = {"PATH": f"{unfuse.folder}:{os.environ['PATH']}", "XDG_CACHE_HOME": str(cache)}
    logs = []

    def run_campaign(inject):
        """Injects once the worker has started, and gives what the campaign printed."""
        with unfuse.start(*CAMPAIGN, "--seed", len(logs) + 11, env=os.environ | env) as campaign:
            log = read_until(campaign.stderr, "fuzzing")
            log += inject(campaign) or ""
            logs.append(log + "".join(campaign.communicate()))
        print(logs[-1])
        assert campaign.returncode in (0, 2, 3)
        findings = unfuse.json("list")
        assert all((each["verdict"], each["ops"]) == ("miscompile", ["relu"]) for each in findings)
        announced = set(re.findall(r"^new (\w+) ", "".join(logs), re.MULTILINE))
        assert announced <= {finding["id"][:8] for finding in findings}
        return logs[-1]

    def on_compiler(command, spared=0):
        def inject(campaign):
            faults.write_text(":\n" * spared + f"{command}\n" * 100)
            log = read_until(campaign.stderr, "the compiler `g++`")
            faults.write_text("")
            return log

        return inject

    # The first kernels show the planted fault, and the compiler is killed while it is reduced.
    assert "`g++` was killed" in run_campaign(on_compiler("kill -KILL $$", spared=2))
    assert unfuse.json("list")
    assert "memory" in run_campaign(on_compiler("ulimit -v 150000"))
    assert "File size limit" in run_campaign(on_compiler("ulimit -f 4"))
    assert "incomplete" not in run_campaign(on_forks(lambda pid: os.kill(pid, signal.SIGKILL)))
    run_campaign(on_forks(take_memory))
    assert "File too large" in run_campaign(take_disk)
    assert "unfuse: " not in run_campaign(lambda _: cut_files_short(cache))

    assert {each["outcome"] for each in unfuse.json("recheck", env=env)} == {"shows"}
    with contextlib.closing(sqlite3.connect(unfuse.folder / "unfuse.db")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
