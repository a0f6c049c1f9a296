"""Deep and large graphs: judging op by op, reducing, and searching around them and their inputs."""

import contextlib
import os
import re
import signal
import sqlite3
import time

import pytest

HOST = ("--target", "native:cpu")


def layers(count, width, special, rows=4):
    """Linear layers with a ReLU written in place, or with the op that `special` gives for one."""
    lines = ["unfuse 1", f"h0 = f32[{rows}, {width}] normal(0, 1, seed=1)"]
    for i in range(1, count + 1):
        lines += [
            f"w{i} = f32[{width}, {width}] normal(0, {(2 / width) ** 0.5:.3f}, seed={i + 1})",
            f"z{i} = linear(h{i - 1}, w{i})",
            f"h{i} = " + special.get(i, "relu_({z})").format(z=f"z{i}"),
        ]
    return "\n".join([*lines, f"return h{count}"])


@pytest.fixture
def wrong_tanh(unfuse):
    """An environment in which the built-in compiler's tanh is too large by one part in 10,000."""
    unfuse.write("faulty-cc", r"""sed '/^#line 1/,$ s/tanhf*(/1.0001f * tanhf(/' | cc "$@" """)
    return {"CC": "sh faulty-cc"}


def test_a_slight_fault_in_layer_40_is_a_miscompile(unfuse, wrong_tanh):
    graph = unfuse.write("deep.graph", layers(48, 16, {40: "tanh({z})"}))
    assert unfuse.json("check", *HOST, graph)[0]["verdict"] == "noise"
    [verdict] = unfuse.json("check", *HOST, graph, status=1, env=wrong_tanh)
    assert (verdict["verdict"], verdict["ops"]) == ("miscompile", ["tanh"])
    assert "Op 80 of 96, tanh (`h40`)" in verdict["summary"]
    repro = unfuse.json("reduce", *HOST, graph, env=wrong_tanh)
    assert (repro["verdict"], repro["ops"], repro["elements"]) == ("miscompile", ["tanh"], 1)


@pytest.mark.parametrize(("count", "width", "rows"), [(1, 256, 256), (7, 512, 2)])
def test_an_ordinary_model_is_noise(unfuse, count, width, rows):
    graph = unfuse.write("a.graph", layers(count, width, {}, rows))
    assert unfuse.json("check", *HOST, graph)[0]["verdict"] == "noise"


def test_a_graph_too_deep_for_an_envelope_is_explained_and_reduced(unfuse):
    graph = unfuse.write("a.graph", layers(7, 512, {2: "reciprocal({z})"}, rows=16))
    [verdict] = unfuse.json("check", *HOST, graph, status=1)
    assert (verdict["verdict"], verdict["origin"]) == ("unstable", "linear")
    assert (verdict["amplifier"], verdict["mechanism"]) == (
        "reciprocal",
        "division by a value near zero",
    )
    assert "too deep" in verdict["summary"]
    assert verdict["nearer"] != "neither"
    repro = unfuse.json("reduce", *HOST, graph)
    assert repro["verdict"] == "unstable"
    assert len(repro["ops"]) <= 3
    assert repro["elements"] <= 2000


@pytest.mark.usefixtures("torch_python")
def test_a_fault_that_hides_when_its_operand_is_returned_is_found(unfuse, planted):
    graph = unfuse.write("a.graph", layers(16, 8, {11: "atan({z})"}))
    options = ("--target", "torch:cpu", "--backend", "planted")
    [verdict] = unfuse.json("check", *options, graph, status=1, env=planted)
    assert (verdict["verdict"], verdict["ops"]) == ("miscompile", ["linear", "atan"])


def test_a_campaign_searches_around_a_model_in_pieces(unfuse, wrong_tanh):
    graph = unfuse.write("big.graph", layers(3, 512, {2: "tanh({z})"}))
    unfuse("fuzz", *HOST, "--from", graph, "--cases", 16000, "--seed", 1, env=wrong_tanh)
    found = [f for f in unfuse.json("list") if f["verdict"] == "miscompile"]
    assert found
    # A reduction keeps the one op that makes so slight a fault gross, if its case had one.
    for finding in found:
        assert finding["ops"][0] == "tanh" and len(finding["ops"]) <= 2, finding


SUM = """unfuse 1
x = f32[2, 64] uniform(0, 1, seed=1)
w = f32[1, 64] uniform(-1, 1, seed=2)
y = linear(x, w)
return y
"""


def search(unfuse, *options, **keywords):
    graph = unfuse.write("sum.graph", SUM)
    return unfuse("fuzz", *HOST, "--from", graph, "--inputs-only", *options, **keywords)


def test_inputs_only_finds_a_mild_input_in_the_range_and_keeps_the_weights(unfuse):
    search(unfuse, "--range", "0,2e38", "--cases", 4000, "--seed", 1, "-o", "mild.graph")
    text = (unfuse.folder / "mild.graph").read_text()
    assert SUM.split("\n", 2)[2] in text
    values = [
        float(value) for value in re.findall(r"[^{}, \n]+", text.split("{", 1)[1].rsplit("}", 1)[0])
    ]
    assert min(values) >= 0
    # The weights of one sign add up to about 16, so nothing overflows below 2e37.
    assert 1.5e37 < max(values) < 1e38
    [verdict] = unfuse.json("check", "mild.graph", status=1)
    assert verdict["target"] == "native:cpu"
    assert (verdict["verdict"], verdict["mechanism"]) == ("unstable", "overflow")
    assert {"nan", "inf"} & {finding["symptom"] for finding in unfuse.json("list")}


def test_inputs_only_says_so_when_nothing_splits(unfuse):
    unfuse.write("neg.graph", SUM.replace("linear(x, w)", "neg(x)"))
    options = ("--from", "neg.graph", "--inputs-only", "--range", "x=-1..1", "--cases", 100)
    summary = unfuse.json("fuzz", *HOST, *options, "--fail-on-new")
    assert [summary[key] for key in ("graphs", "cases", "findings")] == [1, 100, 0]


def test_inputs_only_reports_when_it_is_interrupted(unfuse):
    graph = unfuse.write("sum.graph", SUM)
    with unfuse.start("fuzz", *HOST, "--from", graph, "--inputs-only") as process:
        assert "searching x in" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert "cases of one graph" in process.communicate()[0]
    assert process.returncode == 0


@pytest.mark.parametrize(
    "signals", [[signal.SIGKILL], [signal.SIGHUP], [signal.SIGTERM, signal.SIGTERM]]
)
def test_inputs_only_stores_as_it_goes(unfuse, signals):
    graph = unfuse.write("sum.graph", SUM)
    with unfuse.start("fuzz", *HOST, "--from", graph, "--inputs-only", "--seed", 1) as process:
        while not unfuse("list", "--json", status=None).stdout.strip("[] \n"):
            assert process.poll() is None
            time.sleep(0.05)
        for number in signals:
            process.send_signal(number)
            time.sleep(0.01)
        process.communicate()
    assert process.returncode == (-signal.SIGKILL if signal.SIGKILL in signals else 0)
    assert {finding["verdict"] for finding in unfuse.json("list")} == {"unstable"}


def test_inputs_only_sets_aside_what_a_locked_database_refuses(unfuse):
    unfuse("fuzz", *HOST, "--ops", "neg", "--no-corpus", "--cases", 1)
    options = (
        "--from",
        unfuse.write("sum.graph", SUM),
        "--inputs-only",
        "--cases",
        500,
        "--seed",
        1,
    )
    with (
        unfuse.start(
            "fuzz", *HOST, *options, env=os.environ | {"UNFUSE_DB_WAIT": "0.1"}
        ) as process,
        contextlib.closing(sqlite3.connect(unfuse.folder / "unfuse.db")) as lock,
    ):
        assert "searching" in process.stderr.readline()
        lock.execute("BEGIN IMMEDIATE")
        message = process.communicate()[1]
    [aside] = unfuse.folder.glob("unfuse.db.unsaved-*")
    assert process.returncode == 2
    assert f"unfuse merge --db unfuse.db {aside.name}" in message
    unfuse("merge", aside)
    assert unfuse.json("list")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--range", "2,1"], "the lesser number first"),
        (["--range", "0"], "LOW,HIGH"),
        (["--range", "nan,1"], "LOW,HIGH"),
        (["--range", "xx=0,1"], "did you mean `x`"),
        (["--range", "1e39,1e40"], "f32"),
        (["--ops", "add"], "drop --ops"),
        (["-o", "sum.graph"], "already exists"),
        (["-o", "no/such.graph"], "cannot write no/such.graph"),
        (["--db", "no/such.db"], "cannot write no/such.db"),
    ],
)
def test_inputs_only_refuses_wrong_options(unfuse, options, cause):
    assert cause in search(unfuse, "--cases", 1, *options, status=2).stderr
    assert not (unfuse.folder / "unfuse.db").exists()


def test_inputs_only_tries_nan_unless_it_is_given_a_range(unfuse):
    unfuse.write(
        "faulty-cc",
        r"""sed '/^#line 1/,$ s/tanhf*(\([^()]*\))/tanhf(\1 == \1 ? \1 : 0)/' | cc "$@" """,
    )
    graph = unfuse.write("tanh.graph", SUM.replace("linear(x, w)", "tanh(x)"))
    options = ("fuzz", *HOST, "--from", graph, "--inputs-only", "--cases", 500, "--seed", 1)
    env = {"CC": "sh faulty-cc"}
    assert unfuse.json(*options, "--range", "-1e38,1e38", env=env)["findings"] == 0
    assert "has NaN or an infinity" in unfuse(*options, env=env).stdout
    assert [(x["verdict"], x["symptom"]) for x in unfuse.json("list")] == [("miscompile", "nan")]


def test_a_lost_term_of_a_long_sum_shows_on_sharp_inputs(unfuse, planted, torch_python):
    graph = unfuse.write(
        "sum.graph", ("unfuse 1\nx = f32[8190] uniform(0, 1, seed=1)\ny = nansum(x)\nreturn y")
    )
    options = ("check", "--target", "torch:cpu", "--backend", "planted", graph)
    [result] = unfuse.json(*options, env=planted, status=1)
    assert result["verdict"] == "miscompile"
    [result] = unfuse.json(*options, env=planted | {"PLANTED": "off"})
    assert result["verdict"] == "noise"


def test_a_fault_in_a_deep_backward_pass_is_traced_to_its_op(unfuse, planted, torch_python):
    text = layers(30, 32, {20: "tanh({z})"}).replace("f32[4, 32]", "f32[4, 32] requires_grad")
    text = text.replace(
        "return h30", ("g = f32[4, 32] normal(0, 1, seed=99)\nd = grad(h30, h0, g)\nreturn d")
    )
    options = ("--target", "torch:cpu", "--backend", "planted", unfuse.write("deep.graph", text))
    [result] = unfuse.json("check", *options, env=planted, status=1)
    assert result["verdict"] == "miscompile"
    assert sorted(result["ops"]) == ["grad", "tanh"]
