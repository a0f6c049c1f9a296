"""torch:ptx: Inductor's Triton kernels on the emulator."""

import ast

import pytest

pytestmark = pytest.mark.usefixtures("torch_python")

PTX = ("--target", "torch:ptx")
CLEARED = ("agree", "noise")
REMAINDER = "x = f32[1] {1e10}\nd = f32[1] {1e-20}\ny = remainder(x, d)"
CORRECT = {
    "folded_constant": "x = i64[4] {1, 2, 3, 4}\ny = mul(x, 0)",
    "view": "x = f32[3, 5] offset(1) uniform(-1, 1, seed=1)\ny = erf(x)",
    "looped_reduction": "x = bf16[3, 5000] uniform(-1, 1, seed=2)\ny = var(x, dim=[1])",
    "split_scan": "x = i32[20000] uniform(-9, 9, seed=3)\ny = cumsum(x, 0)",
    "sort": "x = f16[4, 33] uniform(-1, 1, seed=4)\ny = argsort(x, stable=True)",
    "repeated_index": "x = f32[4] {0}\ni = i64[3] {1}\nv = f32[3] {1, 2, 3}\n"
    "y = index_put(x, i, v)",
    "half_atomics": "x = bf16[1] {1}\ni = i64[2] {0}\nv = bf16[2] {1}\n"
    "y = index_put(x, i, v, accumulate=True)",
    "library": "x = f32[1, 2, 4, 4] uniform(-1, 1, seed=5)\nw = f32[3, 2, 2, 2] {1}\n"
    "c = conv2d(x, w)\ny = relu(c)",
    "gradient": "x = f32[4, 9] uniform(-1, 1, seed=6)\nb = f32[9] {0.5}\ns = add(x, b)\n"
    "p = softmax(s, dim=1)\ny = grad(p, b, x)",
    "dynamic": "x = f32[6, 7] uniform(-1, 1, seed=7)\ny = sum(x, dim=[0])\nbefore x = f32[4, 5]",
    "tensor_cores": "set inductor.triton.native_matmul = true\n"
    "x = f16[32, 64] uniform(-1, 1, seed=8)\n"
    "w = f16[64, 32] uniform(-1, 1, seed=9)\ny = mm(x, w)",
}


def check(unfuse, bodies, *options, **more):
    files = [
        unfuse.write(f"{name}.graph", f"unfuse 1\n{bodies[name]}\nreturn y\n") for name in bodies
    ]
    return dict(zip(bodies, unfuse.json("check", *PTX, *options, *files, **more), strict=True))


def test_correct_kernels_of_each_kind_are_cleared(unfuse):
    results = check(unfuse, CORRECT, status=None)
    verdicts = {name: result["verdict"] for name, result in results.items()}
    assert verdicts.pop("repeated_index") in (*CLEARED, "unstable")  # any of the values may win
    assert set(verdicts.values()) <= set(CLEARED), results
    assert not any(result["unchecked"] for result in results.values())


@pytest.mark.long(seconds=15)
def test_a_dtype_that_the_emulated_gpu_lacks_is_no_crash(unfuse):
    body = "x = f32[1] {1}\ny = round_to_float8(x, format='float8_e4m3fn')"
    assert check(unfuse, {"fp8": body}, status=3)["fp8"]["verdict"] == "incomplete"


def test_values_that_were_published_for_real_gpus(unfuse):
    """They are from pytorch/pytorch#194345, #184408 and #125557."""
    results = check(
        unfuse,
        {
            "remainder": REMAINDER,
            "division": "x = f32[3] {14.999999, 26.999999, 13.999999}\nd = f32[3] {3, 3, 7}\n"
            "q = div(x, d)\ny = trunc(q)",
            "power": "x = f32[1] {2}\ne = f32[1] {-127}\ny = pow(x, e)",
        },
        status=1,
    )
    fused = {
        name: [float(each["fused"]) for each in sorted(result["worst"], key=lambda e: e["index"])]
        for name, result in results.items()
    }
    assert fused == {
        "remainder": [pytest.approx(166.8701171875, abs=1e-5)],
        "division": [5, 9, 2],
        "power": [0],
    }
    assert results["remainder"]["verdict"] == "miscompile"
    assert (results["power"]["verdict"], results["power"]["cause"]) == ("unstable", "flush_to_zero")


def test_what_a_gpu_may_do_is_no_fault(unfuse, repo):
    files = sorted((repo / "tests" / "graphs" / "gpu").iterdir())
    verdicts = [result["verdict"] for result in unfuse.json("check", *PTX, *files, status=1)]
    assert verdicts == ["unstable", "agree", "agree"]


def test_planted_faults_and_gaps(unfuse, repo):
    ops = ("sinh", "cosh", "atanh", "acos", "asinh", "erfc")
    bodies = {op: f"x = f32[200] range(0, 0.9)\ny = {op}(x)" for op in ops}
    env = {"PYTHONPATH": str(repo / "tests" / "spoil_triton")}
    results = check(unfuse, bodies, env=env, status=1)
    assert {op: (each["verdict"], each["symptom"]) for op, each in results.items()} == {
        "sinh": ("crash", "out-of-bounds"),
        "cosh": ("crash", "unwritten"),
        "atanh": ("crash", "race"),
        "acos": ("miscompile", "value"),
        "asinh": ("incomplete", "none"),
        "erfc": ("incomplete", "none"),
    }
    assert "tl.load(in_ptr0" in results["sinh"]["message"]
    assert "torch:cpu does not have it" in results["acos"]["summary"]
    assert "`pmevent`" in results["asinh"]["unchecked"][0]
    assert "renamed_upstream" in results["erfc"]["unchecked"][0]
    assert "unchecked: " in unfuse("check", *PTX, "asinh.graph", env=env, status=3).stdout


def test_a_template_of_max_autotune_runs_and_the_others_are_owned_up_to(unfuse):
    body = "x = f16[64, 256] uniform(-1, 1, seed=1)\n"
    body += "w = f16[256, 64] uniform(-1, 1, seed=2)\ny = mm(x, w)"
    (result,) = check(unfuse, {"mm": body}, "--mode", "max-autotune", status=3).values()
    assert result["verdict"] == "incomplete"
    assert "implementations of mm that autotuning could pick" in result["unchecked"][0]


def test_a_finding_is_reduced_stored_exported_and_rechecked(unfuse):
    graph = unfuse.write("case.graph", f"unfuse 1\n{REMAINDER}\nz = neg(y)\nreturn z\n")
    unfuse("reduce", *PTX, "--db", "unfuse.db", graph, status=None)
    [finding] = unfuse.json("list")
    assert (finding["target"], finding["ops"]) == ("torch:ptx", ["remainder"])
    shown = unfuse.json("show", finding["id"])
    assert "This was emulated" in shown["summary"]
    assert "torch:cpu" in shown["summary"]
    assert "@triton.jit" in shown["kernel"]
    script = unfuse("export", finding["id"], "--format", "py").stdout
    ast.parse(script)
    assert 'device="cuda"' in script
    assert "unfuse" not in script
    assert [each["outcome"] for each in unfuse.json("recheck")] == ["shows"]


@pytest.mark.parametrize(
    ("options", "fix"),
    [(["--target", "jax:ptx"], "jax:cpu"), ([*PTX, "--backend", "aot_eager"], "drop --backend")],
)
def test_what_cannot_be_emulated_is_refused(unfuse, options, fix):
    graph = unfuse.write("case.graph", f"unfuse 1\n{REMAINDER}\nreturn y\n")
    assert fix in unfuse("check", *options, graph, status=2).stderr
