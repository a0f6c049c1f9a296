"""scripts/campaign.sbatch: run directly with Slurm's variables set, and under a real Slurm."""

import os
import re
import shutil
import signal
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest
from private_slurm import PrivateSlurm
from processes import children_of, read_until, wait_until

FUZZ = ("--target", "native:cpu", "--ops", "addmm, add", "--dtypes", "f32", "--passes", "+algebra")
RESULTS = "the user's $results"
SCRATCH = "local disk"


def rows(path, sql):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(sql).fetchall()


def campaigns(path):
    """The seed and jobs of each, and whether it ended in order."""
    sql = "SELECT seed, json_extract(options, '$.jobs'), ended NOT NULL FROM campaigns"
    return sorted((int(seed), jobs, bool(ended)) for seed, jobs, ended in rows(path, sql))


def contents(path):
    """Every row, but for `campaigns.number`, which each file counts for itself."""
    tables = [name for [name] in rows(path, "SELECT name FROM sqlite_master WHERE type = 'table'")]
    return {
        table: {row[table == "campaigns" :] for row in rows(path, f"SELECT * FROM {table}")}
        for table in tables
    }


def announced(log):
    return set(re.findall(r"^new (\w+) ", log, re.MULTILINE))


def stored(unfuse, path):
    return {finding["id"][:8] for finding in unfuse.json("list", "--db", path)}


def saved(unfuse):
    return sorted((unfuse.folder / RESULTS).iterdir())


@pytest.fixture
def environment(unfuse):
    (unfuse.folder / SCRATCH).mkdir()
    return {"UNFUSE": str(unfuse.binary), "TMPDIR": str(unfuse.folder / SCRATCH)}


@pytest.fixture
def task(unfuse, repo, environment):
    """`with task(*arguments, **variables) as process` runs the script as task 3 of job 12."""

    @contextmanager
    def start(*arguments, **variables):
        slurm = {"SLURM_ARRAY_JOB_ID": "12", "SLURM_ARRAY_TASK_ID": "3", "SLURM_CPUS_PER_TASK": "1"}
        with subprocess.Popen(
            [repo / "scripts" / "campaign.sbatch", *arguments],
            cwd=unfuse.folder,
            env=os.environ | slurm | environment | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                yield process
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    return start


def finish(process, status=0):
    log = process.communicate(timeout=120)[0]
    assert process.returncode == status, log
    return log


def test_each_task_has_its_own_seed_and_file(unfuse, task):
    for options, variables in [
        ([], {"SLURM_CPUS_PER_TASK": "2"}),
        (["--seed=100", "--jobs", "1"], {"SLURM_CPUS_PER_TASK": "2"}),
        (["--seed", "100"], {"SLURM_RESTART_COUNT": "1"}),
    ]:
        with task(RESULTS, *FUZZ, "--cases", "10", *options, **variables) as process:
            finish(process)
    unfuse("merge", *saved(unfuse))
    expected = [(103, 1, True), (120_000_003, 2, True), (10**15 + 103, 1, True)]
    assert campaigns(unfuse.folder / "unfuse.db") == expected
    assert not list((unfuse.folder / SCRATCH).iterdir())


def test_known_findings_stay_known(unfuse, task):
    options = (*FUZZ, "--cases", "3000", "--seed", "1", "--fail-on-new")
    with task(RESULTS, *options) as process:
        known = announced(finish(process, status=1))
    unfuse("merge", "--db", "so far.db", *saved(unfuse))
    before = (unfuse.folder / "so far.db").read_bytes()
    with task(RESULTS, "--start-db", "so far.db", *options[:-1]) as process:
        assert not known & announced(finish(process))
    assert sorted(len(campaigns(path)) for path in saved(unfuse)) == [1, 2]
    assert all(known <= stored(unfuse, path) for path in saved(unfuse))
    assert (unfuse.folder / "so far.db").read_bytes() == before


def kill_campaign(pid, number):
    for child in children_of(pid):
        with suppress(OSError):
            if b"\0fuzz\0" in Path(f"/proc/{child}/cmdline").read_bytes():
                os.kill(child, number)


@pytest.mark.parametrize(
    ("send", "number", "status"),
    [
        pytest.param(os.kill, signal.SIGUSR1, 0, id="warned"),
        pytest.param(os.killpg, signal.SIGTERM, 0, id="cancelled"),
        pytest.param(kill_campaign, signal.SIGKILL, 137, id="out of memory"),
    ],
)
def test_the_database_is_saved_however_the_campaign_ends(unfuse, task, send, number, status):
    with task(RESULTS, *FUZZ) as process:
        found = announced(read_until(process.stdout, "\nnew "))
        send(process.pid, number)
        finish(process, status)
    [path] = saved(unfuse)
    assert found <= stored(unfuse, path)
    assert campaigns(path) == [(120_000_003, 1, status == 0)]


def test_a_lost_node_leaves_its_last_snapshot(unfuse, task):
    def has_snapshot():
        return any(found <= stored(unfuse, path) for path in unfuse.folder.glob(f"{RESULTS}/*.db"))

    with task(RESULTS, *FUZZ, UNFUSE_SAVE_SECONDS="1") as process:
        found = announced(read_until(process.stdout, "\nnew "))
        wait_until(has_snapshot)
    assert has_snapshot()


def test_a_database_that_cannot_be_saved_is_kept(unfuse, task):
    with task(RESULTS, *FUZZ) as process:
        read_until(process.stdout, "fuzzing")
        (unfuse.folder / RESULTS).rmdir()
        process.send_signal(signal.SIGUSR1)
        log = finish(process, status=2)
    [path] = unfuse.folder.glob(f"{SCRATCH}/*/unfuse.db")
    assert f":{path}\n" in log
    assert campaigns(path) == [(120_000_003, 1, True)]


@pytest.mark.parametrize(
    ("arguments", "variables", "message"),
    [
        (["--time", "1m"], {}, "usage"),
        ([RESULTS, "--db", "x.db"], {}, "--start-db"),
        ([RESULTS, "--seed", "1+1"], {}, "--seed takes"),
        ([RESULTS, "--start-db", "missing.db"], {}, "missing.db does not exist"),
        ([RESULTS, "--ops", "sofmax"], {}, "did you mean"),
        (["/dev/null/results"], {}, "cannot write to"),
        ([RESULTS], {"UNFUSE": "missing"}, "set UNFUSE"),
        ([RESULTS], {"SLURM_ARRAY_JOB_ID": "", "SLURM_JOB_ID": ""}, "submit it with sbatch"),
    ],
)
def test_mistakes_are_named_and_leave_nothing(unfuse, task, arguments, variables, message):
    with task(*arguments, **variables) as process:
        assert message in finish(process, status=2)
    assert not list(unfuse.folder.glob("*/*"))


@pytest.fixture(scope="module")
def slurm():
    # Not under tmp_path: munged wants a socket that all may reach, and a socket's path is short.
    folder = Path(tempfile.mkdtemp(prefix="slurm-", dir="/tmp"))
    folder.chmod(0o711)
    cluster = PrivateSlurm(folder)
    try:
        cluster.start()
        yield cluster
        cluster.cancel_all()
    finally:
        cluster.stop()
        shutil.rmtree(folder)


@pytest.fixture
def submit(slurm, unfuse, repo, environment):
    def run(slurm_options, *arguments):
        script = repo / "scripts" / "campaign.sbatch"
        command = ("--parsable", *slurm_options.split(), script, RESULTS, *FUZZ, *arguments)
        return int(slurm("sbatch", *command, env=environment, cwd=unfuse.folder))

    return run


def final_states(slurm, job):
    slurm.wait_until(lambda: not slurm("squeue", "--noheader"))
    return re.findall(r"JobState=(\w+)", slurm("scontrol", "show", "job", job))


def log_of(unfuse, job):
    return "".join(path.read_text() for path in unfuse.folder.glob(f"unfuse-{job}-*.log"))


@pytest.mark.long
def test_an_array_is_merged_in_any_order_and_keeps_notes(unfuse, slurm, submit):
    job = submit("--array=0-2 --cpus-per-task=2", "--cases", 3000)
    assert final_states(slurm, job) == ["COMPLETED"] * 3
    first = saved(unfuse)
    unfuse("merge", "--db", "all.db", *first)
    merged = unfuse.folder / "all.db"
    assert campaigns(merged) == [(job * 10**7 + task, 2, True) for task in range(3)]
    known = announced(log_of(unfuse, job))
    assert known
    assert known <= stored(unfuse, merged)

    noted = min(known)
    unfuse("triage", "--db", merged, noted, "--note", "before the second night")
    job = submit("--array=0-1 --cpus-per-task=1", "--start-db", merged, "--cases", 3000)
    assert final_states(slurm, job) == ["COMPLETED"] * 2
    assert not known & announced(log_of(unfuse, job))
    unfuse("triage", "--db", merged, noted, "--note", "meanwhile")

    sources = [shutil.copy(merged, unfuse.folder / "before.db"), *saved(unfuse)]
    unfuse("merge", "--db", merged, *saved(unfuse))
    expected = contents(merged)
    assert len(expected["campaigns"]) == 5
    unfuse("merge", "--db", merged, *sources)
    assert contents(merged) == expected
    unfuse("merge", "--db", "backwards.db", *reversed(sources))
    assert contents(unfuse.folder / "backwards.db") == expected
    history = unfuse.json("show", "--db", merged, noted)["history"]
    assert {entry["note"] for entry in history} == {"before the second night", "meanwhile"}


@pytest.mark.long
@pytest.mark.parametrize("state", ["COMPLETED", "CANCELLED"], ids=["warned", "cancelled"])
def test_slurm_stops_an_endless_campaign_in_order(unfuse, slurm, submit, state):
    # Without the script's warning, two minutes before the limit, the state would be TIMEOUT.
    job = submit("--array=5 --cpus-per-task=1 --time=3")
    if state == "CANCELLED":
        slurm.wait_until(lambda: announced(log_of(unfuse, job)))
        slurm("scancel", job)
    assert final_states(slurm, job) == [state]
    [path] = saved(unfuse)
    assert campaigns(path) == [(job * 10**7 + 5, 1, True)]
    assert announced(log_of(unfuse, job)) <= stored(unfuse, path)
    assert not list(unfuse.folder.glob(f"{SCRATCH}/unfuse-{job}-*"))
