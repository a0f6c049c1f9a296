"""unfuse import, on the scripts of tests/scripts/ and the models of tests/models.py."""

import re
import shutil
import subprocess
from collections import defaultdict

import pytest
from conftest import Unfuse

TORCH = ("--target", "torch:cpu")
SAME = "same eager results as the original"

pytestmark = pytest.mark.usefixtures("torch_python")


def ops_of(text):
    return re.findall(r"^\w+ = ([\w.]+)\(", text, re.MULTILINE)


class Imported:
    """One import for many tests, since starting torch is most of the cost."""

    def __init__(self, folder, script, *options):
        self.unfuse = Unfuse(folder)
        options = ("-o", "deep/out", *options)
        self.result = self.unfuse("import", script, *options, env={"PYTHONDONTWRITEBYTECODE": "1"})
        self.paths = defaultdict(list)
        for path in sorted((folder / "deep" / "out").glob("*.graph")):
            self.paths[re.search(r"# call \d+ of (\S+)", path.read_text())[1]].append(path)

    def texts(self, function):
        return [path.read_text() for path in self.paths[function]]

    def text(self, function):
        (text,) = self.texts(function)
        return text


@pytest.fixture(scope="module")
def idioms(tmp_path_factory, repo, torch_python):
    script = repo / "tests" / "scripts" / "idioms.py"
    return Imported(tmp_path_factory.mktemp("idioms"), script, "--calls", 2, "--", "model.pt2")


@pytest.fixture(scope="module")
def gaps(tmp_path_factory, repo, torch_python):
    return Imported(tmp_path_factory.mktemp("gaps"), repo / "tests" / "scripts" / "gaps.py")


def gaps_of(text):
    return re.findall(r'^unchecked "(.*)"$', text, re.MULTILINE)


def test_what_the_run_leaves_out_is_in_every_graph_and_random_numbers_are_no_gap(gaps):
    late_write, second_pass, fork = shared = gaps_of(gaps.text("whole"))
    assert "of late_write" in late_write and "written between" in late_write
    assert "further backward pass of two_passes" in second_pass
    assert "forks" in fork
    for function in gaps.paths:
        assert all(gaps_of(text)[-3:] == shared for text in gaps.texts(function))


@pytest.mark.parametrize(
    ("function", "words"),
    [
        ("custom_op", "gaps.spoil.default is left out"),
        ("branch", "cond is written out"),
        ("right_backward", "the backward of an autograd.Function (gaps.py:26)"),
        ("number_in_a_list", "dynamic are fixed"),
        ("own_backend", "a backend of its own"),
        ("own_pass", "inductor.post_grad_custom_post_pass"),
        ("own_decomposition", "changes torch._inductor.decomposition.decompositions"),
        ("own_lowering", ".lowerings"),
        ("own_method", "PatternMatcherPass.apply"),
        ("own_pattern", ".pass_patterns"),
        ("deterministic", "use_deterministic_algorithms"),
        ("marked", "some sizes are dynamic"),
    ],
)
def test_what_a_graph_cannot_hold_is_a_gap_in_its_file(gaps, function, words):
    first, *_ = gaps_of(gaps.text(function))
    assert words in first and f"  unchecked: {first}\n" in gaps.result.stdout


def test_small_calls_are_kept_past_the_usual_number(gaps):
    assert len(gaps.paths["many_calls"]) == 6


def test_a_reshape_inside_an_op_does_not_become_a_view(gaps):
    ops = ops_of(gaps.text("whole"))
    assert "bmm" in ops and "reshape" in ops and "view" not in ops


def test_every_graph_is_verified_and_a_difference_is_told(idioms):
    lines = [line for line in idioms.result.stdout.splitlines() if line.startswith("deep/out/")]
    assert len(lines) == sum(map(len, idioms.paths.values())) == 25
    (differing,) = [line for line in lines if not line.endswith(SAME)]
    assert "of <lambda>" in differing and "DIFFER" in differing
    assert "in eager mode, the gradient of x differs" in idioms.result.stdout


def test_the_terminal_has_our_results_and_the_next_command(idioms):
    assert "printed by the script" in idioms.result.stderr
    assert "printed by the script" not in idioms.result.stdout
    *_, ending, command = idioms.result.stdout.splitlines()
    assert ending.startswith("unchecked: the script ended with AssertionError: the outputs differ")
    assert command == "Next: unfuse check --target torch:cpu deep/out/idioms-*.graph"


@pytest.mark.parametrize(
    ("function", "ops"),
    [
        ("operators", "rsub pow add div permute matmul gt ge bitwise_not bitwise_and amax std"),
        ("keywords", "clamp cat sum gt where sort sort"),
        ("constants", "tensor add arange add ones add zeros zero_ add"),
        ("draws", "sin mul"),
        ("outside_the_table", "exp aten.linalg_qr.default add"),
        ("through_complex_numbers", "sin exp"),
        ("dynamo_gives_up", "tanh"),
        ("all_autocast", "matmul relu"),
        ("some_autocast", "to to matmul softmax to matmul"),
        ("Untrained", "conv2d batch_norm relu_"),
    ],
)
def test_calls_become_the_rows_that_they_mean(idioms, function, ops):
    assert ops_of(idioms.text(function)) == ops.split()


def test_subscripts_need_no_op_outside_the_table(idioms):
    ops = set(ops_of(idioms.text("subscripts")))
    assert {"slice", "copy_", "index", "index_put_", "add_", "index_columns"} <= ops
    assert not any(op.startswith("aten.") for op in ops)


def test_each_side_of_a_graph_break_is_a_graph(idioms):
    assert list(map(ops_of, idioms.texts("breaks"))) == [["sin"], ["cos"]]


def test_strides_and_shared_buffers_are_kept(idioms):
    text = idioms.text("strided")
    assert "x = f32[3, 3] strides(1, 4) offset(1) {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}" in text
    assert "y = f32[2] offset(2) in x" in text


def test_a_later_call_has_the_earlier_ones_before_it(idioms):
    first, second = idioms.texts("resized")
    assert "before" not in first
    assert "scale = float 1.5" in second
    earlier = "x = f32[2, 3, 4] requires_grad; scale = float 0.5; mul_grad = f32[2, 3, 2, 2]"
    assert f"before {earlier}" in second


def test_equal_calls_are_one_graph_and_further_calls_are_a_gap(idioms):
    calls = [re.search(r"call \d", text)[0] for text in idioms.texts("looped")]
    assert calls == ["call 1", "call 3"]
    assert re.search(r'unchecked "looped .* --calls keeps more', idioms.texts("looped")[0])


def test_gradients_have_the_seeds_that_the_script_gave(idioms):
    text = idioms.text("two_gradients")
    assert "{" + "3, " * 16 + "5}" in text
    assert ops_of(text).count("grad") == 2 and "detach" in ops_of(text)


def test_training_updates_the_statistics_and_inference_keeps_requires_grad(idioms):
    trained, untrained = idioms.text("Trained"), idioms.text("Untrained")
    assert ops_of(trained).count("grad") == 4
    assert "lerp_(norm_running_var," in trained and "training=True" in trained
    assert "conv_weight = f32[4, 3, 3, 3] requires_grad file(" in untrained


@pytest.mark.parametrize(
    ("function", "settings"),
    [
        ("operators", []),
        ("all_autocast", ["autocast = bf16"]),
        ("decorated", ["torch.dynamic = true", "torch.mode = max-autotune"]),
        ("other_backend", ["torch.backend = aot_eager"]),
        (
            "configured",
            [
                "inductor.cpp.simdlen = 1",
                "inductor.layout_optimization = false",
                "inductor.pre_grad_fusion_options = batch_relu",
            ],
        ),
    ],
)
def test_compile_options_become_settings(idioms, function, settings):
    assert re.findall(r"^set (.*)", idioms.text(function), re.MULTILINE) == settings


def test_every_graph_runs_in_check_and_unknown_aten_ops_do_not(idioms):
    text = idioms.text("outside_the_table").replace("linalg_qr.default", "linalg_qr.overloads")
    wrong = idioms.unfuse.write("wrong.graph", text)
    paths = [path for paths in idioms.paths.values() for path in paths]
    folder = shutil.copytree(paths[0].parent, idioms.unfuse.folder / "without_gaps")
    copies = [folder / path.name for path in paths]
    for copy in copies:
        copy.write_text(re.sub(r"(?m)^unchecked .*", "", copy.read_text()))
    options = (*TORCH, "--backend", "eager")
    result = idioms.unfuse("check", *options, *copies, paths[0], wrong, status=2)
    assert result.stdout.count(": agree on torch:cpu") == len(paths)
    assert f"{paths[0]}: incomplete on torch:cpu" in result.stdout
    assert "has no op aten.linalg_qr.overloads" in result.stderr


def test_an_exported_program_imports_and_force_replaces_only_its_own_graphs(idioms):
    unfuse, folder = idioms.unfuse, idioms.unfuse.folder
    shutil.copy(idioms.paths["operators"][0], folder / "model-12.graph")
    by_hand = unfuse.write("model-3.graph", "")
    unfuse("import", "model.pt2", "-o", ".")
    old = (folder / "model.graph").rename(folder / "model-7.graph")
    refused = unfuse("import", "model.pt2", "-o", ".", status=2)
    assert "model-7.graph already exists" in refused.stderr and "--force" in refused.stderr
    assert SAME in unfuse("import", "model.pt2", "-o", ".", "--force").stdout
    assert not old.exists() and by_hand.exists() and (folder / "model-12.graph").exists()
    text = (folder / "model.graph").read_text()
    assert ops_of(text) == ["conv2d", "batch_norm", "relu_"]
    assert '\ntarget "torch:cpu"\n' in text


@pytest.mark.long
def test_force_keeps_the_graph_of_a_script_with_the_same_name(unfuse):
    (unfuse.folder / "other").mkdir()
    unfuse.write("bug.py", COMPILED + "f(torch.ones(2))")
    unfuse.write("other/bug.py", COMPILED + "f(torch.ones(3))")
    unfuse("import", "bug.py", "-o", "out")
    refused = unfuse("import", "other/bug.py", "-o", "out", "--force", status=2)
    assert "out/bug.graph already exists, and is not marked" in refused.stderr
    assert "f32[2]" in (unfuse.folder / "out" / "bug.graph").read_text()


@pytest.mark.long
def test_a_compile_that_bypasses_torch_compile_is_a_gap(unfuse):
    direct = "torch._inductor.compile(torch.fx.symbolic_trace(lambda x: (x.t(),)), [torch.ones(2)])"
    unfuse.write("direct.py", f"{COMPILED}f(torch.ones(2))\n{direct}")
    # A view needs no kernel, and the second variable spares the builds that probe the CPU.
    env = {"TORCHINDUCTOR_CACHE_DIR": str(unfuse.folder), "TORCHINDUCTOR_VEC_ISA_OK": "1"}
    result = unfuse("import", "direct.py", "-o", "out", env=env)
    assert "gives to Inductor directly" in result.stdout


def test_numpy_reads_our_tensor_files_and_we_read_its_own(idioms, torch_python):
    folder = idioms.paths["Trained"][0].parent
    (ours,) = folder.glob("x-*.npy")
    program = f"import numpy; numpy.save('t.npy', numpy.load({ours.name!r})[0, 0].T)"
    subprocess.run([torch_python, "-c", program], cwd=folder, check=True)
    graph = folder / "t.txt"
    graph.write_text('unfuse 1\nx = f32[24, 24] file("t.npy")\ny = neg(x)\nreturn y\n')
    assert ": agree" in idioms.unfuse("check", "--target", "native:cpu", graph).stdout


COMPILED = "import torch\nf = torch.compile(lambda x: x + 1)\n"


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("import no_such_package", "failed before it compiled anything, with ModuleNotFoundError"),
        (COMPILED, "compiled nothing: it has to call what torch.compile returns"),
        (COMPILED + "f(torch.ones(2))\nf(torch.empty(2**28 + 1, dtype=torch.int8))", "too large"),
        pytest.param("print(1)", "it never calls torch.compile", marks=pytest.mark.long),
        pytest.param("import os; os.abort()", "killed by SIGABRT", marks=pytest.mark.long),
        pytest.param(COMPILED + "f(torch.ones(2).cuda())", "finds no GPU", marks=pytest.mark.long),
        pytest.param(COMPILED + "f(torch.ones([1] * 9))", "9 dimensions", marks=pytest.mark.long),
        pytest.param(COMPILED + "f(torch.ones(2) * 1j)", "no complex64", marks=pytest.mark.long),
    ],
)
def test_a_script_that_cannot_be_imported_leaves_nothing(unfuse, script, message):
    unfuse.write("bad.py", script)
    result = unfuse("import", "bad.py", "-o", "out", status=2, env={"CUDA_VISIBLE_DEVICES": ""})
    assert message in result.stderr and not result.stdout
    assert [path.name for path in unfuse.folder.iterdir()] == ["bad.py"]


@pytest.mark.long
def test_the_graphs_of_a_script_that_dies_are_kept(unfuse):
    unfuse.write("dies.py", COMPILED + "f(torch.ones(2))\nimport os; os.abort()")
    assert "killed by SIGABRT" in unfuse("import", "dies.py", "-o", "out").stdout
    text = (unfuse.folder / "out" / "dies.graph").read_text()
    assert ops_of(text) == ["add"] and "killed by SIGABRT" in gaps_of(text)[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.py", "-o", "out"], "absent.py: cannot open it"),
        ([".", "-o", "out"], "is a folder"),
        (["ran.py"], "-o DIR"),
        (["ran.py", "-o", "ran.py/out"], "cannot write to ran.py/out/"),
        (["ran.py", "-o", "out", "extra"], "put `--` before"),
        (["ran.py", "-o", "out", "--calls", "0"], "--calls takes a whole number"),
        (["ran.py", "-o", "out", "--python", "./absent"], "--python or UNFUSE_PYTHON"),
    ],
)
def test_wrong_usage_is_refused_before_the_script_runs(unfuse, arguments, message):
    unfuse.write("ran.py", "open('ran', 'w')")
    assert message in unfuse("import", *arguments, status=2).stderr
    assert [path.name for path in unfuse.folder.iterdir()] == ["ran.py"]


def import_divergences(unfuse, repo, *names):
    script = repo / "tests" / "scripts" / "divergences.py"
    unfuse("import", script, "-o", "out", "--", *names)
    return sorted((unfuse.folder / "out").glob("*.graph"))


def test_an_overflow_is_imported_and_stored_whole_without_its_tensor_files(unfuse, repo):
    (graph,) = import_divergences(unfuse, repo, "near_the_largest_float")
    native = ("--target", "native:cpu")
    (result,) = unfuse.json("check", *native, graph, status=1)
    assert (result["verdict"], result["cause"]) == ("unstable", "tf32")
    unfuse("reduce", *native, graph, "--db", "unfuse.db")
    tensors = list(graph.parent.glob("*.npy"))
    assert tensors
    for path in tensors:
        path.unlink()
    assert "cannot be found" in unfuse("check", *native, graph, status=2).stderr
    (finding,) = unfuse.json("list")
    text = unfuse("export", finding["id"], "--format", "graph").stdout
    assert "unstable" in unfuse("check", *native, "-", stdin=text, status=1).stdout


@pytest.mark.long
def test_a_fault_behind_an_op_outside_the_table_reduces_to_one_op(unfuse, repo):
    (graph,) = import_divergences(unfuse, repo, "planted")
    result = unfuse.json("reduce", *TORCH, graph)
    assert (result["verdict"], result["ops"]) == ("miscompile", ["relu"])


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        ("residue_of_a_norm", "unstable"),
        ("ignored_addend", "miscompile"),
        ("overlap_after_a_call", "miscompile"),
        ("stale_number", "miscompile"),
        ("overhanging_gradient", "miscompile"),
        ("constant_infinity", "crash"),
    ],
)
def test_real_faults_survive_the_import(unfuse, repo, name, verdict):
    last = import_divergences(unfuse, repo, name)[-1]
    assert unfuse.json("check", *TORCH, last, status=1)[0]["verdict"] == verdict


@pytest.mark.parametrize(
    "model",
    [
        pytest.param("resnet18 --size 64", marks=pytest.mark.long(seconds=40)),
        pytest.param("transformer", marks=pytest.mark.long(seconds=20)),
        pytest.param("srgan", marks=pytest.mark.long),
        pytest.param("resnet18 --size 64 --width 8 --train", marks=pytest.mark.long),
    ],
)
def test_models_import_and_are_no_miscompile(unfuse, repo, model):
    script = repo / "tests" / "models.py"
    result = unfuse("import", script, "-o", "out", "--", *model.split())
    assert SAME in result.stdout and not re.search("note|unchecked", result.stdout)
    (checked,) = unfuse.json("check", *TORCH, "out/models.graph", status=None)
    assert checked["verdict"] in {"agree", "noise", "unstable"}
