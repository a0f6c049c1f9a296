"""SIGKILL at random moments, of the supervisor, a job or a worker, loses nothing.

The targets have planted faults, so that findings are being reduced and stored when the kills come.
None of those faults is a crash: one in the database would be a kill that was blamed on the target.
"""

import json
import os
import random
import re
import shlex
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


def endure(unfuse, commands, fruitful, kinds, env):
    """Runs each command, and kills one process of each kind and then its supervisor.

    In the first `fruitful` campaigns the kills begin only once a finding has been announced.
    """
    chance, announced, kills = random.Random(1), set(), Counter()
    for number, command in enumerate(commands):
        campaign = Campaign(unfuse, command, env, chance)
        try:
            first_words = "\nnew " if number < fruitful else "fuzzing"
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
    program = [build / "tests" / "planted_campaign", "unfuse.db", "native:cpu"]
    commands = [
        [*program, seed, 0, COMMON_OPS, "go-on", *SINGLE[seed % 6 :: 6]]
        for seed in range(1, campaigns + 1)
    ]
    endure(unfuse, commands, 6, ["worker", "worker", "job"], {})


@pytest.mark.long
@pytest.mark.usefixtures("torch_python")
def test_eight_kills_in_each_torch_campaign(unfuse, planted):
    program = [unfuse.binary, "fuzz", "--target", "torch:cpu", "--backend", "planted"]
    commands = [
        [*program, "--no-corpus", "--seed", seed, "--ops", ops]
        for seed, ops in enumerate(["ceil,trunc,log", "erf,reciprocal", "bitwise_not,neg"])
    ]
    endure(unfuse, commands, 1, ["worker"] * 6 + ["job"], planted)


def write_script(unfuse, text):
    path = unfuse.write("script", f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def test_a_worker_that_is_killed_as_it_starts_is_replaced(unfuse, torch_python):
    python = write_script(
        unfuse, f'mkdir killed && kill -s KILL $$\nexec {shlex.quote(torch_python)} "$@"'
    )
    graph = unfuse.write("neg.graph", "unfuse 1\nx = f32[2] {1, 2}\ny = neg(x)\nreturn y\n")
    options = ("--target", "torch:cpu", "--backend", "eager", "--python", python)
    assert unfuse.json("check", *options, graph)[0]["verdict"] == "agree"


def test_a_compiler_that_is_killed_is_run_again(unfuse):
    script = '[ "$1" = --version ] || ! mkdir killed || { cat >/dev/null; kill -s KILL $$; }'
    compiler = write_script(unfuse, script + '\nexec cc "$@"')
    unfuse("doctor", "--target", "native:cpu", env={"CC": str(compiler)})
    assert (unfuse.folder / "killed").exists()


def test_a_passing_error_costs_one_restart(unfuse):
    # The compiler fails for the first job once that has compiled a pack.
    compiler = write_script(
        unfuse,
        """[ "$(cat first-job)" != $PPID ] || { echo "no room"; exit 1; }
        [ "$1" != --version ] || exec cc "$@"
        source=$(cat)
        case $source in *graph31*) [ -e first-job ] || echo $PPID >first-job ;; esac
        printf '%s\\n' "$source" | cc "$@" """,
    )
    options = ("--target", "native:cpu", "--ops", "neg", "--no-corpus", "--seed", 1)
    result = unfuse("fuzz", *options, "--cases", 40_000, "--json", env={"CC": str(compiler)})
    assert "warning: job 1: the kernel compiler has stopped working" in result.stderr
    summary = json.loads(result.stdout)
    assert (summary["cases"], summary["restarts"], summary["findings"]) == (40_000, 1, 0)
