"""The jax and tf targets: spellings, causes, exported scripts, devices and set-up errors."""

import os
import shlex
import subprocess
import sys

import pytest

SINE = "unfuse 1\nx = f32[2] {0.5, -1}\ny = sin(x)\nreturn y\n"
# JAX's FAQ gives this one: op by op it overflows, and the compiler cancels the two.
LOG_OF_EXP = "unfuse 1\nx = f32[2] {1, 1000}\ne = exp(x)\ny = log(e)\nreturn y\n"
# The compiler multiplies the two constants first.
REGROUPED = "unfuse 1\nx = f32[1] {1e30}\na = mul(x, 1e20)\ny = mul(a, 1e-20)\nreturn y\n"
# Op by op the product flushes its operand, and the compiler leaves the product out.
TIMES_ONE = "unfuse 1\nx = f32[1] {1e-40}\ny = mul(x, 1.0)\nreturn y\n"
# A row from each family, and those that a generator of images or a transformer block needs.
SAMPLE = (
    "add div where gelu prelu max softmax layer_norm batch_norm linear conv2d max_pool2d "
    "pixel_shuffle pad gather"
)
TARGETS = ["jax", "tf"]


def python_for(target):
    """A missing one fails: a skip would hide the target."""
    python = os.environ.get(f"UNFUSE_PYTHON_{target.upper()}")
    if not python:
        pytest.fail(f"set UNFUSE_PYTHON_{target.upper()} to an interpreter, or use ./dev test")
    return python


def run_script(target, script, env=None):
    command = [python_for(target), script]
    result = subprocess.run(command, env=os.environ | (env or {}), capture_output=True, text=True)
    assert "Traceback" not in result.stderr, result.stderr
    return result


def check_rows(build, repo, target, *options):
    python_for(target)
    command = [build / "tests" / "check_rows", f"--target={target}:cpu", *options]
    result = subprocess.run(command, cwd=repo, capture_output=True, text=True, timeout=7000)
    assert result.returncode == 0, result.stdout[-20000:] + result.stderr[-5000:]


@pytest.mark.parametrize("target", TARGETS)
def test_a_sample_of_the_spellings(build, repo, target):
    check_rows(build, repo, target, "--graphs=2", "--dtypes=f32", *SAMPLE.split())


@pytest.mark.long
@pytest.mark.usefixtures("torch_python")
@pytest.mark.parametrize("target", TARGETS)
def test_every_spelling_in_every_dtype(build, repo, target):
    check_rows(build, repo, target, "--graphs=1", "--peer")


@pytest.mark.long
@pytest.mark.parametrize("target", TARGETS)
def test_generated_graphs_are_accepted(build, repo, target):
    check_rows(build, repo, target, "--generated=200", "--brief")


@pytest.mark.parametrize(("target", "fewest"), [("jax", 120), ("tf", 80)])
def test_ops_lists_what_a_target_has(unfuse, target, fewest):
    rows = {row["name"]: row for row in unfuse.json("ops", "--target", target)}
    assert len(rows) >= fewest
    assert all(target in row["targets"] for row in rows.values())
    assert "as_strided" not in rows
    assert ("bool" in rows["add"]["dtypes"]) == (target == "jax")


def test_documented_rewrites_are_unstable_and_have_causes(unfuse, repo):
    graphs = [unfuse.write("two.graph", REGROUPED), unfuse.write("one.graph", TIMES_ONE)]
    graphs += [repo / "corpus" / "srgan_overflow.graph"]
    found = unfuse.json("check", "--target", "jax:cpu,tf:cpu", *graphs, status=1)
    assert [each["target"] for each in found] == ["jax:cpu", "tf:cpu"] * 3
    assert [(each["verdict"], each["cause"]) for each in found[:4]] == [
        *[("unstable", "algsimp")] * 2,
        *[("unstable", "flush_to_zero")] * 2,
    ]
    assert {each["verdict"] for each in found[4:]} <= {"agree", "noise", "unstable"}


# Prints the flags with which each kind of load compiles, each in its own fork as in a worker.
FLAGS_OF_LOADS = """
import os, sys
from unfuse_worker import startup
from unfuse_worker.xla import engine, jax_main
engine.start(jax_main.Jax, {"device": "cpu", "settings": {}, "search": sys.argv[1] == "search"})
for side in ("eager", "compiled"):
    loads = [{"side": side, "stock": stock, "settings": {}} for stock in (False, True)]
    print(len({engine.process_of(jax_main.Jax, load, "cpu") for load in loads}), end=" ")
    for load in loads:
        def flags():
            engine.try_settings(jax_main.Jax, "cpu", {}, engine.shortcuts_for(jax_main.Jax, load))
            return {"quick": "level=0" in os.environ.get("XLA_FLAGS", "")}
        print(startup.ask_in_fork(flags)["quick"], end=" ")
"""


@pytest.mark.parametrize(
    ("purpose", "printed"),
    [("search", "2 True False 2 False False "), ("check", "1 False False 1 False False ")],
)
def test_only_the_eager_side_of_a_search_is_compiled_quickly(repo, purpose, printed):
    command = [python_for("jax"), "-B", "-c", FLAGS_OF_LOADS, purpose]
    done = subprocess.run(command, cwd=repo / "python", capture_output=True, text=True)
    assert done.stdout == printed, done.stderr


REPLAYED = """
import jax, jax.numpy as jnp, numpy as np
from unfuse_worker.xla import jax_replay

def f(x, h):
    moved = jnp.concatenate([jnp.flip(x.T, 0)[1::2], x.reshape(3, 4)[:1, :3]]).squeeze()
    mixed = jnp.broadcast_to(x[:, None], (3, 2, 4)).swapaxes(0, 2) / 3 + jnp.var(x)
    slope = jax.grad(lambda x: jax.nn.gelu(jax.nn.relu(x) * 0.5).sum())(x)
    return moved, mixed, slope, jnp.log(jnp.exp(x * 99)), (h * h + h).astype(x.dtype), x[2, 3]

rng = np.random.default_rng(1)
draw = lambda: [rng.normal(size=(3, 4)).astype(t) for t in (np.float32, jnp.bfloat16)]
inputs = draw()
results = [g(*map(jnp.asarray, inputs)) for g in (f, jax_replay.record(f, draw()), jax.jit(f))]
eager, replayed, fused = ([(x.shape, np.asarray(x).tobytes()) for x in each] for each in results)
print(replayed == eager, replayed == fused)
"""


def test_a_replay_gives_the_bits_of_eager_and_not_those_of_fused_code(repo):
    command = [python_for("jax"), "-B", "-c", REPLAYED]
    done = subprocess.run(command, cwd=repo / "python", capture_output=True, text=True)
    assert done.stdout == "True False\n", done.stderr


def test_stacks_side_by_side(unfuse):
    graph = unfuse.write("log.graph", LOG_OF_EXP)
    lines = unfuse("check", "--target", "native:cpu,jax:cpu", graph, status=1).stdout.splitlines()
    assert "EAGER y[1]" in lines[1]
    assert lines[2].split() == ["native:cpu", "agree", "inf", "inf"]
    assert lines[3].split() == ["jax:cpu", "unstable", "inf", "algsimp", "inf", "1000.0"]


@pytest.mark.parametrize(
    ("target", "idiom"),
    [
        ("jax", "jax.jit(f)"),
        pytest.param("tf", "jit_compile=True", marks=pytest.mark.long),
    ],
)
def test_reduce_export_and_recheck(unfuse, target, idiom):
    graph = unfuse.write("two.graph", REGROUPED.replace("return y", "z = neg(y)\nreturn z"))
    unfuse("reduce", "--target", f"{target}:cpu", graph, "--db", "unfuse.db")
    (finding,) = unfuse.json("list")
    assert finding["ops"] == ["mul", "mul"]
    text = unfuse("export", finding["id"], "--format", "py").stdout
    assert idiom in text and "torch" not in text
    assert "torch" not in unfuse("export", finding["id"], "--format", "md").stdout
    assert run_script(target, unfuse.write("repro.py", text)).returncode == 1
    without_cause = {"XLA_FLAGS": "--xla_disable_hlo_passes=algsimp"}
    assert run_script(target, unfuse.folder / "repro.py", without_cause).returncode == 0
    assert unfuse.json("recheck")[0]["outcome"] == "shows"


@pytest.mark.long
def test_a_real_fault_of_tensorflow_and_its_switch(unfuse):
    text = "unfuse 1\nx = f32[1] {1}\nz = f32[1] {nan}\ny = minimum(x, z)\nreturn y\n"
    graph = unfuse.write("minimum.graph", text)
    jax, tf = unfuse.json("check", "--target", "jax:cpu,tf:cpu", graph, status=1)
    assert (jax["verdict"], tf["verdict"], tf["cause"]) == ("agree", "miscompile", "fast_min_max")
    unfuse("check", "--target", "tf:cpu", "--option", "xla_cpu_enable_fast_min_max=false", graph)


@pytest.mark.long
def test_grappler_names_its_own_causes(unfuse):
    text = "unfuse 1\nx = f32[1] {1e10}\na = add(x, 1e30)\nb = sub(a, 1e30)\ny = neg(b)\nreturn y\n"
    options = ["--target", "tf:cpu", "--backend", "grappler"]
    (found,) = unfuse.json("check", *options, unfuse.write("sums.graph", text), status=1)
    assert (found["verdict"], found["cause"]) == ("unstable", "constant_folding")


def test_across_devices(unfuse, repo):
    """On two CPU devices, of which the second stands in for a GPU and has a planted fault."""
    env = {"PYTHONPATH": str(repo / "tests" / "pretend_gpu")}
    graph = unfuse.write("sine.graph", SINE)
    options = ["--target", "jax:cuda", "--eager-device", "cpu", "--backend", "eager"]
    unfuse("reduce", *options, graph, "--db", "unfuse.db", env=env)
    (finding,) = unfuse.json("list")
    assert (finding["verdict"], finding["cause"]) == ("miscompile", "device")
    unfuse("export", finding["id"], "--format", "py", "-o", "repro.py")
    assert run_script("jax", unfuse.folder / "repro.py", env).returncode == 1


def test_a_torch_script_across_devices_runs(unfuse, build, torch_python):
    text = "unfuse 1\nset eager.device = cpu\nset torch.backend = eager\n"
    text += "x = f32[2] {0.5, -1}\nk = ones([2])\ny = add(x, k)\nreturn y\n"
    command = [build / "tests" / "print_script", unfuse.write("a.graph", text), "value", "a title"]
    script = subprocess.check_output([*command, "torch:cuda"], text=True)
    assert script.index('device = "cpu"') < script.index("run(f)") < script.index('device = "cuda"')
    assert script.count("device=device") == 2
    path = unfuse.write("repro.py", script.replace('"cuda"', '"cpu"'))
    subprocess.run([torch_python, path], check=True, capture_output=True)


def test_graphs_that_jax_cannot_run_say_why(unfuse):
    bodies = {
        "'as_strided'": "y = as_strided(x, [1], [1])",
        "'floor_divide' in f32": "y = floor_divide(x, x)",
        "'round' with these arguments": "y = round(x, decimals=2)",
        "'add_', which changes a tensor that is seen afterwards": "y = add_(x, 1)",
        # Nothing looks at the sine again, so this one is as good as add.
        "": "s = sin(x)\ny = add_(s, 1)",
    }
    graphs = [
        unfuse.write(f"{index}.graph", f"unfuse 1\nx = f32[2] {{1, 2}}\n{body}\nreturn y\n")
        for index, body in enumerate(bodies.values())
    ]
    result = unfuse("check", "--target", "jax:cpu", *graphs, status=2)
    for line, reason in zip(result.stderr.splitlines(), list(bodies)[:-1], strict=True):
        assert f"jax:cpu cannot run {reason}: use --target torch" in line
    assert "4.graph: agree" in result.stdout


@pytest.mark.parametrize(("target", "package"), [("jax", "jax"), ("tf", "tensorflow")])
def test_a_missing_framework_names_the_fix(unfuse, target, package):
    python = unfuse.write("python", f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -I -S "$@"\n')
    python.chmod(0o755)
    graph = unfuse.write("sine.graph", SINE)
    result = unfuse("check", "--target", target, "--python", python, graph, status=2)
    (line,) = result.stderr.splitlines()
    assert f"pip install {package}" in line


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.long)


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ("--target jax:cuda", "--target jax:cpu"),
        ("--target jax:cpu --backend grappler", "use one of xla, eager"),
        ("--target jax,tf --passes +algebra", "applies to none"),
        ("--target jax,tff", "unknown target 'tff'"),
        slow("--target jax --eager-device cpu", "finds no CUDA device"),
        slow("--target jax:cpu --option xla_no_such_flag=1", "xla_no_such_flag"),
        slow("--target tf:cuda", "--target tf:cpu"),
        slow("--target tf:cpu --option xla_no_such_flag=1", "xla.proto"),
        slow("--target tf:cpu --backend grappler --option grappler.remaping=false", "'remapping'"),
    ],
)
def test_bad_set_up_names_the_fix(unfuse, options, fix):
    graph = unfuse.write("sine.graph", SINE)
    result = unfuse("check", *options.split(), graph, env={"CUDA_VISIBLE_DEVICES": ""}, status=2)
    (line,) = result.stderr.splitlines()
    assert fix in line
