"""What a worker keeps apart from a compiler's faults: the shell, a graph's settings, the host."""

import os
import re
import shlex
import subprocess
import sys
import time

import pytest
from unfuse_worker import machine, variables

TORCH = ("--target", "torch:cpu")
SINE = "x = f32[2] {0.5, -1}\ny = sin(x)\nreturn y\n"
RELU = "x = f32[2] {0.5, -1}\ny = relu(x)\nreturn y\n"


def write_graph(unfuse, body, name="case.graph"):
    return unfuse.write(name, f"unfuse 1\n{body}")


# Runs its first argument on the requests that its second names. It says that it can run no case.
MOCK_WORKER = """
import json, os, signal, subprocess, sys, time
for line in sys.stdin.buffer:
    request = json.loads(line)
    sys.stdin.buffer.read(request["bytes"])
    reply = {"protocol": 1, "device": "cpu"}
    if request["request"] == sys.argv[2]:
        exec(sys.argv[1])
    if request["request"] == "run":
        reply = {"outcomes": [{"raised": "answered", "kind": "unchecked"}], "rows": [0]}
    print(json.dumps(reply), flush=True)
"""


def mock_worker(code="pass", request="run", source=MOCK_WORKER):
    return "--worker", "exec " + shlex.join([sys.executable, "-ISc", source, code, request])


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("inductor.cpp.cxx", "some-program"),
        ("inductor.trace.enabled", "true"),
        ("inductor.an_option_of_a_later_release", "1"),
        ("torch.backend", "dynamo_minifier_backend"),
        ("xla.dump_to", "folder"),
        ("xla.gpu_cuda_data_dir", "folder"),
    ],
)
def test_a_graph_holds_only_harmless_settings(unfuse, key, value):
    graph = write_graph(unfuse, f"set inductor.cpp.simdlen = 1\nset {key} = {value}\n{SINE}")
    for command in (["check"], ["reduce"], ["fuzz", "--cases", 1, "--from"]):
        refusal = unfuse(command[0], *mock_worker(), *command[1:], graph, status=2).stderr
        assert key in refusal and "simdlen" not in refusal
    unfuse("check", *mock_worker(), "--option", f"{key}={value}", graph, status=3)


def test_campaigns_and_causes_use_only_settings_that_a_graph_may_hold(unfuse, repo):
    sources = [path.read_text() for path in repo.glob("exec/frameworks/*/switches.c")]
    keys = set(re.findall(r'"((?:inductor|xla)\.[\w.]+)"', "".join(sources)))
    assert len(keys) > 25
    unfuse("check", *[write_graph(unfuse, f"set {key} = 1\n{SINE}", key) for key in keys])


@pytest.mark.parametrize(
    "ending",
    [
        "os.kill(os.getpid(), signal.SIGKILL)",
        "os.kill(os.getpid(), signal.SIGXCPU)",
        "print('terminate called: std::bad_alloc', file=sys.stderr, flush=True); os.abort()",
        "raise MemoryError",
    ],
)
def test_a_death_that_the_machine_caused_is_no_finding(unfuse, ending):
    (result,) = unfuse.json("check", *mock_worker(ending), write_graph(unfuse, SINE), status=3)
    assert "short of memory" in result["unchecked"][0]


@pytest.mark.parametrize("request_name", ["load", "run"])
def test_one_kill_from_outside_costs_nothing(unfuse, request_name):
    once = "if not os.path.exists('killed'): os.mkdir('killed'); os.kill(os.getpid(), 9)"
    graph = write_graph(unfuse, SINE)
    (result,) = unfuse.json("check", *mock_worker(once, request_name), graph, status=3)
    assert (unfuse.folder / "killed").exists() and "answered" in result["unchecked"][0]


def test_a_deadline_leaves_out_the_time_without_a_processor(unfuse):
    graph, env = write_graph(unfuse, SINE), {"UNFUSE_WORKER_TIMEOUT": "1"}
    held_up = "os.system(f'kill -STOP {os.getpid()}; sleep 2.5; kill -CONT {os.getpid()}')"
    (result,) = unfuse.json("check", *mock_worker(held_up), graph, env=env, status=3)
    assert "answered" in result["unchecked"][0]
    for hang in ("time.sleep(600)", "while True: pass"):
        result = unfuse("check", *mock_worker(hang), graph, env=env, status=2)
        assert "no answer within 1 seconds" in result.stderr


# Notes each run, and hangs in as many of the first as its argument says.
SLOW_AT_FIRST = """
import json, pathlib, sys, time
log = pathlib.Path(sys.argv[2])
for line in sys.stdin.buffer:
    request = json.loads(line)
    sys.stdin.buffer.read(request["bytes"])
    reply = {"protocol": 1, "device": "cpu"}
    if request["request"] == "run":
        log.write_text(runs := log.read_text() + f"{request['side']} {request['count']}\\n")
        if runs.count("\\n") <= int(sys.argv[1]):
            time.sleep(600)
        outcome = {"raised": "answered", "kind": "unchecked"}
        reply = {"outcomes": [outcome], "rows": [0] * request["count"]}
    print(json.dumps(reply), flush=True)
"""


@pytest.mark.parametrize("hangs", [1, 2])
def test_a_search_gives_up_on_inputs_that_keep_eager_busy(unfuse, hangs):
    log = unfuse.write("runs", "")
    options = [*mock_worker(str(hangs), str(log), SLOW_AT_FIRST), "--cases", 1, "--jobs", 1]
    env = {"UNFUSE_WORKER_TIMEOUT": "2"}
    unfuse("fuzz", *options, "--from", write_graph(unfuse, SINE), env=env, status=None)
    runs = [(side, int(rows)) for side, rows in map(str.split, log.read_text().splitlines())]
    eager_only = sum(rows if side == "eager" else -rows for side, rows in runs)
    # Only the first input is tried again. If that hangs too, the compiled side is spared them all.
    assert eager_only == 1 + (runs[0][1] if hangs == 2 else 0)


@pytest.mark.parametrize("flush", ["False", "request['request'] == 'hello'"])
def test_a_worker_that_does_not_flush_is_told_so(unfuse, flush):
    worker = mock_worker(source=MOCK_WORKER.replace("flush=True", f"flush={flush}"))
    start = time.monotonic()
    assert (
        "flush"
        in unfuse("check", *worker, write_graph(unfuse, SINE), status=2).stderr.split(
            "broke the protocol"
        )[1]
    )
    assert time.monotonic() - start < 120


# Reads on while it has another socket, as ssh does while the far end works.
RELAYING = """
import socket
ends = socket.socketpair()
signal.signal(signal.SIGALRM, lambda *_: 1 / 0)
signal.alarm(5 if request["side"] == "eager" else 1)
try:
    os.read(0, 1)
except ZeroDivisionError:
    pass
"""


def test_a_relay_may_take_its_time(unfuse):
    unfuse("check", *mock_worker(RELAYING), write_graph(unfuse, SINE), status=3)


@pytest.mark.parametrize(
    ("status", "output", "is_the_machines"),
    [
        (-9, "", True),
        (137, "", True),
        (1, "g++: fatal error: Killed signal terminated program cc1plus", True),
        (1, "cc1plus: out of memory allocating 65536 bytes", True),
        (1, "k.cpp:9:1: fatal error: error writing to k.s: No space left on device", True),
        (1, "k.cpp:9:1: error: 'tmp3' was not declared in this scope", False),
        (1, "k.cpp:9:1: internal compiler error: in emit_move_insn", False),
    ],
)
def test_why_a_compiler_failed(status, output, is_the_machines):
    run = subprocess.CalledProcessError(status, ["g++"], output.encode())
    assert bool(machine.compiler_trouble(run)) == is_the_machines


# It has the real one's name, so that the precompiled headers serve it too.
KILLED_COMPILER = """#!/bin/sh
for word; do
    case $word in *.cpp) grep -qs 7919 "$word" && kill -KILL $$ ;; esac
done
PATH=${PATH#*:} exec g++ "$@"
"""
WRITE_THROUGH_STRIDES = (
    "x = f32[4] {1}\nu = view(x, [2, 2])\nv = as_strided(u, [2], [2])\ny = add_(v, 1)\nreturn y\n"
)
# 2 TiB, which the limit on the address space keeps any machine from granting.
TOO_LARGE = "set torch.backend = hungry\n" + SINE
HUNGRY_BACKEND = """
import resource, torch

def hungry(module, inputs):
    resource.setrlimit(resource.RLIMIT_AS, (1 << 40, 1 << 40))
    return lambda *_: torch.empty(1 << 39)
"""


@pytest.mark.usefixtures("torch_python")
def test_only_the_compilers_own_failures_are_crashes(unfuse):
    unfuse.write("g++", KILLED_COMPILER).chmod(0o755)
    unfuse.write("hungry_backend.py", HUNGRY_BACKEND)
    (unfuse.folder / "hungry-1.dist-info").mkdir()
    unfuse.write("hungry-1.dist-info/METADATA", "Name: hungry\nVersion: 1\n")
    entry = "[torch_dynamo_backends]\nhungry = hungry_backend:hungry\n"
    unfuse.write("hungry-1.dist-info/entry_points.txt", entry)
    env = {"PATH": f"{unfuse.folder}:{os.environ['PATH']}", "PYTHONPATH": str(unfuse.folder)}
    bodies = {
        "declined": WRITE_THROUGH_STRIDES,
        "killed": RELU.replace("[2] {0.5, -1}", "[7919] {1}"),
        "hungry": TOO_LARGE,
    }
    graphs = [write_graph(unfuse, body, name) for name, body in bodies.items()]
    result = unfuse("check", *TORCH, *graphs, env=env, status=2)
    assert "crash" not in result.stdout
    assert "PyTorch declines to compile this" in result.stdout
    assert "the compiler `g++` was killed by SIGKILL" in result.stderr
    assert "memory ran short" in result.stdout


@pytest.mark.usefixtures("torch_python")
def test_variables_are_cleared_or_recorded(unfuse, planted):
    env = planted | {"TORCHDYNAMO_DISABLE": "1", "ONEDNN_MAX_CPU_ISA": "AVX2"}
    graph = write_graph(unfuse, "x = f32[1] {1}\ny = exp(x)\nreturn y\n")
    result = unfuse("reduce", *TORCH, "--backend", "planted", graph, "--db", "unfuse.db", env=env)
    assert "ignoring TORCHDYNAMO_DISABLE" in result.stderr
    (finding,) = unfuse.json("list")
    script = unfuse("export", finding["id"], "--format", "py").stdout
    assert script.index('os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"') < script.index("import torch")


def test_the_flags_of_xla_are_cleared_but_for_its_installation(monkeypatch):
    kept = {"XLA_FLAGS": "--xla_gpu_cuda_data_dir=/cuda", "JAX_PLATFORMS": "cpu", "TF_VAR_a": "1"}
    flags = "--xla_cpu_enable_fast_math=true " + kept["XLA_FLAGS"]
    monkeypatch.setattr(os, "environ", kept | {"XLA_FLAGS": flags, "JAX_DISABLE_JIT": "1"})
    assert variables.clear(variables.OF_XLA) == ["JAX_DISABLE_JIT", "XLA_FLAGS"]
    assert os.environ == kept


# Renames something throughout torch, as a new release might.
RENAMER = """
import importlib.machinery, os, re

loader = importlib.machinery.SourceFileLoader
get_code, name = loader.get_code, re.compile(rf"\\b{os.environ['RENAMED']}\\b")

def get_renamed_code(self, module):
    if module.startswith(("torch._inductor", "torch._dynamo", "torch._functorch")):
        source, count = name.subn(r"\\g<0>_anew", self.get_source(module))
        if count:
            return self.source_to_code(source, self.path)
    return get_code(self, module)

loader.get_code = get_renamed_code
"""


@pytest.mark.long
@pytest.mark.usefixtures("torch_python")
@pytest.mark.parametrize("name", ["get_command_line", "get_nodes", "load_pybinding", "CppBuilder"])
def test_a_patch_that_no_longer_fits_is_dropped(unfuse, name):
    unfuse.write("sitecustomize.py", RENAMER)
    env = {"PYTHONPATH": str(unfuse.folder), "RENAMED": name}
    (result,) = unfuse.json("check", *TORCH, write_graph(unfuse, RELU), env=env)
    assert result["verdict"] == "agree"
