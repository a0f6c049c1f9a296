"""What the search takes from the compiler: its lines, its tables, and the constructs it offers."""

import ast
import json
import sqlite3
import subprocess

import pytest
from unfuse_worker.pytorch import coverage

SOURCE = """
def lower(graph):
    "Lowers."
    for node in graph:
        if node < 0:
            continue
        if node > 9:
            node = 9
"""

ROUTES = """unfuse 1
x = f32[4, 16] range(0, 1)
z = f32[4, 16] uniform(1, 2, seed=1)
u = f32[4, 16] uniform(1, 2, seed=2)
a = mul(x, 2) via foreach
b = mul(z, 3) via foreach
c = add(a, b) via cond
d = max(c, dim=1)[0] via cond
e = neg(z) via while_loop
s = amax(z)
g = mul(e, s) via item
h = sum(x, dim=[1]) via mask
k = clone(z)
add_(u, k, alpha=2) via custom_op
return d, g, h
"""

# Prints which patterns each of two programs that are compiled together fires, and who ran a line.
CREDIT = """
import importlib.util, pathlib, sys
from unfuse_worker.pytorch import coverage
package = pathlib.Path(importlib.util.find_spec("torch").origin).parent
coverage.install(package, pathlib.Path("lines"), {})
import inspect, torch
from torch._decomp.decompositions import hardswish_backward
from unfuse_worker.pytorch import errors
from unfuse_worker.pytorch.patches import feedback

class Done(BaseException): ...
def stop(*_): raise Done

names = {"torch": torch}
for i, body in enumerate(["x.t().t().sqrt().reciprocal()", "torch.nn.functional.hardswish(x)"]):
    exec(compile(f"def f{i}(x): return {body}", errors.program_file(1, i), "exec"), names)
f0, f1 = names["f0"], names["f1"]
coverage.listen()
report = feedback.Report(2)
torch._inductor.config.post_grad_custom_post_pass = stop
with report.watching():
    try:
        both = torch.compile(lambda a, b: (f0(a), f1(b)))
        both(torch.ones(2, 3), torch.ones(3, requires_grad=True))
    except Done:
        pass
lines, first = inspect.getsourcelines(hardswish_backward)
own = {f"_decomp/decompositions.py:{first + i}" for i in range(len(lines))}
print([("reciprocal_sqrt_to_rsqrt" in each, bool(own & each)) for each in report.features])
"""


def test_each_block_is_credited_to_the_node_that_was_taken_up_last():
    names = {}
    exec(coverage.instrument(ast.parse(SOURCE), {}, "ir.py", "_inductor/ir.py"), names)
    assert names["lower"].__doc__ == "Lowers."
    lines = coverage.Lines(3, {-1: 0, 1: 1, 10: 2}.get)
    with lines.recording():
        names["lower"]([-1, 1, 10])
    numbers = [sorted(int(name.split(":")[1]) for name in each) for each in lines.of_program]
    assert numbers == [[4, 5, 6], [5, 7], [5, 7, 8]]


def test_a_pattern_and_a_derivative_are_credited_to_their_own_programs(
    tmp_path, repo, torch_python
):
    command = ["env", f"PYTHONPATH={repo / 'python'}", torch_python, "-c", CREDIT]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "[(True, False), (False, True)]\n", done.stderr


@pytest.mark.usefixtures("torch_python")
def test_every_route_keeps_the_meaning_of_its_call(unfuse):
    unfuse.write("a.graph", ROUTES)
    for target in ("torch:cpu", "native:cpu"):
        (result,) = unfuse.json("check", "--target", target, "a.graph")
        assert result["verdict"] in ("agree", "noise")


@pytest.mark.long(seconds=20)
@pytest.mark.usefixtures("torch_python")
def test_a_view_of_a_frozen_weight_may_be_a_copy(unfuse):
    graph = "unfuse 1\nset inductor.freezing = true\nx = f32[1] {1}\nw = parameter([1], 0, f32)\n"
    unfuse.write("a.graph", graph + "v = expand(w, [1, -1])\ny = mul(x, w)\nreturn w, v, y\n")
    assert unfuse.json("check", "--target=torch:cpu", "a.graph")[0]["verdict"] == "agree"


FROZEN = """unfuse 1
set inductor.freezing = true
x = bf16[1, 1, 1, 1] {0}
w = parameter([1, 1, 1, 1], 0, bf16)
tiny = bf16[1, 1, 1, 1] {-9e-41}
c = conv2d(x, w)
y = sub(c, tiny)
return y
"""


@pytest.mark.long(seconds=30)
@pytest.mark.usefixtures("torch_python")
def test_frozen_code_may_flush_but_may_not_lose_a_nan(unfuse):
    unfuse.write("flushed.graph", FROZEN)
    lost = FROZEN.replace("bf16", "f32").replace("{0}", "{nan}").replace("sub(c, tiny)", "relu(c)")
    unfuse.write("lost.graph", lost)
    results = unfuse.json("check", "--target=torch:cpu", "flushed.graph", "lost.graph", status=1)
    assert results[0]["verdict"] in ("agree", "unstable")
    assert results[1]["verdict"] == "miscompile"


@pytest.mark.long(seconds=150)
@pytest.mark.usefixtures("torch_python")
def test_a_campaign_starts_from_the_tables_and_the_next_goes_on(unfuse):
    command = ("fuzz", "--target=torch:cpu", "--jobs=1", "--seed=5", "--db=a.db")
    first = unfuse.json(*command, "--cases=25000")
    assert first["sources"]["seeds"]["graphs"] > 0
    assert len(first["fired"]) + len(first["missed"]["rewrites"]) > 300
    assert any(name.startswith(("_sfdp", "_register")) for name in first["fired"])
    assert unfuse.json(*command, "--cases=1")["coverage"] >= first["coverage"] > 3000
    with sqlite3.connect(unfuse.folder / "a.db") as db:
        described = db.execute("SELECT environment FROM repros").fetchall()
    assert described and all("PyTorch version" in text for (text,) in described)


# Prints the calls that seeds make for the patterns of oneDNN with a cast in them.
CALLS_OF_SEEDS = """
import contextlib, random, torch._inductor.compile_fx
from unfuse_worker.pytorch import tables
from unfuse_worker.seeds import entries, expressions

class Calls(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, _, args=(), kwargs=None):
        print(function.__name__)
        return function(*args, **(kwargs or {}))

for seed, pattern in enumerate(tables.patterns().values()):
    if all(word in entries.ops_text(pattern) for word in ("mkldnn", "convert_element_type")):
        with contextlib.suppress(expressions.Unfit, RuntimeError):
            program = entries.from_expression(pattern, random.Random(seed))
            with Calls():
                program.run()
"""

SUBSCRIPTS_OF_SEEDS = """
import contextlib, random, torch._inductor.compile_fx
from unfuse_worker.pytorch import tables
from unfuse_worker.seeds import drafting, entries

class Subscripts(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, _, args=(), kwargs=None):
        if len(args) > 1 and isinstance(args[1], list):
            print(name, *(":" if x is None else str(x.dtype)[6:] for x in args[1]))
        return function(*args, **(kwargs or {}))

for name in ("aten.index", "aten.index_put"):
    for seed in range(400):
        with contextlib.suppress(Exception):
            program = entries.from_op(name, tables.ops()[name], random.Random(seed))
            drafting.inputs_of(program)
            with Subscripts():
                program.run()
"""


@pytest.mark.long(seconds=15)
def test_seeds_subscript_with_masks_and_with_indices_that_lie_apart(repo, torch_python):
    command = [torch_python, "-B", "-c", SUBSCRIPTS_OF_SEEDS]
    drawn = subprocess.check_output(command, cwd=repo / "python", text=True).splitlines()
    assert {"aten.index int64 : int64", "aten.index_put bool"} <= set(drawn)
    assert "aten.index bool" not in drawn  # the shape of its result depends on the values


OFFSETS_OF_SEEDS = """
import json, random
from unfuse_worker.seeds.arguments import Arguments, Style

for rng in map(random.Random, range(100)):
    print(json.dumps(Arguments(rng, Style.draw(rng)).tensor("offsets", None).tolist()))
"""


def test_the_offsets_of_a_seed_rise_from_zero(repo, torch_python):
    command = [torch_python, "-B", "-c", OFFSETS_OF_SEEDS]
    lines = subprocess.check_output(command, cwd=repo / "python", text=True).splitlines()
    drawn = list(map(json.loads, lines))
    assert all(each == sorted(each) and not any(each[:1]) for each in drawn)
    assert max(len(set(each)) for each in drawn) > 3


@pytest.mark.long(seconds=15)
def test_a_seed_spells_a_patterns_cast_as_users_do_and_writes_to_no_argument(repo, torch_python):
    command = [torch_python, "-B", "-c", CALLS_OF_SEEDS]
    calls = subprocess.check_output(command, cwd=repo / "python", text=True).split()
    assert calls.count("to") > 50
    assert not [call for call in calls if call.endswith("out") or "convert" in call]
