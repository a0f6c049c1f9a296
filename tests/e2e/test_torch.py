"""The torch target: its rows, its workers, its set-up errors and its exported scripts."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time

import pytest
from processes import is_alive, wait_until
from unfuse_worker import cache

SINE = "unfuse 1\nx = f32[2] {0.5, -1}\ny = sin(x)\nreturn y\n"


def run(command, cwd, env=None):
    result = subprocess.run(
        command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True, timeout=3000
    )
    assert result.returncode == 0, result.stdout[-20000:] + result.stderr[-5000:]
    return result.stdout


@pytest.mark.usefixtures("torch_python")
class TestAgainstEager:
    def test_every_row_in_every_dtype(self, build, repo):
        run([build / "tests" / "check_rows"], repo)

    @pytest.mark.long(seconds=100)
    def test_the_gradient_of_every_row(self, build, repo):
        run([build / "tests" / "check_rows", "--gradients"], repo)

    def test_generated_graphs_are_accepted(self, build, repo):
        run([build / "tests" / "check_rows", "--generated=1000", "--brief"], repo)

    @pytest.mark.parametrize("chosen", ["sub", "--generated=200"])
    def test_a_wrong_row_fails_the_check(self, build, repo, tmp_path, chosen):
        (tmp_path / "sitecustomize.py").write_text("import torch\ntorch.sub = torch.add\n")
        command = [build / "tests" / "check_rows", chosen]
        # That loads torch before the worker has turned off its threads, which hang a fork.
        env = os.environ | {"PYTHONPATH": str(tmp_path), "OMP_NUM_THREADS": "1"}
        result = subprocess.run(command, cwd=repo, env=env, capture_output=True, text=True)
        assert result.returncode == 1, result.stdout + result.stderr
        failures = result.stdout.split("FAIL ")[1:]
        assert failures and all("sub" in failure for failure in failures)

    @pytest.mark.long
    def test_every_row_on_more_graphs(self, build, repo):
        run([build / "tests" / "check_rows", "--graphs=24", "--seed=2"], repo)


@pytest.mark.usefixtures("torch_python")
def test_executors(build, repo, planted):
    run([build / "tests" / "check_worker"], repo, planted)


@pytest.mark.usefixtures("torch_python")
@pytest.mark.parametrize(
    ("options", "env", "fix"),
    [
        (["--python", "/no/such/python"], {}, "--python or UNFUSE_PYTHON"),
        (["--python", "/bin/false"], {}, "--python or UNFUSE_PYTHON"),
        (["--backend", "inducter"], {}, "did you mean 'inductor'"),
        (["--mode", "fastest"], {}, "max-autotune"),
        (["--option", "cpp.simdlenn=1"], {}, "did you mean 'cpp.simdlen'"),
        (["--option", "pattern_matcher=maybe"], {}, "should be bool"),
        (["--option", "pattern_matcher"], {}, "KEY=VALUE"),
        (["--option", "cpp.simdlen=__import__('os')"], {}, "letters, digits"),
        (["--backend", "eager", "--mode", "max-autotune"], {}, "drop it"),
        (["--option", "torch.tf32=off"], {}, "use true or false"),
        (["--target", "torch:cuda"], {"CUDA_VISIBLE_DEVICES": ""}, "--target torch:cpu"),
        ([], {"CXX": "/no/such/compiler"}, "install g++"),
        ([], {"XDG_CACHE_HOME": "/dev/null"}, "set XDG_CACHE_HOME"),
        ([], {"UNFUSE_WORKER_TIMEOUT": "soon"}, "number of seconds"),
        (["--worker", "read x; echo hello"], {}, "worker-protocol.md"),
        (["--worker", """read x; echo '{"protocol": 2}'"""], {}, "speaks protocol 2"),
    ],
)
def test_bad_set_up_names_the_fix(unfuse, options, env, fix):
    graph = unfuse.write("sine.graph", SINE)
    result = unfuse("check", "--target", "torch:cpu", *options, graph, env=env, status=2)
    assert fix in result.stderr
    assert "Traceback" not in result.stderr


def test_an_interpreter_without_torch(unfuse):
    python = unfuse.write("python", f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -I -S "$@"\n')
    python.chmod(0o755)
    graph = unfuse.write("sine.graph", SINE)
    result = unfuse("check", "--target", "torch", "--python", python, graph, status=2)
    assert "pip install torch" in result.stderr


@pytest.mark.usefixtures("torch_python")
def test_a_hang_is_a_crash_and_the_next_graph_runs(unfuse, planted):
    hang = unfuse.write("hang.graph", "unfuse 1\nx = f32[1] {13}\ny = sinh(x)\nreturn y\n")
    fine = unfuse.write("sine.graph", SINE)
    # It holds for every request, and a new worker's first compile takes seconds.
    env = planted | {"UNFUSE_WORKER_TIMEOUT": "30"}
    options = ["--target", "torch:cpu", "--backend", "planted"]
    first, second = unfuse.json("check", *options, hang, fine, env=env, status=1)
    assert (first["verdict"], first["symptom"]) == ("crash", "timeout")
    assert second["verdict"] == "agree"


# Dies in each run as a worker does whose kernel has failed an assertion on a GPU.
ASSERTING_WORKER = """
import json, sys
for line in sys.stdin.buffer:
    request = json.loads(line)
    sys.stdin.buffer.read(request["bytes"])
    if request["request"] == "run":
        sys.exit(sys.argv[1])
    print(json.dumps({"protocol": 1, "device": "cuda"}), flush=True)
"""


def test_an_assertion_in_an_eager_kernel_is_a_rejection(unfuse):
    worker = shlex.join([sys.executable, "-Sc", ASSERTING_WORKER])
    graph = unfuse.write("sine.graph", SINE)
    (fault,) = unfuse.json("check", "--worker", f"{worker} 'illegal access'", graph, status=1)
    assert fault["verdict"] == "eager-fault"
    refused = unfuse("check", "--worker", f"{worker} 'device-side assert'", graph, status=2)
    assert "eager rejects" in refused.stderr


def test_a_full_gpu_is_no_finding(repo, torch_python):
    script = (
        "from unfuse_worker.pytorch.errors import check_survivable\n"
        "check_survivable(RuntimeError('CUDA out of memory. Tried to allocate 900 GiB'))\n"
        "check_survivable(RuntimeError('CUDA error: out of memory'))\n"
    )
    command = [torch_python, "-Bc", f"import torch._dynamo\n{script}"]
    result = subprocess.run(command, cwd=repo / "python", capture_output=True, text=True)
    assert "use fewer --jobs (RuntimeError: CUDA error: out of memory)" in result.stderr


def test_what_a_worker_starts_does_not_outlive_unfuse(unfuse):
    graph = unfuse.write("sine.graph", SINE)
    process = unfuse.start("check", "--worker", "sleep 600 & echo $! >p; mv p pid; wait", graph)
    try:
        wait_until((unfuse.folder / "pid").exists)
        pid = int((unfuse.folder / "pid").read_text())
        assert is_alive(pid)
    finally:
        process.send_signal(signal.SIGKILL)
        process.communicate()
    wait_until(lambda: not is_alive(pid))


def test_shortcuts_change_no_code_and_spread_no_failure(repo, torch_python):
    run([torch_python, "-B", "tests/shortcut_checks.py", "python"], repo)


@pytest.mark.usefixtures("torch_python")
def test_without_building_a_compile_can_fail_but_clears_nothing(unfuse):
    unbuilt = "unfuse 1\nset torch.build = false\n"
    fails = "i = i64[] {0}\nz = full([], 0)\ny = scatter(z, -1, i, 1.0)\nreturn y\n"
    files = [unfuse.write("a.graph", SINE.replace("unfuse 1\n", unbuilt))]
    files += [unfuse.write("b.graph", unbuilt + fails)]
    checked = unfuse.json("check", "--target=torch:cpu", *files, status=1)
    assert [each["verdict"] for each in checked] == ["incomplete", "crash"]


def test_the_example_worker(unfuse, repo, torch_python):
    worker = shlex.join([torch_python, str(repo / "examples" / "torchscript_worker.py")])
    agreeing = unfuse.write(
        "view.graph",
        "unfuse 1\nx = f32[2, 2] {1, 2, 3, 4}\nc = float 2.5\nv = t(x)\nw = mul_(v, c)\n"
        "y = sum(w)\nreturn w, y\n",
    )
    (result,) = unfuse.json("check", "--worker", worker, agreeing)
    assert result["verdict"] == "agree"


def test_the_cache_keeps_to_its_budget(tmp_path):
    for age in range(4):
        file = tmp_path / f"{age}.so"
        file.write_bytes(bytes(10_000))
        os.utime(file, (time.time() - 1000 * age,) * 2)
    cache.trim(tmp_path, budget=25_000)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["0.so", "1.so"]
    cache.trim(tmp_path, budget=0)
    assert [file.name for file in tmp_path.iterdir()] == ["0.so"]  # a job may be about to load it


def test_a_damaged_entry_of_the_cache_is_a_miss(tmp_path):
    entry = tmp_path / "entry"
    cache.write_entry(entry, b"machine\ncode")
    assert cache.read_entry(entry) == b"machine\ncode"
    assert list(tmp_path.iterdir()) == [entry]
    whole = entry.read_bytes()
    for damaged in (b"", whole[:-1], whole.replace(b"code", b"cold")):
        entry.write_bytes(damaged)
        assert cache.read_entry(entry) is None


def test_unlike_processors_share_no_kernels(tmp_path):
    def key(flags, speed, cores):
        description = f"model\t: 85\ncpu MHz\t: {speed}\nflags\t: {flags}\n\n" * cores
        (tmp_path / "cpuinfo").write_text(description)
        return cache.processor_key(tmp_path / "cpuinfo")

    assert key("avx2", 2000, 1) == key("avx2", 3000, 4) != key("avx2 avx512f", 2000, 1)


# A name, a symptom, an input, and the lines that lead from x to y.
FAULTS = [
    ("tiny", "value", "f32[3] {3e-8, 0.5, nan}", "y = erf(x)"),
    ("slight", "value", "f32[2] {1, inf}", "y = exp(x)"),
    ("integer", "value", "i64[1] {9007199254740993}", "y = bitwise_not(x)"),
    ("written", "value", "f32[2] {2, 3}", "y = square(x)"),
    ("gradient", "value", "f32[2] {2, 3}", "g = f32[2] {1}\nt = tanh(x)\ny = grad(t, x, g)"),
    ("nan", "nan", "f32[3] {-1, 2, 3}", "y = log(x)"),
    ("inf", "inf", "bf16[2] {0, nan}", "y = reciprocal(x)"),
    ("zero", "zero-sign", "f16[8] {0}", "y = neg(x)"),
    ("alias", "alias", "f32[] {1}", "y = clone(x)"),
    ("stride", "stride", "f32[2, 3] strides(1, 2) {1, 2, 3, 4, 5, 6}", "y = floor(x)"),
    ("dtype", "dtype", "f32[0] {}", "y = ceil(x)"),
    ("shape", "shape", "f32[1] {1}", "y = trunc(x)"),
    ("random", "nondeterministic", "f32[2] {1, nan}", "y = round(x)"),
    ("raises", "exception", "f32[1] {1}", "y = cos(x)\nbefore x = f32[3]"),
    ("dies", "signal", "f32[1] {13}", "y = tan(x)"),
    ("overrun", "signal", "f32[3] {-1}", "y = abs_(x)"),
]

# Importing torch takes longer than any of the scripts, so each runs in a fork.
SCRIPT_RUNNER = """
import json, multiprocessing, os, runpy, sys
import torch._dynamo

def run(script, planted):
    os.environ["PLANTED"] = planted
    os.dup2(os.open(f"{script}.{planted}", os.O_WRONLY | os.O_CREAT), 1)
    sys.argv = [script]
    runpy.run_path(script, run_name="__main__")

def status(*arguments):
    process = multiprocessing.get_context("fork").Process(target=run, args=arguments)
    process.start()
    process.join()
    return process.exitcode

torch.compile(lambda x: x + 1, backend="eager")(torch.ones(1))
print(json.dumps({file: [status(file, "on"), status(file, "off")] for file in sys.argv[1:]}))
"""


def test_a_script_keeps_inductors_settings(tmp_path, build, torch_python):
    setting = "set inductor.cpp.inject_relu_bug_TESTING_ONLY = accuracy"
    text = SINE.replace("sin", "relu").replace("\n", f"\n{setting}\n", 1)
    (tmp_path / "relu").write_text(text)
    script = run([build / "tests" / "print_script", "relu", "value", "relu"], tmp_path)
    assert len(script.splitlines()) < 32
    env = os.environ | {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "earlier")}
    result = subprocess.run([torch_python, "-c", script], env=env, capture_output=True, text=True)
    assert result.returncode == 1
    assert not (tmp_path / "earlier").exists()  # it could hold the answer of another build
    assert "compiled [tensor([1.500000000e+00, 0.000000000e+00])]" in result.stdout, result.stderr


def test_scripts_fail_only_while_the_fault_is_there(tmp_path, build, torch_python, planted):
    title = 'a title\nraise SystemExit(7)\r""" coding: rot13'
    for name, symptom, x, body in FAULTS:
        ops, _, before = body.partition("before")
        lines = f"x = {x}\n{ops}\n{before and 'before' + before}\nreturn y\n"
        (tmp_path / name).write_text(f"unfuse 1\nset torch.backend = planted\n{lines}")
        script = run([build / "tests" / "print_script", name, symptom, title], tmp_path)
        (tmp_path / f"show_{name}.py").write_text(script)
    scripts = [f"show_{name}.py" for name, *_ in FAULTS]
    statuses = json.loads(run([torch_python, "-c", SCRIPT_RUNNER, *scripts], tmp_path, planted))
    assert statuses == {script: [1, 0] for script in scripts}
    for (_, symptom, *_), script in zip(FAULTS, scripts, strict=True):
        printed = [line.split()[0] for line in (tmp_path / f"{script}.on").read_text().splitlines()]
        assert {"eager", "float64"} <= set(printed)
        assert "compiled" in printed or symptom in ("exception", "signal")
