"""Replaying stored findings, and what that does to their status."""

import subprocess

import pytest
from stored import GRAPH, hex_id, make_repro

# GRAPH is harmless on the built-in compiler, unless its algebra pass is on.
FAULTY = GRAPH.replace("unfuse 1\n", "unfuse 1\nset native.algebra = on\n")


def native(name, **fields):
    return make_repro(name, **{"target": "native:cpu", "versions": "unfuse 0.0.1"} | fields)


def outcomes(unfuse, *args):
    return {f["title"]: (f["outcome"], f["status"]) for f in unfuse.json("recheck", *args)}


def test_what_is_gone_is_fixed_and_what_is_back_is_reopened(unfuse, store):
    store(
        native("still there", graph=FAULTY),
        native("back", graph=FAULTY),
        native("other verdict", graph=FAULTY, verdict="crash"),
        native("gone"),
        native("flaky", failures=1),
        native("from a newer release", versions="unfuse 99.0"),
        native("partly gone"),
        native("its variant", finding=hex_id("partly gone"), graph=FAULTY, elements=99),
        native("unreadable", graph="unfuse 1\ny = future_op()\n"),
    )
    unfuse("triage", hex_id("back"), "--status", "fixed")
    expected = {
        "still there": ("shows", "new"),
        "back": ("shows", "new"),
        "other verdict": ("changed", "new"),
        "gone": ("gone", "fixed"),
        "flaky": ("gone", "new"),
        "from a newer release": ("gone", "new"),
        "partly gone": ("shows", "new"),
        "unreadable": ("skipped", "new"),
    }
    assert outcomes(unfuse) == expected
    assert outcomes(unfuse) == expected
    history = unfuse.json("show", hex_id("gone"))["history"]
    assert [(entry["command"], entry["status"]) for entry in history] == [("recheck", "fixed")]


def test_other_settings_and_targets_are_recorded_but_change_no_status(unfuse, store):
    store(native("native", graph=FAULTY), make_repro("torch"))
    assert outcomes(unfuse, "--target", "native:cpu")["torch"] == ("gone", "new")
    changed = outcomes(unfuse, "--found-on", "native", "--passes", "-algebra")
    assert changed == {"native": ("gone", "new")}
    table = unfuse("recheck", "--table").stdout
    assert "native.algebra=off" in table
    row = next(line for line in table.splitlines() if line.startswith(hex_id("native")[:8]))
    assert row.split()[3:5] == ["shows", "gone"]


def test_a_target_that_cannot_start_records_nothing(unfuse, store):
    store(make_repro("a"))
    assert "torch:cpu" in unfuse("recheck", "--python", "/no/python", status=2).stderr
    assert unfuse.json("show", hex_id("a"))["rechecks"] == []


@pytest.mark.long
def test_on_torch_and_through_the_exported_tests(unfuse, store, torch_python):
    harmless = GRAPH.replace("nan, 1, inf", "1, 1, 1")
    store(make_repro("real"), make_repro("gone", graph=harmless), native("native", graph=FAULTY))
    assert outcomes(unfuse, "--target", "torch:cpu", "--python", torch_python) == {
        "real": ("shows", "new"),
        "gone": ("gone", "fixed"),
        "native": ("shows", "new"),
    }
    unfuse("export", "--target", "torch", "--format", "pytest", "-o", "test_found.py")
    # That interpreter need not have pytest, and these tests use nothing of it but tmp_path.
    runner = "import pathlib, sys, test_found; getattr(test_found, sys.argv[1])(pathlib.Path())"
    for name, status in (("real", 1), ("gone", 0)):
        test = f"test_{hex_id(name)[:8]}_{hex_id(f'repro {name}')[:8]}"
        command = [torch_python, "-c", runner, test]
        result = subprocess.run(command, cwd=unfuse.folder, capture_output=True, text=True)
        assert result.returncode == status, result.stderr
        assert ("AssertionError: eager" in result.stderr) == bool(status)
