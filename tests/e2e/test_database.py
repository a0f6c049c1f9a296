"""A database that cannot be used gets a clear message, and is left as it was."""

import ctypes
import os
import sqlite3
import subprocess
from contextlib import closing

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


def skip_unless_read_only(path):
    """Asks another program, so that a wrong success of ours is a failure and no skip."""
    if subprocess.run(["test", "-w", path], preexec_fn=obey_permissions).returncode == 0:
        pytest.skip("root cannot give up its permissions here")


@pytest.mark.parametrize("name", [".", "unfuse.db"])
def test_read_only(unfuse, store, name):
    def run(*args):
        with unfuse.start(*args, preexec_fn=obey_permissions) as process:
            return *process.communicate(), process.returncode

    store(make_repro("a"))
    (unfuse.folder / name).chmod(0o555)
    try:
        skip_unless_read_only(unfuse.folder / name)
        assert "miscompile" in run("list")[0]
        _, error, status = run("triage", hex_id("a"), "--note", "x")
    finally:
        (unfuse.folder / name).chmod(0o755)
    assert status == 2
    assert "read-only" in error


def rows_of(path):
    with closing(sqlite3.connect(path)) as db:
        tables = [
            name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        ]
        return {table: sorted(db.execute(f"SELECT * FROM {table}")) for table in tables}


def test_a_database_of_release_43b702b_opens_whole(unfuse, repo):
    path = unfuse.folder / "unfuse.db"
    run_sql(path, (repo / "tests/e2e/release-43b702b.sql").read_text())
    old, untouched = rows_of(path), path.read_bytes()
    listed = unfuse.json("list")
    assert {finding["id"]: finding["status"] for finding in listed} == {
        "7c31114c92b80179": "confirmed",
        "8bb5fad7611c23b2": "new",
        "bf6e49e7a790f4da": "reported",
        "ac0177bbc80679e0": "duplicate",
        "a24ba9e5ed9d629a": "fixed",
    }
    shown = unfuse.json("show", "bf6e")
    assert (shown["link"], shown["note"]) == ("https://example.org/1", "seen twice")
    assert [recheck["outcome"] for recheck in shown["rechecks"]] == ["shows"]
    page = unfuse("report", "-o", "-").stdout
    assert "secret" not in page and "eager gives nan" in page
    assert path.read_bytes() == untouched

    unfuse("merge", "--db", "merged.db", "unfuse.db")
    unfuse("merge", "unfuse.db")
    for name in ("unfuse.db", "merged.db"):
        new = rows_of(unfuse.folder / name)
        new["repros"] = [row[:-3] for row in new["repros"]]
        assert new == old
        assert unfuse.json("list", "--db", name) == listed
    again = unfuse.json("reduce", "-", stdin=unfuse("export", "ac01").stdout)
    assert (again["finding"], again["id"]) == ("ac0177bbc80679e0", "891dcb01b6bbeea6")
