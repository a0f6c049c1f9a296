"""`fuzz --baseline`: finding what a patch changed, and reporting only what it broke."""

import ast
import sys

import pytest
from conftest import ROOT
from test_onnxruntime import TRANSPOSED
from test_xla import python_for
from unfuse_worker.pytorch import changes, coverage

sys.path.append(str(ROOT / "bench"))
import blind_search
import gate

OLD = """
LIMIT = 3
@register(aten.flip)
def rev(x, dims):
    "Reverses."
    if dims:
        x = x + 1
        x = x * 2
    return x
def short(x):
    return x < LIMIT
"""


@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        ("x + 1", "(x +  1)  # the same", []),
        ("Reverses.", "Flips.", []),
        ("x * 2", "x * 3", [8]),
        ("if dims:", "if not dims:", [6]),
        ("        x = x * 2\n", "", [7, 8]),
        ("        x = x * 2", "    x = x * 2", [8]),
    ],
)
def test_only_statements_count_as_changed(old, new, lines):
    changed = changes.changed_statements(ast.parse(OLD.replace(old, new)), ast.parse(OLD))
    assert [path[-1].lineno for path in changed] == lines


def test_a_line_is_reached_when_it_runs_and_a_constant_when_it_is_read(tmp_path):
    (old := tmp_path / "old.py").write_text(OLD)
    (new := tmp_path / "new.py").write_text(OLD.replace("x * 2", "x * 4").replace("= 3", "= 5"))
    change, reached = changes.Change(), []
    change.add_file(new, old, "_inductor/a.py")
    assert {"rev", "flip", "short"} <= change.names
    assert change.branches == {"_inductor/a.py:2", "_inductor/a.py:8"} < change.watched
    names = {coverage.HIT: reached.append, "register": lambda _: lambda f: f}
    exec("class aten: flip = 0", names)
    exec(change.code["_inductor/a.py"], names)
    assert names["rev"](1, ()) == 1 and set(reached) <= change.watched - change.branches
    assert (names["rev"](1, (0,)), "_inductor/a.py:8" in reached) == (8, True)
    assert names["short"](4) and "_inductor/a.py:2" in reached


def test_a_change_is_found_through_the_functions_that_call_it(tmp_path):
    source = OLD + "def lower(x):\n    return helper(x)\ndef helper(x):\n    return rev(x, [0])\n"
    (tmp_path / "torch").mkdir()
    (old := tmp_path / "old.py").write_text(source)
    (new := tmp_path / "torch" / "new.py").write_text(source.replace("x * 2", "x * 4"))
    change, names = changes.Change(), {"register": lambda _: lambda f: f}
    change.add_file(new, old, "_inductor/a.py")
    exec("class aten: flip = 0", names)
    exec(change.code["_inductor/a.py"], names)
    assert change.can_be_reached_by(names["lower"])
    assert not change.can_be_reached_by(names["short"])


def test_a_fault_that_the_baseline_has_too_is_not_reported(unfuse):
    command = ("fuzz", "--target=onnxruntime:cpu", "--from", unfuse.write("a.graph", TRANSPOSED))
    command += ("--cases=12", "--seed=1", "--fail-on-new")
    same = unfuse.json(*command, "--baseline", python_for("onnxruntime"))
    assert (same["new_findings"], same["old_cases"]) == (0, 1)
    assert unfuse.json(*command, status=1)["new_findings"] == 1


def test_a_baseline_must_be_an_interpreter_of_the_framework(unfuse):
    assert "needs a framework" in unfuse("fuzz", "--baseline", "python3", status=2).stderr
    done = unfuse("fuzz", "--target=onnxruntime", "--baseline", "/bin/false", status=2)
    assert "--baseline: " in done.stderr


@pytest.mark.long(seconds=120)
@pytest.mark.parametrize(("ops", "status"), [("leaky_r*,grad", 1), ("neg", 3)])
def test_a_patch_is_caught_or_reported_as_not_reached(unfuse, torch_python, ops, status):
    patched = gate.patched_python(torch_python, [gate.TUNING["slope"]], unfuse.folder)
    command = ("fuzz", "--target=torch:cpu", "--python", patched, "--baseline", torch_python)
    options = ("--ops", ops, "--dtypes=f32", "--no-corpus", "--cases=27000", "--seed=1")
    summary = unfuse.json(*command, *options, "--fail-on-new", status=status)
    assert len(summary["fired"]) == len(summary["new"]) == (status == 1)


@pytest.mark.long(seconds=120)
def test_a_patch_to_a_pass_is_caught_though_no_single_op_runs_it(unfuse, torch_python):
    patched = gate.patched_python(torch_python, [gate.TUNING["convert"]], unfuse.folder)
    command = ("fuzz", "--target=torch:cpu", "--python", patched, "--baseline", torch_python)
    options = ("--ops=to,neg", "--no-corpus", "--cases=60000", "--seed=1")
    summary = unfuse.json(*command, *options, "--jobs=1", "--fail-on-new", status=1)
    assert len(summary["fired"]) == 1


OVERFLOWING_GRADIENT = """unfuse 1
x = bf16[64] {-1}
g = bf16[64] {-1.695e38}
y = aten.softplus.default(x, -2.5) -> bf16[64]
dx = grad(y, x, g)
return dx
"""


@pytest.mark.long(seconds=60)
@pytest.mark.parametrize(("dtype", "size"), [("bf16", "e38"), ("f64", "e308")])
def test_a_patch_that_avoids_an_overflow_of_eagers_has_broken_nothing(
    unfuse, torch_python, dtype, size
):
    product = "out_grad * z / (z + 1.0)", "out_grad * (z / (z + 1.0))"
    change = ("_decomp/decompositions.py", "def softplus_backward(", *product)
    patched = gate.patched_python(torch_python, [change], unfuse.folder)
    command = ("fuzz", "--target=torch:cpu", "--python", patched, "--baseline", torch_python)
    start = unfuse.write(
        "a.graph", OVERFLOWING_GRADIENT.replace("bf16", dtype).replace("e38", size)
    )
    summary = unfuse.json(*command, "--from", start, "--cases=384", "--seed=1", "--fail-on-new")
    assert summary["old_cases"] > 0 and summary["new_findings"] == 0


@pytest.mark.long(seconds=60)
def test_a_case_is_put_down_to_the_planted_fault_that_it_shows(tmp_path, torch_python, monkeypatch):
    monkeypatch.setenv("UNFUSE_PYTHON", str(torch_python))
    monkeypatch.setattr(blind_search, "FAULTS", gate.TUNING)
    calls = {"repeat": "repeat(x, [3])", "nan_to_num": "nan_to_num(x, posinf=1.0)"}
    for name, call in calls.items():
        (tmp_path / name).write_text(f"unfuse 1\nx = f32[2] {{1, -inf}}\ny = {call}\nreturn y\n")
    cases = [tmp_path / name for name in calls]
    assert not blind_search.failing(cases, [], tmp_path)
    found = blind_search.attribute(cases, ["nan_to_num", "pad", "repeat"], tmp_path)
    assert found == {"nan_to_num": cases[1:], "pad": [], "repeat": cases[:1]}


def test_a_missed_fault_counts_with_the_whole_time_of_its_run(tmp_path):
    runs = [blind_search.Run("blind", tmp_path / name, 100, 1) for name in "ab"]
    cases = {"twice": [tmp_path / "a" / "30-0.graph", tmp_path / "a" / "20-1.graph"], "never": []}
    assert blind_search.seconds_for_a_find(runs, cases) == (1, 320)
