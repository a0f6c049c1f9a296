"""SIGKILL at random moments, of the supervisor, a job or a worker, loses nothing.

The targets have planted faults, so that findings are being reduced and stored when the kills come.
None of those faults is a crash: one in the database would be a kill that was blamed on the target.
"""

import os
import random
import re
import signal
import sqlite3
import subprocess
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import pytest
from processes import children_of, descendants_of, is_alive, wait_until
from test_planted import COMMON_OPS, SINGLE

# For tests/planted_backend.py.
FAULTY_TORCH_OPS = ["erf", "log", "reciprocal", "ceil", "trunc", "bitwise_not", "neg"]


def is_worker(pid):
    """A framework's process or a compiler, rather than the shell that watches over one."""
    with suppress(OSError):
        return Path(f"/proc/{pid}/comm").read_text() != "sh\n" and is_alive(pid)
    return False


class Campaign:
    """One run of a command, whose processes are killed one at a time."""

    def __init__(self, unfuse, command, env, chance):
        self.folder, self.chance, self.seen = unfuse.folder, chance, set()
        with open(self.folder / "log", "w") as log:
            self.process = subprocess.Popen(
                list(map(str, command)), cwd=self.folder, env=os.environ | env, stderr=log
            )

    def log(self):
        return (self.folder / "log").read_text()

    def wait_for(self, condition, pause=0.02):
        def holds():
            assert self.process.poll() is None, self.log()
            return condition()

        return wait_until(holds, pause)

    def jobs(self):
        return [pid for pid in children_of(self.process.pid) if is_alive(pid)]

    def workers(self):
        return [pid for job in self.jobs() for pid in descendants_of(job) if is_worker(pid)]

    def kill_one(self, candidates):
        def try_one():
            self.seen.update(descendants_of(self.process.pid))
            with suppress(IndexError, ProcessLookupError):
                victim = self.chance.choice(candidates())
                os.kill(victim, signal.SIGKILL)
                return victim
            return None

        victim = self.wait_for(try_one)
        wait_until(lambda: not is_alive(victim))

    def kill(self, kind):
        """At a random moment. A "writer" is the supervisor, caught within a transaction."""
        time.sleep(self.chance.uniform(0, 2))
        if kind == "writer":
            self.wait_for((self.folder / "unfuse.db-journal").exists, pause=0.0002)
            self.seen.update(self.jobs())
            self.process.kill()
        else:
            supervisor = [self.process.pid]
            self.kill_one({"worker": self.workers, "job": self.jobs}.get(kind, lambda: supervisor))

    def end(self):
        self.process.kill()
        self.process.wait()
        wait_until(lambda: not any(map(is_alive, self.seen)))


def endure(unfuse, commands, kinds, env):
    """Runs each command, and kills one process of each kind and then its supervisor."""
    chance, announced, kills = random.Random(1), set(), Counter()
    for number, command in enumerate(commands):
        campaign = Campaign(unfuse, command, env, chance)
        try:
            first_words = "\nnew " if number == 0 else "fuzzing"
            campaign.wait_for(lambda c=campaign, words=first_words: words in c.log())
            for kind in [*chance.sample(kinds, len(kinds)), ("writer", "supervisor")[number % 2]]:
                campaign.kill(kind)
                kills[kind] += 1
        finally:
            campaign.end()
        assert campaign.process.returncode == -signal.SIGKILL, campaign.log()
        kills["in a write"] += (unfuse.folder / "unfuse.db-journal").exists()
        announced |= set(re.findall(r"^new (\w+) ", campaign.log(), re.MULTILINE))
        stored = unfuse.json("list")
        assert announced <= {finding["id"][:8] for finding in stored}
        assert not [finding for finding in stored if finding["symptom"] in ("signal", "exception")]
        assert "crash" not in {finding["verdict"] for finding in stored}
        with closing(sqlite3.connect(unfuse.folder / "unfuse.db")) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    print(f"{dict(kills)}: all {len(announced)} announced findings are stored")


@pytest.mark.parametrize("campaigns", [2, pytest.param(20, marks=pytest.mark.long)])
def test_four_kills_in_each_native_campaign(unfuse, build, campaigns):
    program = [build / "tests" / "planted_campaign", "unfuse.db"]
    commands = [
        [*program, seed, 0, COMMON_OPS, "go-on", *SINGLE[seed % 6 :: 6]]
        for seed in range(1, campaigns + 1)
    ]
    endure(unfuse, commands, ["worker", "worker", "job"], {})


@pytest.mark.usefixtures("torch_python")
@pytest.mark.parametrize(
    ("campaigns", "kinds"),
    [(1, ["worker"] * 2), pytest.param(3, ["worker"] * 6 + ["job"], marks=pytest.mark.long)],
    ids=["3", "24"],
)
def test_kills_in_torch_campaigns(unfuse, planted, campaigns, kinds):
    program = [unfuse.binary, "fuzz", "--target", "torch:cpu", "--backend", "planted"]
    commands = [
        [*program, "--no-corpus", "--seed", seed, "--ops", ",".join(FAULTY_TORCH_OPS[seed::3])]
        for seed in range(campaigns)
    ]
    endure(unfuse, commands, kinds, planted)
