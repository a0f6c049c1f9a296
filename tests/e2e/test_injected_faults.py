"""The machine fails during a campaign: no false finding, and nothing lost.

Memory and disk run out by limits on the campaign's own processes, and its cache is its own.
"""

import contextlib
import os
import re
import resource
import signal
import sqlite3
import time
from pathlib import Path

import pytest
from processes import children_of, descendants_of, wait_until

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("torch_python")]

# Runs the shell commands of the file `fault` first, if there are any, and counts those runs.
COMPILER = """#!/bin/sh
here=$(dirname "$0")
if [ -s "$here/fault" ]; then
    echo >>"$here/faulty-runs"
    . "$here/fault"
fi
PATH=${PATH#*:} exec g++ "$@"
"""
# Everything that this search can find is the planted fault.
CAMPAIGN = (
    *("fuzz", "--target", "torch:cpu", "--jobs", 1, "--no-corpus"),
    *("--ops", "relu,neg", "--dtypes", "f32"),
    *("--option", "cpp.inject_relu_bug_TESTING_ONLY=accuracy"),
)


class Campaign:
    """Is started again when an error ends it, as its user would."""

    def __init__(self, unfuse):
        self.unfuse, self.folder, self.seed = unfuse, unfuse.folder, 0
        unfuse.write("g++", COMPILER).chmod(0o755)
        self.env = {
            "PATH": f"{self.folder}:{os.environ['PATH']}",
            "XDG_CACHE_HOME": str(self.folder / "cache"),
        }
        self.start()

    def start(self):
        self.seed += 1
        with open(self.folder / "log", "a") as log:
            self.process = self.unfuse.start(
                *CAMPAIGN, "--seed", self.seed, env=os.environ | self.env, stdout=log, stderr=log
            )

    def log(self):
        return (self.folder / "log").read_text()

    def wait_for(self, condition):
        def holds():
            if self.process.poll() is not None:
                assert self.process.returncode == 2, self.log()
                self.start()
            return condition()

        return wait_until(holds, pause=0.1)

    def kernels(self):
        return set((self.folder / "cache").glob("unfuse/torch/kernels/scratch-*/*/*.so"))

    def wait_for_work(self):
        """Until a worker's forks have built two more kernels."""
        self.wait_for(self.forks)
        before = self.kernels()
        self.wait_for(lambda: len(self.kernels() - before) >= 2 and self.forks())

    def forks(self):
        workers = [pid for job in children_of(self.process.pid) for pid in children_of(job)]
        return [pid for each in workers for pid in children_of(each) if name_of(pid) == "python"]

    def hinder_compiler(self, commands):
        runs = self.unfuse.write("faulty-runs", "")
        self.unfuse.write("fault", commands)
        self.wait_for(lambda: len(runs.read_text()) >= 3)  # beyond the worker's own tries
        self.unfuse.write("fault", "")

    def limit_forks(self, kind, limit_of):
        """For as long as they live, or a while."""
        forks = self.wait_for(self.forks)
        for pid in forks:
            with contextlib.suppress(OSError):
                resource.prlimit(pid, kind, (limit_of(pid), resource.RLIM_INFINITY))
        end = time.monotonic() + 15
        self.wait_for(lambda: time.monotonic() > end or not set(forks) <= set(self.forks()))
        for pid in descendants_of(self.process.pid):
            with contextlib.suppress(OSError):
                resource.prlimit(pid, kind, (resource.RLIM_INFINITY,) * 2)

    def kill_forks(self):
        for pid in self.wait_for(self.forks):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


def name_of(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/comm").read_text()[:6]
    return None


def address_space(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[0]) * resource.getpagesize()


def cut_files_short(folder):
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                os.truncate(Path(parent, name), Path(parent, name).stat().st_size // 2)


def test_a_failing_machine_makes_no_finding_and_loses_none(unfuse):
    campaign = Campaign(unfuse)
    faults = [
        lambda: campaign.hinder_compiler("kill -KILL $$"),
        lambda: campaign.hinder_compiler("ulimit -v 150000"),
        lambda: campaign.hinder_compiler("ulimit -f 4"),
        lambda: campaign.hinder_compiler("echo 'as: No space left on device'; exit 1"),
        campaign.kill_forks,
        lambda: campaign.limit_forks(resource.RLIMIT_AS, address_space),
        lambda: campaign.limit_forks(resource.RLIMIT_FSIZE, lambda _: 1000),
        lambda: cut_files_short(unfuse.folder / "cache"),
    ]
    try:
        campaign.wait_for(lambda: "\nnew " in campaign.log())
        for inject in faults:
            campaign.wait_for_work()
            inject()
        campaign.wait_for_work()
        campaign.process.terminate()
        assert campaign.process.wait() in (0, 1, 3), campaign.log()
    finally:
        campaign.process.kill()
    print(campaign.log())
    assert "the compiler `g++` was killed" in campaign.log()

    findings = unfuse.json("list")
    assert all(each["verdict"] == "miscompile" and "relu" in each["ops"] for each in findings)
    announced = set(re.findall(r"^new (\w+) ", campaign.log(), re.MULTILINE))
    assert announced <= {finding["id"][:8] for finding in findings}
    with contextlib.closing(sqlite3.connect(unfuse.folder / "unfuse.db")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]

    # Once with a cache that holds their kernels, and once when all of it is damaged.
    for _ in range(2):
        assert {each["outcome"] for each in unfuse.json("recheck", env=campaign.env)} == {"shows"}
        cut_files_short(unfuse.folder / "cache")
