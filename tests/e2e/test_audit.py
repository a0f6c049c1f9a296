"""`unfuse audit`. tests/python/test_audit_block.py tests the judging itself."""

import json
import signal
import subprocess
import sys

import pytest
from conftest import ROOT

START = "import os, sys, time, torch\nf = torch.compile(lambda x: x + 1, backend='eager')\n"


def audit(unfuse, text, *options, status):
    return unfuse("audit", *options, unfuse.write("script.py", text), status=status)


def test_a_right_script_is_cleared_keeps_its_arguments_and_writes_nothing(unfuse):
    script = unfuse.write("script.py", START + "print(f(torch.ones(1)), sys.argv[1:])")
    done = unfuse("audit", "--json", script, "--", "--steps", 2)
    assert [each["verdict"] for each in json.loads(done.stdout)] == ["agree"]
    assert "tensor([2.]) ['--steps', '2']" in done.stderr
    assert list(unfuse.folder.iterdir()) == [script]


def test_a_fault_of_inductors_is_minimized_stored_and_given_a_setting(unfuse):
    text = "import torch\ntorch.compile(lambda x: x.remainder(1.5) + 1)(torch.full((64,), -1e7))"
    [result] = json.loads(audit(unfuse, text, "--json", status=1).stdout)
    assert (result["verdict"], result["cause"]) == ("miscompile", "vectorization")
    assert result["source"].endswith("script.py:2")
    assert "simdlen" in result["setting"]
    assert "remainder(" in unfuse.json("show", result["finding"])["graph"]


def test_a_fault_that_no_graph_shows_is_stored_with_its_call(unfuse):
    text = (
        "import torch\ntorch.compile(lambda x: x + 1, backend=lambda *_: lambda x: "
        "(x,))(torch.ones(2))"
    )
    [result] = json.loads(audit(unfuse, text, "--json", status=1).stdout)
    assert "script.py:2" in unfuse("show", result["finding"]).stdout
    assert result["finding"][:8] in unfuse("list").stdout
    unfuse("report", "-o", "report.html")
    assert "no graph" in unfuse("export", result["finding"], "--format", "py", status=2).stderr
    assert "skipped" in unfuse("recheck").stdout
    assert unfuse.json("show", result["finding"])["status"] == "new"


def test_a_script_that_compiles_nothing_is_an_error(unfuse):
    assert "compiled nothing" in audit(unfuse, "import torch", status=2).stderr


@pytest.mark.parametrize("ending", ["raise KeyError('late')", "os._exit(4)"])
def test_a_script_that_fails_keeps_its_verdicts(unfuse, ending):
    done = audit(unfuse, f"{START}f(torch.ones(1))\n{ending}", "--json", status=3)
    assert [each["verdict"] for each in json.loads(done.stdout)] == ["agree", "incomplete"]


def test_an_interrupted_script_keeps_its_verdicts(unfuse):
    script = unfuse.write("script.py", START + "f(torch.ones(1)); print('ready'); time.sleep(999)")
    with unfuse.start("audit", "--json", script) as process:
        assert "ready\n" in iter(process.stderr.readline, "")
        process.send_signal(signal.SIGINT)
        results = json.loads(process.communicate()[0])
    assert [each["verdict"] for each in results] == ["agree", "incomplete"]
    assert process.returncode == 3


def test_time_stops_an_endless_script(unfuse):
    done = audit(unfuse, START + "while True: f(torch.ones(1))", "--time", "1s", status=3)
    assert "--time has stopped" in done.stdout


def test_triton_kernels_are_audited_without_a_gpu(unfuse):
    text = (
        "import torch\nx = torch.randn(4, 40, requires_grad=True)\ntorch.compile(lambda x: "
        "x.sin().softmax(-1))(x).square().sum().backward()"
    )
    results = json.loads(audit(unfuse, text, "--json", "--target", "torch:ptx", status=0).stdout)
    assert [(each["verdict"], each["target"]) for each in results] == [("noise", "torch:ptx")] * 2


@pytest.fixture(scope="module")
def transformers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("transformers")
    subprocess.check_call(
        [sys.executable, "-m", "pip", "install", "-q", "--target", folder, "transformers"]
    )
    return {"PYTHONPATH": str(folder)}


@pytest.mark.long
@pytest.mark.parametrize("planted", [None, "forward", "backward"])
@pytest.mark.parametrize("precision", [[], ["--bf16"]], ids=["f32", "bf16"])
@pytest.mark.parametrize(
    ("model", "layer"),
    [("gpt2", "h.1.mlp"), ("bert", "layer.1."), ("resnet", "stages.1.layers.1.")],
)
def test_a_pretrained_model(unfuse, transformers, model, layer, precision, planted):
    options = [model, *precision, *(["--plant", planted] if planted else [])]
    done = unfuse(
        "audit",
        "--json",
        ROOT / "tests/hub_models.py",
        "--",
        *options,
        env=transformers,
        status=None,
    )
    results = json.loads(done.stdout)
    wrong = [x for x in results if x["verdict"] not in ("agree", "noise", "unstable")]
    assert len(results) >= 2
    assert bool(wrong) == bool(planted), wrong
    if planted:
        assert (wrong[0]["verdict"], "backward" in wrong[0]["call"]) == (
            "miscompile",
            planted == "backward",
        )
        assert layer in wrong[0]["module"]
