"""A database that cannot be used gets a clear message, and is left as it was."""

import ctypes
import os
import sqlite3

import pytest
from stored import hex_id, make_repro

READERS = [["list"], ["show", "ab"], ["export", "ab"], ["report", "-o", "page.html"]]
WRITERS = [["triage", "ab", "--note", "x"], ["recheck"]]
CREATORS = [["merge", "good.db"]]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def run_sql(path, script):
    db = sqlite3.connect(path)
    db.executescript(script)
    db.close()


def write_foreign(path):
    path.unlink()
    run_sql(path, "PRAGMA journal_mode = WAL; CREATE TABLE mine (x)")


DAMAGE = {
    "text": (lambda path: path.write_text("notes\n" * 99), "not an unfuse database"),
    "foreign": (write_foreign, "not an unfuse database"),
    "newer": (lambda path: run_sql(path, "PRAGMA user_version = 99"), "newer unfuse"),
    "cut in the header": (lambda path: os.truncate(path, 50), "truncated"),
    "cut at a page": (lambda path: os.truncate(path, 8192), "truncated"),
    "cut in the last page": (lambda path: os.truncate(path, path.stat().st_size - 9), "truncated"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_bad_file_is_refused_and_untouched(unfuse, store, kind):
    damage, message = DAMAGE[kind]
    store(make_repro("a"))
    store(make_repro("b"), db="good.db")
    damage(unfuse.folder / "unfuse.db")
    before = contents(unfuse.folder)
    as_source = ["merge", "--db", "new.db", "good.db", "unfuse.db"]
    for command in [*READERS, *WRITERS, *CREATORS, as_source]:
        error = unfuse(*command, status=2).stderr
        assert "unfuse.db" in error and message in error, command
        assert contents(unfuse.folder) == before, command


def test_a_missing_database_is_not_created(unfuse):
    for command in [*READERS, *WRITERS, *CREATORS]:
        assert "does not exist" in unfuse(*command, status=2).stderr
    assert contents(unfuse.folder) == {}


def test_special_names_are_only_file_names(unfuse, store):
    store(make_repro("a"))
    for name in (":memory:", "file:x?mode=memory"):
        unfuse("merge", "--db", name, "unfuse.db")
        assert (unfuse.folder / name).stat().st_size > 0


def test_locks(unfuse, store):
    store(make_repro("a"))
    impatient = {"UNFUSE_DB_WAIT": "0.1"}
    note = ["triage", hex_id("a"), "--note", "x"]
    other = sqlite3.connect(unfuse.folder / "unfuse.db", isolation_level=None)
    other.execute("BEGIN IMMEDIATE")
    assert len(unfuse.json("list", env=impatient)) == 1
    assert "locked" in unfuse(*note, env=impatient, status=2).stderr
    other.execute("COMMIT")
    other.execute("BEGIN EXCLUSIVE")
    assert "locked" in unfuse("list", env=impatient, status=2).stderr
    with unfuse.start(*note) as waiting:
        other.close()
        assert waiting.wait() == 0


def test_many_writers_at_once_lose_nothing(unfuse, store):
    store(make_repro("a"))
    patient = os.environ | {"UNFUSE_DB_WAIT": "600"}
    writers = [unfuse.start("triage", hex_id("a"), "--note", i, env=patient) for i in range(12)]
    for writer in writers:
        with writer:
            assert writer.wait() == 0
    assert len(unfuse.json("show", hex_id("a"))["history"]) == 12


def obey_permissions():
    """Root ignores them, unless it gives up that capability."""
    drop_capability, override_permissions = 24, 1
    if os.geteuid() == 0:
        ctypes.CDLL(None).prctl(drop_capability, override_permissions, 0, 0, 0)


@pytest.mark.parametrize("name", [".", "unfuse.db"])
def test_read_only(unfuse, store, name):
    def run(*args):
        with unfuse.start(*args, preexec_fn=obey_permissions) as process:
            return *process.communicate(), process.returncode

    store(make_repro("a"))
    (unfuse.folder / name).chmod(0o555)
    try:
        assert "miscompile" in run("list")[0]
        _, error, status = run("triage", hex_id("a"), "--note", "x")
    finally:
        (unfuse.folder / name).chmod(0o755)
    if status == 0 and os.geteuid() == 0:
        pytest.skip("root cannot give up its permissions here")
    assert status == 2
    assert "read-only" in error
