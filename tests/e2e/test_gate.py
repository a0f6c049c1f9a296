"""`fuzz --fail-on-new` exits with 0 only if cases ran and none of them may be a new fault."""

import os
import signal
import sqlite3
import time
from contextlib import closing

import pytest

GATE = ("fuzz", "--target", "native:cpu", "--ops", "tanh", "--no-corpus", "--fail-on-new")


@pytest.fixture
def slow_faulty_compiler(unfuse):
    """Its tanh is wrong. A pack compiles at once, and whatever comes later only while no file
    called `hold` exists. It makes the file `held` when it has to wait."""
    unfuse.write(
        "faulty-cc",
        r"""source=$(sed '/^#line 1/,$ s/tanhf*(/1.01f * tanhf(/')
        case $source in *"1.01f * tanh"*)
            while [ -e ran ] && [ -e hold ]; do touch held; sleep 0.05; done
            touch ran
        esac
        printf '%s\n' "$source" | cc "$@" """,
    )
    unfuse.write("hold", "")
    return {"CC": "sh faulty-cc"}


def wait_until_reducing(unfuse, process):
    while not (unfuse.folder / "held").exists():
        assert process.poll() is None
        time.sleep(0.05)


def test_a_gate_goes_past_its_time_to_store_what_waits(unfuse, slow_faulty_compiler):
    seconds = 15
    with unfuse.start(
        *GATE, "--time", f"{seconds}s", env=os.environ | slow_faulty_compiler
    ) as gate:
        wait_until_reducing(unfuse, gate)
        time.sleep(seconds)
        assert gate.poll() is None
        (unfuse.folder / "hold").unlink()
        gate.communicate()
    assert gate.returncode == 1
    assert "miscompile" in {finding["verdict"] for finding in unfuse.json("list")}


def test_a_gate_that_is_stopped_while_cases_wait_does_not_clear(unfuse, slow_faulty_compiler):
    with unfuse.start(*GATE, env=os.environ | slow_faulty_compiler) as gate:
        wait_until_reducing(unfuse, gate)
        gate.send_signal(signal.SIGTERM)
        assert "still wait" in gate.communicate()[1]
    assert gate.returncode == 3

    def waiting():
        with closing(sqlite3.connect(unfuse.folder / "unfuse.db")) as db:
            return set(db.execute("SELECT hash FROM graphs WHERE shelf = 'backlog'"))

    # The next campaign takes them up, and they leave the database once they are settled.
    left = waiting()
    (unfuse.folder / "hold").unlink()
    unfuse(
        *(x for x in GATE if x != "--no-corpus"), "--cases", 1, env=slow_faulty_compiler, status=1
    )
    assert left - waiting()


def test_a_gate_that_ran_nothing_does_not_clear(unfuse, slow_faulty_compiler):
    unfuse.write("ran", "")
    result = unfuse(*GATE, "--time", "1s", status=3, env=slow_faulty_compiler)
    assert "no case was checked" in result.stderr
