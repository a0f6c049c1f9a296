"""A draft or a page holds nothing of a user's own graph, and no home path, unless asked."""

import json
import sqlite3

import pytest
from stored import hex_id, make_repro

MODEL = """unfuse 1
set native.algebra = on
secret_input = f32[1, 2] {0.8125, 0.8125}
secret_weight = f32[2, 3] {0.765625}
secret_bias = f32[3] {nan, 0.765625, 0.765625}
secret_output = addmm(secret_bias, secret_input, secret_weight, beta=0)
return secret_output
"""
NATIVE = ("--target", "native:cpu")
SEARCH = ("fuzz", *NATIVE, "--from", "model.graph", "--seed", 1)


def shared_texts(unfuse, *options):
    drafts = unfuse.json("export", "--format", "md", "-o", "drafts", "--force", *options)
    return [draft["text"] for draft in drafts] + [unfuse("report", "-o", "-", *options).stdout]


@pytest.mark.parametrize(
    "command",
    [
        (*SEARCH, "--inputs-only", "--cases", 50),
        (*SEARCH, "--ops", "addmm", "--cases", 1000),
        ("reduce", *NATIVE, "model.graph", "--db", "unfuse.db"),
    ],
    ids=["inputs", "campaign", "reduce"],
)
def test_names_and_values_stay_out(unfuse, command):
    unfuse.write("model.graph", MODEL)
    unfuse(*command)
    for text in shared_texts(unfuse):
        assert "addmm" in text and "private graph" in text
        for secret in ("secret", "765625", "0.8125", "1.24414", "and minimized"):
            assert secret not in text
    assert "secret" in shared_texts(unfuse, "--include-private")[-1]
    with sqlite3.connect(unfuse.folder / "unfuse.db") as db:
        assert not db.execute("SELECT * FROM graphs WHERE target = 'native:cpu'").fetchall()


def test_stand_ins_are_valid_and_keep_only_the_order_of_magnitude(unfuse, store):
    graph = """unfuse 1
table = f32[4, 2] uniform(-3e11, 3e11, seed=98765)
tokens = i64[3] {3, 1, 2}
rate = float 0.0314159
rows = index_select(table, 0, tokens)
scaled = mul(rows, rate)
before rate = float 0.0271828
return scaled
"""
    message = "RuntimeError: table holds 271828"
    store(make_repro("mul: 314159, eager gives 1", graph=graph, message=message))
    with sqlite3.connect(unfuse.folder / "unfuse.db") as db:
        db.execute("UPDATE repros SET private = 1")
    draft, page = shared_texts(unfuse)
    for secret in ("tokens", "98765", "314159", "271828"):
        assert secret not in draft + page
    assert "RuntimeError" in draft and "index_select" in draft
    stand_in = json.JSONDecoder().raw_decode(page.split('"graph":')[1])[0]
    values = stand_in.split("{")[1].split("}")[0].split(",")
    assert len(values) == 8 and all(1e11 <= abs(float(value)) <= 1e12 for value in values)
    unfuse("check", *NATIVE, "-", stdin=stand_in.replace("before", "# before"))


def test_home_paths_stay_out(unfuse, store, monkeypatch):
    monkeypatch.setenv("HOME", "/shared/people/zoë/")
    paths = "g++ -I/home/alice/include /shared/people/zoë/k.cpp /Users/bob/x"
    store(make_repro("a", title=paths, message=paths, summary=paths, versions=f"torch 2, {paths}"))
    link = "https://example.org/home/page"
    unfuse("triage", hex_id("a"), "--note", paths, "--link", link)
    for text in shared_texts(unfuse):
        assert "-I~/include ~/k.cpp ~/x" in text and link in text
        assert not any(name in text for name in ("alice", "people", "bob"))
    assert all("alice" in text for text in shared_texts(unfuse, "--include-private"))
