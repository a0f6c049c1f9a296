"""Storage that fails before or during `fuzz` gives a clear message, and loses nothing stored."""

import errno
import os
import re
import shlex
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing, contextmanager, suppress

import pytest
from processes import children_of, is_alive, read_until, wait_until
from stored import make_repro
from test_database import DAMAGE, obey_permissions, skip_unless_read_only

FUZZ = ("fuzz", "--target", "native:cpu", "--ops", "neg", "--no-corpus", "--seed", 1)


@pytest.fixture
def database(unfuse, store):
    """A database with one finding."""
    store(make_repro("a"))
    return unfuse.folder / "unfuse.db"


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=2m", "none", folder]
    mounted = subprocess.run(command, capture_output=True, text=True, check=False)
    if mounted.returncode != 0:
        pytest.skip(f"cannot mount a small disk: {mounted.stderr}")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk):
    with open(disk / "ballast", "ab", buffering=0) as ballast, pytest.raises(OSError) as raised:
        while True:
            ballast.write(bytes(1 << 16))
    assert raised.value.errno == errno.ENOSPC


@contextmanager
def running_campaign(unfuse, *options, **variables):
    with unfuse.start(*FUZZ, "--time", "20m", *options, env=os.environ | variables) as process:
        try:
            read_until(process.stderr, "fuzzing")
            yield process
        finally:
            process.kill()


@contextmanager
def between_writes(database, lock="IMMEDIATE"):
    with closing(sqlite3.connect(database, isolation_level=None, timeout=60)) as other:
        other.execute(f"BEGIN {lock}")
        yield


def last_words(process):
    error = process.communicate(timeout=180)[1]
    assert process.returncode == 2, error
    return error


def assert_campaigns_go_on(unfuse, database):
    unfuse(*FUZZ, "--cases", 10, "--db", database)
    assert [f["verdict"] for f in unfuse.json("list", "--db", database)] == ["miscompile"]
    with closing(sqlite3.connect(database)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_disk_that_is_full_at_the_start(unfuse, database, small_disk):
    path = shutil.copy(database, small_disk)
    fill(small_disk)
    for name in (path, small_disk / "new.db"):
        error = unfuse(*FUZZ, "--cases", 10, "--db", name, status=2).stderr
        assert f"{name}: the disk is full" in error
    (small_disk / "ballast").unlink()
    assert_campaigns_go_on(unfuse, path)
    unfuse(*FUZZ, "--cases", 10, "--db", small_disk / "new.db")


def keep_full(disk, process):
    """Until the campaign ends, since each journal or object file that it deletes makes room."""
    while process.poll() is None:
        fill(disk)
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.1)


def test_a_disk_that_fills_up(unfuse, database, small_disk):
    path = shutil.copy(database, small_disk)
    with running_campaign(unfuse, "--db", path) as process:
        keep_full(small_disk, process)
        assert "the disk is full" in last_words(process)
    (small_disk / "ballast").unlink()
    assert_campaigns_go_on(unfuse, path)


def test_a_full_temporary_folder_is_no_finding(unfuse, database, small_disk):
    with running_campaign(unfuse, TMPDIR=str(small_disk), LC_ALL="C") as process:
        keep_full(small_disk, process)
        assert "No space left" in last_words(process)
    assert_campaigns_go_on(unfuse, database)


@pytest.mark.parametrize("name", [".", "unfuse.db"])
def test_read_only(unfuse, database, name):
    before = database.read_bytes()
    (unfuse.folder / name).chmod(0o555)
    try:
        skip_unless_read_only(unfuse.folder / name)
        with unfuse.start(*FUZZ, "--cases", 10, preexec_fn=obey_permissions) as process:
            error = process.communicate()[1]
    finally:
        (unfuse.folder / name).chmod(0o755)
    assert process.returncode == 2
    assert "read-only" in error
    assert database.read_bytes() == before


def test_a_lock_at_the_start_is_an_error(unfuse, database):
    with between_writes(database):
        error = unfuse(*FUZZ, "--cases", 10, env={"UNFUSE_DB_WAIT": "0.1"}, status=2).stderr
    assert "is locked" in error
    assert_campaigns_go_on(unfuse, database)


GATED_COMPILER = """[ "$1" != --version ] || exec cc "$@"
source=$(cat)
case $source in *graph31*) until [ -e go ]; do sleep 0.05; done ;; esac
printf '%s\\n' "$source" | cc "$@"
"""


@contextmanager
def held_campaign(unfuse, *options, **variables):
    """Its first pack has a fault, and is not compiled until the file `go` exists."""
    unfuse.write("gated-cc", GATED_COMPILER)
    fruitful = ("--ops", "addmm", "--dtypes", "f32", "--passes", "+algebra")
    with running_campaign(unfuse, *fruitful, *options, CC="sh gated-cc", **variables) as process:
        yield process


def test_a_campaign_goes_on_under_a_lock_and_stores_all_afterwards(unfuse, database):
    with held_campaign(unfuse, UNFUSE_DB_WAIT="0.1") as process:
        with between_writes(database):
            unfuse.write("go", "")
            log = read_until(process.stderr, "is locked by another program")
            log += read_until(process.stderr, "; the database is locked")
        assert "new " not in log.replace("new findings", "")
        log = read_until(process.stderr, "free again") + read_until(process.stderr, " miscompile: ")
        process.terminate()
        process.communicate(timeout=180)
    assert process.returncode == 0
    assert unfuse.json("list", re.search(r"^new (\w+) miscompile", log, re.MULTILINE)[1])


@pytest.mark.parametrize("ending", ["by itself", "by a signal"])
def test_a_lock_that_outlasts_the_campaign_loses_nothing(unfuse, database, ending):
    wait = "0.1" if ending == "by itself" else "86400"
    with held_campaign(unfuse, "--cases", 5000, UNFUSE_DB_WAIT=wait) as process:
        [job] = children_of(process.pid)
        with between_writes(database, "EXCLUSIVE"):
            unfuse.write("go", "")
            if ending == "by a signal":
                wait_until(lambda: not is_alive(job))
                process.send_signal(signal.SIGUSR1)
            advice = last_words(process).split("run: unfuse ")[1]
    assert not unfuse.json("list", "--found-on", "native")
    unfuse(*shlex.split(advice))
    assert unfuse.json("list", "--found-on", "native", "--verdict", "miscompile")


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_file_is_refused_and_untouched(unfuse, database, kind):
    damage, message = DAMAGE[kind]
    damage(database)
    before = database.read_bytes()
    assert message in unfuse(*FUZZ, "--cases", 10, status=2).stderr
    assert database.read_bytes() == before


def test_a_file_that_is_truncated_during_a_campaign(unfuse, database):
    with running_campaign(unfuse) as process:
        with between_writes(database):
            os.truncate(database, 8192)
        assert "truncated" in last_words(process)


def test_a_file_that_is_moved_during_a_campaign(unfuse, database):
    with running_campaign(unfuse) as process:
        with between_writes(database):
            moved = database.rename(unfuse.folder / "moved.db")
        assert "moved or deleted" in last_words(process)
    assert_campaigns_go_on(unfuse, moved)
