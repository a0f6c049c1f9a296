"""`fuzz`, `check` and `reduce` on the built-in compiler, as a user runs them."""

import os
import pty
import re
import select
import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest
from processes import children_of, descendants_of, is_alive, read_until, wait_until

HOST = ("--target", "native:cpu")
SMALL = (*HOST, "--ops", "add,mul,div,sum,addmm,log", "--no-corpus")


def query(unfuse, sql):
    with closing(sqlite3.connect(unfuse.folder / "unfuse.db")) as db:
        return db.execute(sql).fetchall()


def test_findings_are_small_explained_and_reproduce(unfuse):
    result = unfuse("fuzz", *HOST, "--cases", 36_000, "--seed", 1)
    assert re.search(r"Ran \d+ graphs and 36000 cases", result.stdout)
    assert "native:cpu" in result.stdout
    findings = unfuse.json("list")
    assert findings
    assert re.search(r"unfuse show ([0-9a-f]+)", result.stdout)[1] in {
        f["id"][:8] for f in findings
    }
    for finding in findings:
        assert finding["verdict"] == "unstable"
        assert len(finding["ops"]) <= 5
        name = finding["id"] + ".graph"
        unfuse("export", finding["id"], "--format", "graph", "-o", name)
        [checked] = unfuse.json("check", *HOST, name, status=1)
        for field in ("verdict", "symptom", "cause", "ops", "elements"):
            assert checked[field] == finding[field]
        assert checked["summary"]


def test_a_seed_and_a_number_of_cases_decide_the_findings(unfuse):
    def run(db, seed):
        options = ("--passes", "+algebra", "--cases", 12_000, "--seed", seed, "--db", db)
        summary = unfuse.json("fuzz", *SMALL, *options)
        findings = [(f["id"], f["title"], f["hits"]) for f in unfuse.json("list", "--db", db)]
        return summary["cases_by_verdict"], sorted(findings)

    first = run("a.db", 7)
    assert first[1]
    assert first == run("b.db", 7)
    assert first != run("c.db", 8)


def test_a_second_campaign_goes_on_from_the_first(unfuse):
    options = (*HOST, "--ops", "addmm", "--dtypes", "f32", "--passes", "+algebra")
    first = unfuse.json("fuzz", *options, "--cases", 33_000, "--seed", 1, "--fail-on-new", status=1)
    [fault] = unfuse.json("list", "--verdict", "miscompile", "--op", "addmm")[:1]
    assert fault["cause"] == "algebra"
    assert query(unfuse, "SELECT count(*) FROM graphs")[0][0] > 0
    second = unfuse.json("fuzz", *options, "--cases", 10_000, "--seed", 2)
    assert not {f["id"] for f in first["new"]} & {f["id"] for f in second["new"]}
    assert unfuse.json("list", fault["id"])[0]["hits"] > fault["hits"]
    assert list(second["reached"]) == ["addmm"]


def test_a_damaged_corpus_entry_is_named_and_skipped(unfuse):
    unfuse("fuzz", *HOST, "--ops", "neg", "--cases", 33_000, "--seed", 1)
    with closing(sqlite3.connect(unfuse.folder / "unfuse.db")) as db, db:
        db.execute("UPDATE graphs SET text = 'unfuse 1\nx = f3' WHERE rowid = 1")
    result = unfuse("fuzz", *HOST, "--ops", "neg", "--cases", 100)
    assert "damaged corpus entry" in result.stderr


def test_from_searches_around_a_graph(unfuse, repo):
    graph = repo / "corpus" / "beta_zero.graph"
    unfuse("fuzz", *HOST, "--from", graph, "--passes", "+algebra", "--cases", 5000, "--seed", 1)
    assert "beta=0" in unfuse("list", "--verdict", "miscompile").stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGKILL])
def test_a_signal_ends_the_campaign_and_all_it_started(unfuse, number):
    with unfuse.start("fuzz", *SMALL, "--jobs", 2) as process:
        wait_until(lambda: len(children_of(process.pid)) == 2)
        started = descendants_of(process.pid)
        process.send_signal(number)
        stdout, _ = process.communicate(timeout=120)
    wait_until(lambda: not any(map(is_alive, started)))
    if number != signal.SIGKILL:
        assert process.returncode == 0
        assert "Ran " in stdout


def test_a_killed_job_is_started_again(unfuse):
    with unfuse.start("fuzz", *SMALL, "--seed", 1) as process:
        try:
            read_until(process.stderr, "fuzzing")
            os.kill(children_of(process.pid)[0], signal.SIGKILL)
            read_until(process.stderr, "started again")
            read_until(process.stderr, "unstable: ")
            assert unfuse.json("list")
        finally:
            process.kill()


def test_a_terminal_gets_a_live_status(unfuse):
    ours, theirs = pty.openpty()
    options = {"stderr": theirs, "env": os.environ | {"TERM": "xterm"}}
    with unfuse.start("fuzz", *SMALL, "--time", "1h", **options) as process:
        screen = b""
        try:
            while screen.count(b"left") < 2:
                assert select.select([ours], [], [], 120)[0]
                screen += os.read(ours, 4096)
        finally:
            process.kill()
    os.close(ours)
    os.close(theirs)
    assert b"cases" in screen
    assert b"\x1b[J" in screen


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--time", "10"], "with its unit"),
        (["--jobs", "0"], "--jobs takes"),
        (["--seed", "-1"], "--seed takes"),
        (["--ops", "sofmax"], "did you mean 'softmax'"),
        (["--dtypes", "f8"], "none of"),
        (["--ops", "conv2d", "--dtypes", "bool", "--db", "other.db"], "no graph can be made"),
        (["--passes", "+nothing"], "algebra"),
        (["--from", "missing.graph"], "missing.graph"),
        (["--db", "no/such/folder.db"], "no/such/folder.db"),
    ],
)
def test_bad_options_name_the_cause(unfuse, options, message):
    assert message in unfuse("fuzz", *HOST, *options, status=2).stderr
    assert not (unfuse.folder / "unfuse.db").exists()


def test_a_foreign_file_is_not_taken_for_a_database(unfuse):
    path = unfuse.write("unfuse.db", "shopping list\n" * 100)
    unfuse("fuzz", *SMALL, "--cases", 10, status=2)
    assert path.read_text() == "shopping list\n" * 100


def test_a_full_disk_ends_the_campaign_and_keeps_what_was_stored(unfuse):
    unfuse("fuzz", *SMALL, "--passes", "+algebra", "--cases", 20_000, "--seed", 1)
    before = {finding["id"] for finding in unfuse.json("list")}
    with closing(sqlite3.connect(unfuse.folder / "unfuse.db")) as db, db:
        db.execute("CREATE TABLE ballast AS SELECT zeroblob(8000000)")
    blocks = (unfuse.folder / "unfuse.db").stat().st_size // 512
    script = f'trap "" XFSZ; ulimit -f {blocks}; exec "$@"'
    command = ["sh", "-c", script, "sh", unfuse.binary, "fuzz", *HOST, "--time", "5m"]
    result = subprocess.run(command, cwd=unfuse.folder, capture_output=True, text=True, check=False)
    assert result.returncode == 2
    assert "unfuse.db" in result.stderr
    assert before
    assert before <= {finding["id"] for finding in unfuse.json("list")}
