"""`check` and `reduce` on graph files."""

import os
import re
import resource
import select
import signal

import pytest

HOST = ("--target", "native:cpu")
AGREES = "unfuse 1\nx = f32[2] {1, 2}\ny = neg(x)\nreturn y\n"


@pytest.mark.parametrize(
    ("name", "origin", "amplifier", "cause"),
    [
        ("conv_near_max", "conv2d", "conv2d", "tf32"),
        ("norm_chain", "group_norm", "log", None),
        ("select_divide", "conv2d", "div", "tf32"),
        ("srgan_overflow", "conv2d", "conv2d", None),
    ],
)
def test_the_founding_reports_that_are_no_fault(unfuse, repo, name, origin, amplifier, cause):
    [verdict] = unfuse.json("check", *HOST, repo / "corpus" / f"{name}.graph", status=1)
    assert verdict["verdict"] == "unstable"
    assert (verdict["origin"], verdict["amplifier"]) == (origin, amplifier)
    assert verdict["cause"] == cause or (not cause and verdict["cause"] != "compiler")


def test_beta_zero_is_a_miscompile_of_the_algebra_pass(unfuse, repo):
    graph = repo / "corpus" / "beta_zero.graph"
    assert unfuse.json("check", *HOST, graph)[0]["verdict"] in ("agree", "noise")
    [verdict] = unfuse.json("check", *HOST, "--passes", "+algebra", graph, status=1)
    assert [verdict[key] for key in ("verdict", "symptom", "cause")] == [
        "miscompile",
        "nan",
        "algebra",
    ]


def test_a_loose_envelope_does_not_hide_a_fault(unfuse):
    # The sum may come out as anything from -Inf to NaN, so 0 times it may be 0 or NaN. On the value
    # that it really has, only NaN is right.
    text = """unfuse 1
        x = f32[1, 3] {3e38, 3e38, -3e38}
        s = sum(x, dim=1)
        y = mul(s, 0)
        return y"""
    [verdict] = unfuse.json(
        "check", *HOST, "--passes", "+algebra", unfuse.write("a.graph", text), status=1
    )
    assert (verdict["verdict"], verdict["ops"]) == ("miscompile", ["mul"])


def test_a_wrong_file_is_located_and_the_others_still_run(unfuse):
    unfuse.write("bad.graph", AGREES.replace("neg", "negg"))
    unfuse.write("good.graph", AGREES)
    result = unfuse("check", *HOST, "bad.graph", "good.graph", status=2)
    assert "bad.graph:3:5" in result.stderr
    assert "neg" in result.stderr
    assert result.stdout == "good.graph: agree on native:cpu\n"


def test_a_graph_can_come_from_a_pipe(unfuse):
    assert unfuse("check", *HOST, "-", stdin=AGREES).stdout == "-: agree on native:cpu\n"


def test_a_misspelt_setting_is_not_skipped(unfuse):
    text = AGREES.replace("x =", "set nativ.fma = off\nx =")
    assert "nativ.fma" in unfuse("check", *HOST, "-", stdin=text, status=2).stderr


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([f"{name} = f64[268435456] {{1}}" for name in "xyz"], "inputs together"),
        (["x = f32[16384, 16384] normal(0, 1, seed=1)", "y = matmul(x, x)"], "operations"),
        (["x = f32[1] {1}", "y = expand(x, 268435456)", "z = exp(y)"], "GB of memory"),
    ],
)
def test_too_large_a_graph_is_refused_in_little_memory(unfuse, lines, cause):
    unfuse.write("a.graph", "\n".join(["unfuse 1", *lines, "return x"]))
    limit = (4 << 30, 4 << 30)
    with unfuse.start(
        "check", *HOST, "a.graph", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, limit)
    ) as process:
        assert cause in process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == 2
    assert usage.ru_maxrss < 500_000  # kilobytes, with what the child had before its exec


def test_ending_the_process_group_ends_the_kernel_compiler_too(unfuse):
    os.mkfifo(unfuse.folder / "alive")
    unfuse.write("slow-cc", "exec sleep 120 > alive\n")
    environment = os.environ | {"CC": "sh slow-cc"}
    graph = unfuse.write("a.graph", AGREES)
    with (
        unfuse.start("check", *HOST, graph, env=environment, start_new_session=True) as process,
        (unfuse.folder / "alive").open() as alive,
    ):
        os.killpg(process.pid, signal.SIGTERM)
        assert select.select([alive], [], [], 60)[0], "the compiler still holds its end"


@pytest.mark.parametrize(
    ("ending", "verdict", "status"), [("kill -9 $$", "incomplete", 3), ("exit 1", "crash", 1)]
)
def test_a_compiler_that_is_killed_on_one_graph_is_no_crash(unfuse, ending, verdict, status):
    unfuse.write(
        "short-cc",
        f"cat > source\nsed -n '/^#line 1/,$p' source | grep -q tanh && {ending}\n"
        'cc "$@" < source',
    )
    unfuse.write("a.graph", AGREES.replace("neg", "tanh"))
    (result,) = unfuse.json("check", *HOST, "a.graph", status=status, env={"CC": "sh short-cc"})
    assert result["verdict"] == verdict


def test_a_kernel_that_faults_is_a_crash(unfuse):
    unfuse.write(
        "faulty-cc",
        r"""sed '/^#line 1/,$ s/tanhf*(/(*(volatile int *)0 = 0) + tanh(/' | cc "$@" """,
    )
    unfuse.write("faults.graph", AGREES.replace("neg", "tanh"))
    unfuse.write("good.graph", AGREES)
    faults, good = unfuse.json(
        "check", *HOST, "faults.graph", "good.graph", status=1, env={"CC": "sh faulty-cc"}
    )
    assert (faults["verdict"], faults["symptom"]) == ("crash", "signal")
    assert good["verdict"] == "agree"


def test_values_that_eager_rejects_are_an_error(unfuse):
    text = "unfuse 1\nx = i32[2] {1, 0}\ny = floor_divide(x, x)\nreturn y\n"
    message = unfuse("check", unfuse.write("a.graph", text), status=2).stderr
    assert "eager rejects" in message
    assert "floor_divide (`y`) needs values other than 0, and is given 0" in message


def with_gap(text):
    return re.sub(r"(?m)^unfuse 1$", 'unfuse 1\nunchecked "a call is left out"', text)


def test_a_gap_keeps_a_graph_from_being_cleared(unfuse, repo):
    unstable = (repo / "corpus" / "norm_chain.graph").read_text()
    assert unfuse.json("check", *HOST, "-", stdin=unstable, status=1)[0]["verdict"] == "unstable"
    for text in (AGREES, unstable):
        (result,) = unfuse.json("check", *HOST, "-", stdin=with_gap(text), status=3)
        assert (result["verdict"], result["unchecked"]) == ("incomplete", ["a call is left out"])


def test_a_gap_changes_nothing_about_a_fault(unfuse, repo):
    text = (repo / "corpus" / "beta_zero.graph").read_text()
    options = (*HOST, "--passes", "+algebra", "-")
    (result,) = unfuse.json("check", *options, stdin=with_gap(text), status=1)
    assert (result["verdict"], result["unchecked"]) == ("miscompile", ["a call is left out"])
    plain, gapped = (unfuse.json("reduce", *options, stdin=each) for each in (text, with_gap(text)))
    for key in ("id", "finding", "graph", "original", "cause"):
        assert gapped[key] == plain[key]


def test_a_title_has_the_dtype_of_what_differs(unfuse, repo):
    text = (repo / "corpus" / "beta_zero.graph").read_text()
    text = re.sub(r"(?m)^unfuse 1$", "unfuse 1\nids = i64[2] {0}", text)
    (result,) = unfuse.json("check", *HOST, "--passes", "+algebra", "-", stdin=text, status=1)
    assert result["title"].endswith("(f32)")


def test_a_memory_limit_that_is_passed_is_named(unfuse):
    unfuse.write("a.graph", "unfuse 1\nx = f64[268435456] {1}\nreturn x\n")
    limit = (1 << 30, 1 << 30)
    with unfuse.start(
        "check", *HOST, "a.graph", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, limit)
    ) as process:
        assert "the limit of 1024 MB that `ulimit -v` sets" in process.stderr.read()
        assert process.wait() == 2


def test_reduce_writes_a_graph_that_still_fails(unfuse, repo):
    graph = repo / "corpus" / "beta_zero.graph"
    unfuse("reduce", *HOST, "--passes", "+algebra", graph, "-o", "small.graph")
    [verdict] = unfuse.json("check", *HOST, "small.graph", status=1)
    assert (verdict["verdict"], len(verdict["ops"]), verdict["elements"]) == ("miscompile", 1, 3)
    assert "exists" in unfuse("reduce", *HOST, graph, "-o", "small.graph", status=2).stderr


def test_reduce_stores_a_finding_once(unfuse, repo):
    for _ in range(2):
        unfuse("reduce", *HOST, repo / "corpus" / "conv_near_max.graph", "--db", "unfuse.db")
    [finding] = unfuse.json("list")
    assert (finding["ops"], finding["cause"], finding["hits"]) == (["conv2d"], "tf32", 2)


def test_reduce_refuses_a_graph_that_agrees(unfuse):
    result = unfuse("reduce", *HOST, unfuse.write("a.graph", AGREES), "-o", "out", status=2)
    assert "nothing to reduce" in result.stderr
    assert not (unfuse.folder / "out").exists()


def test_repeated_lists_add_up(unfuse, repo):
    graph = repo / "corpus" / "beta_zero.graph"
    passes = ("--passes", "+algebra", "--passes", "-fma")
    (result,) = unfuse.json("check", "--target", "native:cpu", *passes, graph, status=1)
    assert result["verdict"] == "miscompile"
    targets = ("--target", "tourch", "--target", "native:cpu")
    assert "tourch" in unfuse("check", *targets, graph, status=2).stderr
