"""`unfuse audit` and `import` for JAX and TensorFlow scripts."""

import json
import os
import subprocess

import pytest
from conftest import ROOT
from test_xla import python_for

SCRIPTS = ROOT / "tests" / "scripts"
JAX = "import jax, jax.numpy as jnp\nx = jnp.linspace(-2, 2, 512).reshape(16, 32)\n"
# Eager runs each primitive through a jit of its own name, and all others get the wrong tanh.
SPOILED_TANH = """
from jax.interpreters import mlir
wrong = mlir.lower_fun(lambda x: 1.01 * (2 * jax.nn.sigmoid(2 * x) - 1), False)
right = mlir.lower_fun(lambda x: 2 * jax.nn.sigmoid(2 * x) - 1, False)
def lower(context, x, **_):
    is_eager = "jit_tanh" in str(context.module_context.module.operation.attributes["sym_name"])
    return (right if is_eager else wrong)(context, x)
mlir.register_lowering(jax.lax.tanh_p, lower)
"""
DEEP = """
@jax.jit
def model(x):
    for i in range(12):
        with jax.named_scope(f"layer{i}"):
            x = (jnp.tanh if i == 7 else jax.nn.silu)(jax.nn.standardize(x @ x.T @ x) + 0.5)
    return x
model(x)
"""


def audit(unfuse, target, script, *words, status):
    path = script if hasattr(script, "exists") else unfuse.write("script.py", script)
    done = unfuse("audit", "--json", "--target", target, path, "--", *words, status=status)
    return json.loads(done.stdout), done.stderr


@pytest.mark.parametrize(
    ("target", "rules"), [("jax", "jax"), ("tf", "tf"), ("onnxruntime", "onnx")]
)
def test_each_rule_has_eager_inside_and_a_wrong_result_outside(unfuse, target, rules):
    command = [python_for(target), ROOT / "tests" / "check_rules.py", rules]
    env = os.environ | {"PYTHONPATH": str(ROOT / "python"), "UNFUSE": str(unfuse.binary)}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr[-2000:]


def test_a_deep_jax_model_is_cleared_and_its_planted_fault_placed(unfuse):
    [result], _ = audit(unfuse, "jax", JAX + DEEP, status=None)
    assert result["verdict"] in ("noise", "unstable")
    [result], _ = audit(unfuse, "jax", JAX + SPOILED_TANH + DEEP, status=1)
    assert (result["verdict"], result["module"]) == ("miscompile", "layer7")
    assert "script.py:" in result["source"]


def test_what_jit_returns_works_as_it_did(unfuse):
    text = """
class Scaled:
    @jax.jit(static_argnums=0)
    def twice(self, x, by=2):
        print("traced")
        return jax.lax.while_loop(lambda y: y.sum() < 9, lambda y: y * by, abs(x) / 512)
scaled = Scaled()
print(scaled.twice(x).shape, scaled.twice(x).shape, Scaled.twice.__name__)
"""
    results, printed = audit(unfuse, "jax", JAX + text, status=0)
    assert len(results) == 2
    assert "traced\n(16, 32) (16, 32) twice" in printed


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        ("jax.vmap(jax.jit(jnp.sin))(x)", "put jax.jit around that"),
        ("jax.jit(jnp.sin).lower(x).compile()(x)", "ahead of time"),
        ("jax.jit(lambda x: jax.pure_callback(abs, x, x))(x)", "has effects"),
    ],
)
def test_what_cannot_be_judged_is_incomplete(unfuse, call, reason):
    [result], _ = audit(unfuse, "jax", JAX + call, status=3)
    assert reason in result["unchecked"][0]


def test_a_script_that_compiles_nothing_or_lacks_its_gpu_is_an_error(unfuse):
    command = ("audit", "--target", "jax", unfuse.write("script.py", JAX))
    assert "compiled nothing" in unfuse(*command, status=2).stderr
    hidden = {"JAX_PLATFORMS": "cpu"}
    assert "no GPU" in unfuse(*command, "--eager-device=cpu", env=hidden, status=2).stderr


def test_a_nan_that_xla_loses_is_a_fault(unfuse):
    text = (
        "import tensorflow as tf\n"
        "x = tf.constant([1, float('nan')])\n"
        "tf.function(lambda x, y: tf.minimum(x, y), jit_compile=True)(x, x[::-1])"
    )
    [result], _ = audit(unfuse, "tf", text, status=1)
    assert (result["verdict"], result["cause"]) == ("miscompile", "fast_min_max")


def test_an_srgan_that_overflows_is_unstable_in_its_layer(unfuse):
    [result], _ = audit(unfuse, "tf", SCRIPTS / "srgan.py", 3e38, status=1)
    assert (result["verdict"], result["mechanism"]) == ("unstable", "overflow")
    assert result["module"].endswith("/head")


@pytest.mark.long(seconds=60)
@pytest.mark.parametrize(("target", "script"), [("jax", "jax_training"), ("tf", "keras_training")])
def test_training_is_cleared(unfuse, target, script):
    results, _ = audit(unfuse, target, SCRIPTS / f"{script}.py", status=None)
    assert len(results) >= 1
    assert {each["verdict"] for each in results} <= {"agree", "noise", "unstable"}


@pytest.mark.long(seconds=60)
def test_a_keras_model_is_imported_and_searched(unfuse):
    done = unfuse("import", "--target", "tf", SCRIPTS / "srgan.py", "-o", "out", "--", 1)
    assert "same eager results" in done.stdout
    search = ("--from", "out/srgan.graph", "--inputs-only", "--cases=100", "--seed=1")
    assert unfuse.json("fuzz", "--target", "tf:cpu", *search)["cases"] == 100
