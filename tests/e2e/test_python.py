"""The Python package, its pytest plugin, its wheel, and `unfuse kernel`."""

import json
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from conftest import BINARY, ROOT


def run(*command, cwd=None, path=(), status=0):
    """With this checkout's package, and with pytest, which the interpreter with torch lacks."""
    folders = [*path, ROOT / "python", sysconfig.get_path("purelib")]
    env = os.environ | {"UNFUSE": str(BINARY), "PYTHONPATH": os.pathsep.join(map(str, folders))}
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True, check=False
    )
    assert done.returncode == status, done.stdout[-6000:] + done.stderr[-3000:]
    return done.stdout


@pytest.mark.parametrize("name", sorted(x.name for x in (ROOT / "tests/python").glob("test_*.py")))
def test_the_package(torch_python, name):
    assert " passed" in run(torch_python, "-m", "pytest", "-q", ROOT / "tests/python" / name)


KERNEL_TESTS = """
import torch, unfuse

def test_right():
    unfuse.assert_correct(torch.relu, (torch.randn(4),), candidate=lambda x: x.clamp(min=0))

def test_wrong():
    unfuse.assert_correct(torch.relu, (-torch.ones(4),), candidate=torch.abs)
"""


def test_under_xdist_a_failure_prints_its_seed_keeps_it_and_runs_first(torch_python, tmp_path):
    (tmp_path / "test_kernels.py").write_text(KERNEL_TESTS)
    command = [torch_python, "-m", "pytest", "-v", "-p", "unfuse.pytest_plugin"]
    first = run(*command, "-n", 1, cwd=tmp_path, status=1)
    assert "legal range" in first
    assert "1 failed, 1 passed" in first
    [seed] = set(re.findall(r"--unfuse-seed=(\d+)", first))
    second = run(*command, cwd=tmp_path, status=1)
    assert f"repeat it with --unfuse-seed={seed}" in second
    assert second.index("::test_wrong") < second.index("::test_right")


PROBLEM = """
import torch

class Model(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.linear = torch.nn.Linear(width, width)

    def forward(self, x):
        return self.linear(x).softmax(-1)

def get_inputs():
    return [torch.randn(4, 300)]

def get_init_inputs():
    return [300]
"""
ANSWER = """
import os, torch

class ModelNew(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.layer, self.kept = torch.nn.Linear(width, width), dict()

    def forward(self, x):
        right = (x @ self.layer.weight.T + self.layer.bias).log_softmax(-1).exp()
        return {}
"""


@pytest.mark.parametrize(
    ("returned", "verdicts", "status"),
    [
        ("right", {"agree", "noise"}, 0),
        ("torch.zeros_like(x)", {"miscompile"}, 1),
        ("self.kept.setdefault(x.shape, right)", {"miscompile"}, 1),
        ("torch.empty_like(x)", {"miscompile"}, 1),
        ("os.abort()", {"crash"}, 1),
    ],
)
def test_kernel_is_not_fooled(unfuse, returned, verdicts, status):
    files = unfuse.write("problem.py", PROBLEM), unfuse.write("answer.py", ANSWER.format(returned))
    [result] = unfuse.json("kernel", *files, status=status)
    assert result["verdict"] in verdicts


def test_kernel_names_what_a_file_lacks(unfuse):
    problem = unfuse.write("problem.py", PROBLEM)
    assert "does not define ModelNew" in unfuse("kernel", problem, problem, status=2).stderr


def readme_example():
    text = (ROOT / "README.md").read_text()
    found = re.search(r"```python\n(.*?)```", text, re.DOTALL)
    assert found[1].count("\n") <= 10
    assert text[: found.end()].count("\n") <= 40
    return found[1]


def test_the_readmes_example_runs(torch_python):
    assert run(torch_python, "-c", readme_example()).startswith("miscompile")


@pytest.mark.long(seconds=100)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip_installs_it(torch_python, tmp_path, source):
    def call(*command):
        env = {k: v for k, v in os.environ.items() if not k.startswith(("UNFUSE", "PYTHONPATH"))}
        return subprocess.check_output(list(map(str, command)), cwd=tmp_path, env=env, text=True)

    call(torch_python, "-m", "venv", "user")
    python, wanted = tmp_path / "user/bin/python", f"git+{ROOT.as_uri()}"
    if source == "wheel":
        call(python, "-m", "pip", "wheel", "--quiet", ROOT)
        [wanted] = tmp_path.glob("unfuse-*.whl")
    call(python, "-m", "pip", "install", "--quiet", wanted)
    site = "import sysconfig; print(sysconfig.get_path('purelib'))"
    Path(call(python, "-c", site).strip(), "torch.pth").write_text(call(torch_python, "-c", site))
    assert call(python, "-c", readme_example()).startswith("miscompile")
    (tmp_path / "sum.graph").write_text("unfuse 1\nx = f32[2] {1, 2}\ny = sum(x)\nreturn y\n")
    assert "agree" in call(tmp_path / "user/bin/unfuse", "check", "--target=torch", "sum.graph")
    plugins = "from importlib.metadata import entry_points as e; print(*e(group='pytest11').names)"
    assert "unfuse" in call(python, "-c", plugins)


@pytest.mark.long
@pytest.mark.parametrize(
    ("package", "faulty", "fixed", "case"),
    [
        ("liger-kernel", "0.3.0", "0.3.1", "kl_div"),
        ("liger-kernel", "0.5.2", "0.5.3", "rope"),
        ("liger-kernel", "0.5.3", "0.5.4", "layer_norm"),
        ("liger-kernel", "0.5.8", "0.5.9", "cross_entropy_by_row"),
        ("fla-core", "0.5.0", "0.5.1", "fla_causal_conv1d"),
        ("fla-core", "0.5.2", "0.6.0", "fla_gated_norm_linear"),
        ("unsloth", "2026.9.4", "2026.9.5", "unsloth_rms_norm"),
    ],
)
def test_a_released_fault_is_caught_and_its_fix_is_cleared(
    torch_python, tmp_path, package, faulty, fixed, case
):
    for version, verdicts in (
        (faulty, {"miscompile", "crash"}),
        (fixed, {"agree", "noise", "unstable"}),
    ):
        folder = tmp_path / version
        install = [
            sys.executable,
            "-m",
            "pip",
            "install",
            "--quiet",
            "--no-deps",
            "--target",
            folder,
        ]
        run(*install, f"{package}=={version}", "einops")
        printed = run(torch_python, ROOT / "tests/library_kernels.py", case, 16, path=[folder])
        assert json.loads(printed.splitlines()[-1])["verdict"] in verdicts
