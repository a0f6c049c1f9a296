"""The export command: its forms, files and folders."""

import ast
import re
import resource
import signal
import subprocess
import sys

import pytest
from stored import GRAPH, HOSTILE, hex_id, hostile_repro, make_repro

A = hex_id("a")


def test_a_graph_says_how_to_check_it(unfuse, store):
    store(make_repro("a"))
    text = unfuse("export", A[:5]).stdout
    assert text.startswith("# a\n") and "unfuse check FILE" in text
    assert text.endswith(GRAPH.replace("unfuse 1\n", 'unfuse 1\ntarget "torch:cpu"\n'))
    assert "relu" in unfuse("export", A, "--original").stdout


def test_a_graph_runs_on_the_target_that_found_it(unfuse, store):
    faulty = GRAPH.replace("unfuse 1\n", "unfuse 1\nset native.algebra = on\n")
    store(make_repro("a", target="native:cpu", graph=faulty), make_repro("b"))
    text, of_torch = (unfuse("export", hex_id(name)).stdout for name in "ab")
    (result,) = unfuse.json("check", "-", stdin=text, status=1)
    assert (result["target"], result["verdict"]) == ("native:cpu", "miscompile")

    unfuse.write("a.graph", text)
    unfuse.write("b.graph", of_torch)
    broken = {"UNFUSE_PYTHON": "/no/python"}
    both = unfuse("check", "b.graph", "a.graph", env=broken, status=2)
    assert "b.graph is for torch:cpu" in both.stderr and "on native:cpu" in both.stdout
    for command in (["reduce"], ["fuzz", "--cases", 1, "--from"]):
        assert "/no/python" in unfuse(*command, "b.graph", env=broken, status=2).stderr
    assert unfuse.json("check", "--target", "native:cpu", "b.graph")[0]["verdict"] == "agree"


def test_a_script_stops_before_a_setting_that_may_start_a_program(unfuse, store):
    line = "set inductor.cpp.cxx = some-program\n"
    store(make_repro("a", graph=GRAPH.replace("unfuse 1\n", f"unfuse 1\n{line}")), make_repro("b"))
    script = unfuse.write("a.py", unfuse("export", A, "--format", "py").stdout)
    result = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert result.stderr.startswith("inductor.cpp.cxx=some-program may start a program")
    assert "may start a program" not in unfuse("export", hex_id("b"), "--format", "py").stdout


def test_the_target_line_is_kept_by_reduce_and_changes_no_id(unfuse):
    body = "set native.algebra = on\nx = f32[] {nan}\ny = mul(x, 0)\nreturn y\n"
    named = unfuse.json(
        "reduce", "-", "-o", "r.graph", stdin=f'unfuse 1\ntarget "native:cpu"\n{body}'
    )
    plain = unfuse.json("reduce", "-", "--target", "native:cpu", stdin=f"unfuse 1\n{body}")
    assert all(named[key] == plain[key] for key in ("id", "finding", "graph", "original"))
    assert 'target "native:cpu"' in (unfuse.folder / "r.graph").read_text()


@pytest.mark.parametrize("name", ["mine:cpu", "worker", "touch ran", "torch,jax"])
def test_a_graph_cannot_name_a_command(unfuse, name):
    graph = GRAPH.replace("unfuse 1\n", f'unfuse 1\ntarget "{name}"\n')
    assert "target" in unfuse("check", "-", stdin=graph, status=2).stderr
    assert list(unfuse.folder.iterdir()) == []


def test_a_script_tolerates_less_than_the_difference_that_was_seen(unfuse, store):
    graph = "unfuse 1\nx = f32[1] {1}\ny = erf(x)\nreturn y\n"
    repro = make_repro("a", symptom="value", graph=graph)
    repro["worst"][0] |= {"eager": "0.8427008", "fused": "0.84270084"}
    store(repro)
    limit = re.search(r"limit = (\S+) ", unfuse("export", A, "--format", "py").stdout)[1]
    assert 0 < float(limit) < 2**-24


def test_an_existing_file_is_kept(unfuse, store):
    store(make_repro("a"))
    path = unfuse.write("repro.py", "mine")
    assert "already exists" in unfuse("export", A, "-o", path, status=2).stderr
    assert path.read_text() == "mine"
    unfuse("export", A, "-o", path, "--force")
    assert "torch.compile" in path.read_text()
    assert "database" in unfuse("export", A, "-o", "unfuse.db", "--force", status=2).stderr
    assert "No space" in unfuse("export", A, "-o", "/dev/full", status=2).stderr


@pytest.mark.parametrize("name", ["real", "links/far"])
@pytest.mark.parametrize("command", [["report"], ["export", A, "--format", "md"]])
def test_a_file_is_replaced_whole_or_not_at_all(unfuse, store, command, name):
    def leave_no_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    store(make_repro("a"))
    real = unfuse.write("real", "old")
    real.chmod(0o600)
    (unfuse.folder / "near").symlink_to("real")
    (unfuse.folder / "links").mkdir()
    (unfuse.folder / "links/far").symlink_to("../near")
    before = set(unfuse.folder.rglob("*"))
    with unfuse.start(*command, "--force", "-o", name, preexec_fn=leave_no_room) as process:
        assert "cannot write" in process.communicate()[1]
    assert real.read_text() == "old"
    unfuse(*command, "--force", "-o", name)
    assert "addmm" in real.read_text() and real.stat().st_mode & 0o777 == 0o600
    assert set(unfuse.folder.rglob("*")) == before and (unfuse.folder / "near").is_symlink()


def test_a_filtered_set_goes_into_a_folder(unfuse, store):
    store(make_repro("a"), make_repro("b"), make_repro("c", verdict="crash"))
    unfuse("export", "--verdict", "miscompile", "--format", "md", "-o", "out")
    folder = unfuse.folder / "out"
    assert {path.name for path in folder.iterdir()} == {f"{A}.md", f"{hex_id('b')}.md"}
    assert "already exists" in unfuse("export", "--format", "md", "-o", "out", status=2).stderr
    assert len(list(folder.iterdir())) == 2
    assert "no finding" in unfuse("export", "--status", "fixed", "-o", "none", status=2).stderr


def test_one_finding_without_the_form_does_not_cost_the_rest(unfuse, store):
    store(make_repro("a", target="native:cpu"), make_repro("b"))
    result = unfuse("export", "--format", "cu", "-o", "out", status=2)
    assert hex_id("b") in result.stderr and "1 of 2" in result.stderr
    assert (unfuse.folder / "out" / f"{A}.cu").exists()


def test_the_draft_has_what_pytorch_asks_for(unfuse, store):
    store(make_repro("a"))
    draft = unfuse("export", A, "--format", "md").stdout
    assert unfuse("export", A, "--format", "py").stdout in draft
    assert "exceeds the default tolerances" in draft
    assert "| `aot_eager` | no |\n| `aot_eager_decomp_partition` | yes |" in draft
    for needed in ("fuzzer", "float64", "tied indices", "torch 2.14.1", "collect_env"):
        assert needed in draft


def test_the_draft_has_the_environment_and_the_setting_that_removes_the_fault(unfuse, store):
    store(make_repro("a", cause="pattern_matcher", environment="PyTorch in /home/ann/venv"))
    draft = unfuse("export", A, "--format", "md").stdout
    assert "`torch._inductor.config.pattern_matcher = False`" in draft
    assert "PyTorch in ~/venv" in draft and "Paste the output" not in draft


@pytest.mark.parametrize("symptom", ["nan", "exception", "signal"])
def test_a_script_has_git_bisect_skip_a_build_that_does_not_import(unfuse, store, symptom):
    store(make_repro("a", symptom=symptom))
    unfuse.write("torch.py", "raise ImportError('half built')")
    script = unfuse.write("a.py", unfuse("export", A, "--format", "py").stdout)
    result = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert result.returncode == 125 and "half built" in result.stderr


def test_the_pytest_file_holds_each_script_exactly(unfuse, store):
    store(make_repro("a"), hostile_repro(verdict="unstable"))
    unfuse("export", "--format", "pytest", "-o", "test_found.py")
    module = ast.parse((unfuse.folder / "test_found.py").read_text())
    scripts = [
        test.body[0].value.value
        for test in module.body
        if getattr(test, "name", "").startswith("test_")
    ]
    assert scripts == [
        unfuse("export", hex_id(name), "--format", "py").stdout for name in ("a", "hostile")
    ]
    assert not any(isinstance(node, ast.Raise) for node in module.body)


def test_hostile_text_stays_out_of_exported_code(unfuse, store):
    store(make_repro("a", target="native:cpu"), hostile_repro(target="native:cpu"))

    def both(form):
        return [
            unfuse("export", hex_id(name), "--format", form).stdout for name in ("a", "hostile")
        ]

    def without_c_comments(text):
        command = ["cpp", "-fpreprocessed", "-dD", "-P", "-w"]
        return subprocess.run(
            command, input=text, capture_output=True, text=True, check=True
        ).stdout

    plain, hostile = both("py")
    assert ast.dump(ast.parse(plain)) == ast.dump(ast.parse(hostile))
    plain, hostile = both("cu")
    assert without_c_comments(plain) == without_c_comments(hostile)
    plain, hostile = both("graph")
    assert plain.splitlines()[2:] == hostile.splitlines()[2:]


def test_hostile_text_stays_text_in_markdown(unfuse, store):
    store(hostile_repro())
    draft = unfuse("export", hex_id("hostile"), "--format", "md").stdout
    assert HOSTILE[:20] in draft and "\x1b" not in draft
    prose = re.sub(r"(?ms)^(`{3,})\w+\n.*?^\1$", "", draft)
    assert not re.search(r"(?<!\\)<(img|/script)|^# heading|^raise|^```", prose, re.MULTILINE)
