"""Inductor's decompositions and lowerings, interpreted, and the screen that they make possible."""

import subprocess
import sys

import pytest
from conftest import ROOT

sys.path.append(str(ROOT / "bench"))
import gate

# Prints each call whose interpreted result is not eager's, or whose last op was left to eager.
CALLS = """
import torch, torch._inductor.compile_fx, torch.nn.functional as F
from unfuse_worker.pytorch.interpreter.dispatch import Interpreting

torch.manual_seed(1)
i = torch.tensor([2, -1, 0])
for text in [
    "x.flip(0, 1, 2)", "x[1:, ::2].repeat(1, 3, 2)", "x.unfold(2, 2, 3)", "x.diagonal(-1, 1, 2)",
    "F.pad(x, (2, 1), value=7)", "F.avg_pool2d(x, 3, 2, 1, count_include_pad=False)",
    "x.select_scatter(x[0] * 2, 0, -2)", "x[:, i]", "x.index_put((i,), x + 1, accumulate=True)",
    "torch.cat([x.sum(0, keepdim=True), x])", "x.sum((0, 2))", "x.argmax(2)", "x.var(2)",
    "x.half().mean(1)", "x.pow(3)", "(x * 99).char().div(x.char() | 1, rounding_mode='floor')",
]:
    mode = Interpreting()
    for _ in range(2):  # the second input meets the loops that were recorded for the first
        x = torch.randn(3, 5, 40)
        with mode.active():
            got = eval(text)
        if not torch.allclose(got, eval(text), 1e-3, 1e-5) or not [*mode.lowered.values()][-1]:
            print(text)
"""


@pytest.mark.parametrize(
    ("changes", "wrong"),
    [([], ""), (["flip", "pad"], "x.flip(0, 1, 2)\n" * 2 + "F.pad(x, (2, 1), value=7)\n" * 2)],
)
def test_loops_give_what_the_lowering_says(tmp_path, repo, torch_python, changes, wrong):
    python = gate.patched_python(torch_python, [gate.TUNING[x] for x in changes], tmp_path)
    done = subprocess.run([python, "-B", "-c", CALLS], cwd=repo / "python", capture_output=True)
    assert (done.returncode, done.stdout.decode()) == (0, wrong), done.stderr.decode()


@pytest.mark.long(seconds=90)
def test_the_screen_finds_a_wrong_lowering_and_passes_on_little_else(unfuse, torch_python):
    patched = gate.patched_python(torch_python, [gate.TUNING["select_scatter"]], unfuse.folder)
    command = ("fuzz", "--target=torch:cpu", "--no-corpus", "--jobs=1", "--seed=1", "--dtypes=f32")
    command += ("--ops=select_scatter,flip,roll,tril,sum,neg", "--cases=12000")
    assert unfuse.json(*command, "--db=a.db")["sources"]["screened"]["graphs"] == 0
    summary = unfuse.json(*command, "--db=b.db", "--python", patched)
    assert summary["sources"]["screened"]["graphs"] > 0 and summary["new_findings"] > 0
