"""The onnxruntime target, and the audit of ONNX models."""

import json
import subprocess
import sys

import pytest
from conftest import ROOT
from test_xla import check_rows, python_for, run_script

TARGET = ("--target", "onnxruntime:cpu")
TRANSPOSED = (
    "unfuse 1\na = f32[2, 2] {1, 2, 3, 4}\nv = f32[2] {1, 5}\nt = t(a)\nm = mv(t, v)\ny = neg(m)\n"
    "return y\n"
)
FOLDED = (
    "unfuse 1\nset onnxruntime.weights = true\nx = f32[1, 8, 6, 6] normal(0, 1, seed=1)\n"
    "w = f32[4, 8, 3, 3] normal(0, 1, seed=2)\nm = f32[4] normal(0, 9, seed=3)\n"
    "v = f32[4] uniform(0.1, 2, seed=4)\nc = conv2d(x, w)\ny = batch_norm(c, m, v)\nreturn y\n"
)


def spoiling(node):
    return {"PYTHONPATH": str(ROOT / "tests/spoil_onnxruntime"), "SPOIL": node}


@pytest.fixture
def model(unfuse):
    def write(kind):
        path = unfuse.folder / "models" / "model.onnx"
        path.parent.mkdir(exist_ok=True)
        subprocess.check_call(
            [python_for("onnxruntime"), ROOT / "tests/onnx_models.py", kind, path]
        )
        return path

    return write


def audit(unfuse, path, *words, **options):
    return json.loads(unfuse("audit", "--json", path, "--", *words, **options).stdout)


def test_every_spelling_in_every_dtype(unfuse, build, repo):
    check_rows(build, repo, "onnxruntime", "--graphs=2")
    assert len(unfuse.json("ops", *TARGET)) >= 200


def test_a_fault_is_reduced_exported_and_rechecked(unfuse):
    unfuse("reduce", *TARGET, unfuse.write("case.graph", TRANSPOSED), "--db", "unfuse.db")
    [finding] = unfuse.json("list")
    assert (len(finding["ops"]), finding["cause"]) == (2, "MatmulTransposeFusion")
    text = unfuse("export", finding["id"], "--format", "py").stdout
    assert "torch" not in text + unfuse("export", finding["id"], "--format", "md").stdout
    assert run_script("onnxruntime", unfuse.write("repro.py", text)).returncode == 1
    mended = text.replace("optimizers=[]", 'optimizers=["MatmulTransposeFusion"]')
    assert run_script("onnxruntime", unfuse.write("mended.py", mended)).returncode == 0
    assert "shows" in unfuse("recheck", status=None).stdout
    option = ("--option", "onnxruntime.MatmulTransposeFusion=false")
    assert unfuse.json("check", *TARGET, *option, "case.graph")[0]["verdict"] == "agree"


def test_folded_weights_are_noise_and_spoiled_ones_a_fault(unfuse):
    graph = unfuse.write("folded.graph", FOLDED)
    assert unfuse.json("check", *TARGET, graph)[0]["verdict"] == "noise"
    [result] = unfuse.json("check", *TARGET, graph, env=spoiling("Conv:0"), status=1)
    assert result["verdict"] == "miscompile"


def test_a_campaign_says_which_optimizers_fired(unfuse):
    summary = unfuse.json("fuzz", *TARGET, "--cases=6000", "--jobs=1", "--seed=1", status=None)
    assert {"MatMulScaleFusion", "EliminateIdentity"} <= set(summary["fired"])
    assert "DynamicQuantizeMatMulFusion" in summary["missed"]["rewrites"]
    assert summary["rejected_graphs"] < summary["graphs"] / 20


def test_a_misspelt_optimizer_is_refused(unfuse):
    options = ("--option", "onnxruntime.ConvBnFusion=false", unfuse.write("a.graph", TRANSPOSED))
    assert "did you mean 'ConvBNFusion'" in unfuse("check", *TARGET, *options, status=2).stderr


@pytest.mark.parametrize("kind", ["convolutions", "encoder", "external_data"])
def test_a_right_model_is_cleared_at_two_sizes(unfuse, model, kind):
    results = audit(unfuse, model(kind))
    assert len({each["call"] for each in results}) == 2
    assert {each["verdict"] for each in results} <= {"agree", "noise"}
    assert not (unfuse.folder / "unfuse.db").exists()


def test_the_user_gives_inputs_or_sizes(unfuse, model):
    path = model("convolutions")
    assert [x["call"] for x in audit(unfuse, path, "x=models/x.npy")] == ["the given inputs"]
    assert "x[5, 16, 8, 8]" in audit(unfuse, path, "batch=5")[0]["call"]
    assert "['batch']" in unfuse("audit", path, "--", "bach=5", status=2).stderr


@pytest.mark.parametrize(
    ("kind", "node", "names"),
    [
        ("convolutions", "Conv:0", {"relu"}),
        ("convolutions", "Conv:1", {"last", "norm"}),
        ("encoder", "SkipLayerNormalization:0", {"norm"}),
    ],
)
def test_a_planted_fault_is_named(unfuse, model, kind, node, names):
    results = audit(unfuse, model(kind), env=spoiling(node), status=1)
    assert {each["verdict"] for each in results} == {"miscompile"}
    assert results[0]["module"] in names


@pytest.mark.parametrize(
    ("kind", "verdict", "cause"),
    [("transposed", "miscompile", "MatmulTransposeFusion"), ("clip", "crash", "FuseReluClip")],
)
def test_a_real_fault_gets_its_optimizer(unfuse, model, kind, verdict, cause):
    result = audit(unfuse, model(kind), status=1)[0]
    assert (result["verdict"], result["cause"]) == (verdict, cause)
    assert cause in result["setting"]
    assert result["finding"][:8] in unfuse("list").stdout


def test_an_operator_with_no_envelope_is_never_a_pass(unfuse, model):
    result = audit(unfuse, model("determinant"), status=3)[0]
    assert (result["verdict"], result["unchecked"][0][:19]) == ("incomplete", "Det has no envelope")


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("truncated", "cut short"),
        ("empty", "no ONNX model"),
        ("unknown_opset", "999"),
        ("unknown_operator", "Frobnicate"),
        ("missing_data", "weights.bin, which is missing"),
        ("short_data", "weights.bin, which is cut short"),
        ("outside_data", "outside the model's folder"),
    ],
)
def test_a_bad_model_gets_its_cause(unfuse, model, kind, cause):
    path = model(kind)
    assert cause in unfuse("audit", path, status=2).stderr
    assert cause in unfuse("import", path, "-o", "out", status=2).stderr


@pytest.mark.parametrize("kind", ["convolutions", "encoder"])
def test_a_model_is_imported_and_searched(unfuse, model, kind):
    assert "same eager results" in unfuse("import", model(kind), "-o", "out").stdout
    search = ("--from", "out/model.graph", "--inputs-only", "--range=0,1", "--cases=20")
    assert unfuse.json("fuzz", *TARGET, *search)["cases"] == 20


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "node", "layer"),
    [("bert", "BiasGelu:1", "layer.1/intermediate"), ("resnet", "Conv:20", "stages.1/layers.2")],
)
def test_a_pretrained_model(unfuse, torch_python, name, node, layer):
    install = [sys.executable, "-m", "pip", "install", "-q", "--target", "site"]
    subprocess.check_call([*install, "transformers", "onnx"], cwd=unfuse.folder)
    export = [
        "env",
        "PYTHONPATH=site",
        torch_python,
        ROOT / "tests/hub_onnx.py",
        name,
        "model.onnx",
    ]
    subprocess.check_call(export, cwd=unfuse.folder)
    assert {each["verdict"] for each in audit(unfuse, "model.onnx")} == {"noise"}
    result = audit(unfuse, "model.onnx", env=spoiling(node), status=1)[0]
    assert result["verdict"] == "miscompile"
    assert layer in result["module"]
