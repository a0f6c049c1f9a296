"""The real torch.compile: public reports, Inductor's own planted fault, and whole campaigns."""

import re
import subprocess

import pytest

TORCH = ("--target", "torch:cpu")

# What the programs of tests/graphs/reports give on the pinned release. The others show no fault.
LIVE = {
    "add_zeros_negzero": {"miscompile"},
    "addmm_beta0": {"miscompile"},
    "argmin_transposed": {"miscompile"},
    "avgpool_ceil_grad": {"miscompile"},
    "copy_then_mutate_src": {"miscompile"},
    "crash_const_inf_layernorm": {"crash"},
    "erf_tiny": {"miscompile"},
    "minimum_zero_tie": {"unstable"},
    "noop_returns_input": {"miscompile"},
    "overlap_not_guarded": {"miscompile"},
    "remainder_vector": {"miscompile"},
    "scatter_then_clear": {"miscompile"},
    "stale_float_arg": {"miscompile"},
    "std_big": {"unstable"},
    "tile2d_tail_store": {"crash", "miscompile"},
}

pytestmark = pytest.mark.usefixtures("torch_python")


@pytest.mark.parametrize("live", [True, False])
def test_public_reports_get_their_verdicts(unfuse, repo, live):
    folder = repo / "tests" / "graphs" / "reports"
    names = sorted(path.stem for path in folder.glob("*.graph") if (path.stem in LIVE) == live)
    assert len(names) == (15 if live else 22)
    results = unfuse.json("check", *TORCH, *[folder / f"{n}.graph" for n in names], status=None)
    verdicts = {name: result["verdict"] for name, result in zip(names, results, strict=True)}
    for name, verdict in verdicts.items():
        assert verdict in LIVE.get(name, {"agree", "noise", "unstable"}), name


@pytest.mark.parametrize(
    "capability", [None, pytest.param("avx2", marks=pytest.mark.long(seconds=40))]
)
def test_the_example_of_the_readme_prints_what_it_shows(unfuse, repo, capability):
    example = r"run (check [^\n]*) <<END\n(.*?)END\n```\n\n```\n(.*?)```"
    command, graph, shown = re.search(example, (repo / "README.md").read_text(), re.S).groups()
    env = {"ATEN_CPU_CAPABILITY": capability} if capability else {}
    printed = unfuse(*command.split(), stdin=graph, env=env, status=1).stdout
    assert set(shown.splitlines()) - set(printed.splitlines()) == {"    ..."}


def test_a_gradient_at_a_tie_in_shared_memory_is_no_fault(unfuse):
    graph = unfuse.write(
        "tie.graph",
        "unfuse 1\nx = f32[4] strides(0) {1}\ny = nanquantile(x, q=1.0)\n"
        "g = f32[] {1}\ndx = grad(y, x, g)\nreturn dx\n",
    )
    assert unfuse.json("check", *TORCH, graph, status=1)[0]["verdict"] == "unstable"


def test_inductors_planted_fault_shrinks_from_25_ops_to_one(unfuse):
    ops = ["sin", "tanh", "neg", "cos", "abs", "sigmoid"] * 4
    ops.insert(9, "relu")
    lines = ["unfuse 1", "v0 = f32[32, 64] normal(0, 1, seed=1)"]
    lines += [f"v{i + 1} = {op}(v{i})" for i, op in enumerate(ops[:10])]
    for i, op in enumerate(ops[10:], 10):
        lines.append(f"v{i + 1} = add(v{i}, v10)" if i % 2 else f"v{i + 1} = {op}(v{i})")
    graph = unfuse.write("big.graph", "\n".join([*lines, "return v25"]))
    planted = ("--option", "cpp.inject_relu_bug_TESTING_ONLY=accuracy")
    repro = unfuse.json("reduce", *TORCH, *planted, graph)
    assert (repro["verdict"], repro["ops"]) == ("miscompile", ["relu"])
    assert repro["elements"] <= 16
    assert repro["compiles"] <= 8


@pytest.mark.parametrize("cases", [8000, pytest.param(100_000, marks=pytest.mark.long)])
def test_eager_against_itself_finds_only_its_own_deaths(unfuse, torch_python, cases):
    # Dynamo itself writes these out as several ops, which may round and overflow otherwise.
    ops = [op["name"] for op in unfuse.json("ops") if op["name"] not in ("addcdiv", "addcmul")]
    search = ["--ops", ",".join(ops), "--cases", cases, "--seed", 1]
    summary = unfuse.json("fuzz", *TORCH, "--backend", "eager", *search)
    assert summary["cases"] == cases
    for verdict in ("miscompile", "crash", "unstable", "unexplained"):
        assert summary["cases_by_verdict"][verdict] == 0
    # An eager op that kills the process, as `lcm` can, is a fault with any backend.
    findings = unfuse.json("list")
    assert {(each["verdict"], each["symptom"]) for each in findings} <= {("eager-fault", "signal")}
    if findings:
        assert_scripts_show_their_faults(unfuse, torch_python, findings)
    assert summary["waiting"] == 0


ZEROS_ADDED = "x = f32[1] {-0.0}\nz = zeros_like(x)\ns = add(x, z)\n"
TILED = "a = f32[2, 2, 8] {1}\nb = f32[2, 2, 8] strides(32, 16, 2) {1}\n"


@pytest.mark.parametrize(
    "spellings",
    [
        [ZEROS_ADDED + "y = reciprocal(s)", ZEROS_ADDED + "y = signbit(s)"],
        [
            "x = f32[1] {-1e-45}\ny = div(x, 7, rounding_mode='floor')",
            "x = f64[1] {1e-16}\nd = f64[1] {-1e308}\ny = floor_divide(x, d)",
        ],
        pytest.param(
            [
                TILED + "p = mul(a, b)\nt = transpose(p, 0, 1)\ny = sum(t, dim=[-1])",
                TILED + "p = add(a, b)\nt = transpose(p, 0, 1)\ny = min(t, dim=2)[1]",
            ],
            marks=pytest.mark.long,
        ),
    ],
    ids=["wrong zero", "floor division", "overrun"],
)
def test_spellings_of_one_fault_make_one_finding(unfuse, spellings):
    for lines in spellings:
        graph = unfuse.write("case.graph", f"unfuse 1\n{lines}\nreturn y\n")
        unfuse("reduce", *TORCH, graph, "--db", "unfuse.db")
    (finding,) = unfuse.json("list")
    assert finding["verdict"] in {"miscompile", "crash"}
    assert finding["repros"] == 2


def assert_scripts_show_their_faults(unfuse, python, findings):
    assert findings
    for finding in findings:
        script = f"{finding['id']}.py"
        unfuse("export", finding["id"], "--format", "py", "-o", script)
        run = subprocess.run(
            [python, script], cwd=unfuse.folder, capture_output=True, text=True, check=False
        )
        assert run.returncode == 1, finding["title"]
        if (finding["verdict"], finding["symptom"]) == ("eager-fault", "signal"):
            assert "exit status -" in run.stderr
        else:
            assert "eager" in run.stdout, run.stderr


def test_a_campaign_finds_a_real_fault_and_its_script_shows_it(unfuse, torch_python):
    only = ("--ops", "remainder", "--dtypes", "f32", "--no-corpus")
    unfuse("fuzz", *TORCH, *only, "--cases", 1000, "--seed", 1)
    findings = unfuse.json("list", "--verdict", "miscompile")
    assert findings[0]["cause"] == "vectorization"
    assert_scripts_show_their_faults(unfuse, torch_python, findings[:1])


@pytest.mark.long
def test_every_finding_of_a_campaign_exports_to_a_script_that_shows_it(unfuse, torch_python):
    unfuse("fuzz", *TORCH, "--no-corpus", "--time", "20m")
    assert_scripts_show_their_faults(unfuse, torch_python, unfuse.json("list"))


def test_the_error_of_vector_erf_is_a_fault_until_one_is_added(unfuse):
    start = "unfuse 1\nx = f32[64] range(-0.1, 0.003)\ny = erf(x)\n"
    alone = unfuse.write("alone.graph", f"{start}return y\n")
    shifted = unfuse.write("shifted.graph", f"{start}z = add(y, 1)\nreturn z\n")
    results = unfuse.json("check", *TORCH, alone, shifted, status=1)
    assert [each["verdict"] for each in results] == ["miscompile", "noise"]
