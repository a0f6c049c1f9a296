"""Replaying stored findings, and what that does to their status."""

import sqlite3
import subprocess
from contextlib import closing
from types import SimpleNamespace

import pytest
from stored import GRAPH, hex_id, make_repro
from test_onnxruntime import TRANSPOSED
from test_xla import python_for
from unfuse_worker import builds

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
        native("other instruction set", versions="unfuse 0.0.1, RVV"),
        native("other environment", versions="unfuse 0.0.1, SOME_FLAG=1"),
        native("partly unchecked"),
        native("not run", finding=hex_id("partly unchecked"), graph="unfuse 9\n", elements=99),
        native("partly elsewhere"),
        native("wide", finding=hex_id("partly elsewhere"), versions="unfuse 0, RVV", elements=99),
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
        "other instruction set": ("gone", "new"),
        "other environment": ("gone", "new"),
        "partly unchecked": ("skipped", "new"),
        "partly elsewhere": ("gone", "new"),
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
    gone = make_repro("gone", graph=harmless, versions="torch 2.5.0")
    store(make_repro("real"), gone, native("native", graph=FAULTY))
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


def test_a_regression_has_its_first_bad_and_last_good_release(unfuse, store):
    store(make_repro("a", versions="torch 2.14.1, AVX2"))
    assert "first_bad" not in unfuse.json("show", hex_id("a"))
    rechecks = {"2.6.0": "gone", "2.9.1": "gone", "2.10.0": "shows", "2.12.0": "gone"}
    with closing(sqlite3.connect(unfuse.folder / "unfuse.db")) as db, db:
        db.executemany(
            "INSERT INTO rechecks VALUES (?, 'torch:cpu', ?, 1, ?, '', '', '')",
            [(hex_id("a"), f"torch {name}, AVX2", outcome) for name, outcome in rechecks.items()],
        )
    shown = unfuse.json("show", hex_id("a"))
    assert (shown["first_bad"], shown["last_good"]) == ("torch 2.10.0", "torch 2.9.1")
    assert "A regression: torch 2.10.0" in unfuse("export", hex_id("a"), "--format=md").stdout


def test_each_interpreter_gets_its_turn(unfuse, store):
    store(make_repro("a", target="onnxruntime:cpu", graph=TRANSPOSED))
    python = ("--python", python_for("onnxruntime"))
    assert unfuse("recheck", *python, *python).stderr.count("replayed 1 of 1") == 2


def harmless(name, versions, **fields):
    graph = "unfuse 1\nx = f32[64] {1}\ny = neg(x)\nreturn y\n"
    return make_repro(name, graph=graph, versions=versions, **fields)


@pytest.mark.long
def test_another_instruction_set_or_a_patched_build_fixes_nothing(unfuse, store, torch_python):
    store(harmless("stock", "torch 2.5.0"))
    unfuse("recheck", "--python", torch_python)
    (stock,) = unfuse.json("show", hex_id("stock"))["rechecks"]
    assert ", build " in stock["versions"]

    store(harmless("vector", "torch 2.5.0," + stock["versions"].partition(",")[2]))
    recheck = ("recheck", hex_id("vector"), "--python", torch_python)
    (scalar,) = unfuse.json(*recheck, env={"ATEN_CPU_CAPABILITY": "default"})
    assert (scalar["outcome"], scalar["status"]) == ("gone", "new")
    assert "instruction set" in scalar["reason"]
    unfuse.write("sitecustomize.py", "")
    (patched,) = unfuse.json(*recheck, "--label", "mine", env={"PYTHONPATH": str(unfuse.folder)})
    assert (patched["outcome"], patched["status"]) == ("gone", "new")
    (fixed,) = unfuse.json(*recheck)
    assert fixed["status"] == "fixed" and len(fixed["rechecks"]) == 3
    assert ", label mine" in unfuse("recheck", "--table").stdout


def test_a_changed_file_makes_another_build(tmp_path):
    code, record = tmp_path / "frame/__init__.py", tmp_path / "frame_cpu-1.dist-info/RECORD"
    # The hash is that of the empty file.
    listed = "frame/__init__.py,sha256=47DEQpj8HBSa-_TImW-5JCeuQeRkm5NMpJWZG3hSuFU,0\n"
    for path, text in ((code, ""), (record, listed)):
        path.parent.mkdir()
        path.write_text(text)
    package = SimpleNamespace(__file__=code)
    names = []
    for text in ("", "x = 1", "x = 2"):
        code.write_text(text)
        names.append(builds.describe(package))
    assert [name.rpartition(" ")[0] for name in names] == ["build", "local build", "local build"]
    assert len({name.split()[-1] for name in names}) == 3


@pytest.mark.long
def test_what_is_incomplete_is_not_gone(unfuse, store, torch_python):
    graph = "unfuse 1\nset torch.mode = max-autotune\nx = f16[64, 256] {1}\nw = f16[256, 64] {1}\n"
    graph += "y = mm(x, w)\nreturn y\n"
    store(make_repro("a", target="torch:ptx", graph=graph, versions="torch 2.5.0"))
    (finding,) = unfuse.json("recheck", "--python", torch_python, status=3)
    assert (finding["outcome"], finding["status"]) == ("skipped", "new")
    assert "autotuning" in finding["reason"]


@pytest.mark.long
def test_only_the_same_model_of_gpu_fixes(unfuse, store, repo, torch_python):
    worker = (repo / "examples" / "torchscript_worker.py").read_text()
    worker = worker.replace('"name": "torchscript"', '"name": "torch", "device_name": "GPU 1"')
    unfuse.write("gpu.py", worker.replace('"device": "cpu"', '"device": "cuda"'))
    store(
        harmless("same", "torch 2.5.0", target="torch:cuda", device="GPU 1"),
        harmless("other", "torch 2.5.0", target="torch:cuda", device="GPU 2"),
        harmless("emulated", "torch 2.5.0", target="torch:ptx"),
    )
    assert outcomes(unfuse, "--target", "torch:cuda", "--worker", f"{torch_python} gpu.py") == {
        "same": ("gone", "fixed"),
        "other": ("gone", "new"),
        "emulated": ("gone", "new"),
    }
    assert "a GPU did not show it" in unfuse.json("show", hex_id("emulated"))["advice"]
