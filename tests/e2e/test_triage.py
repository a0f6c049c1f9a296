"""list, show, triage and merge, on databases of made-up repros."""

import json
import os
import pty
import re
import sqlite3
from contextlib import closing

import pytest
from stored import HOSTILE, hex_id, hostile_repro, make_repro

CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def titles(unfuse, *args):
    return [finding["title"] for finding in unfuse.json("list", *args)]


def test_ranking(unfuse, store):
    expected = [
        make_repro("ordinary", ordinary=True),
        make_repro("extreme"),
        make_repro("zero", symptom="zero-sign", ordinary=True),
        make_repro("crash", verdict="crash"),
        make_repro("unstable", verdict="unstable", ordinary=True),
        make_repro("addmm(beta=0), known upstream", ordinary=True),
        make_repro("reported", ordinary=True),
        make_repro("fixed", ordinary=True),
    ]
    store(*reversed(expected))
    unfuse("triage", hex_id("reported"), "--link", "https://example.org/1")
    unfuse("triage", hex_id("fixed"), "--status", "fixed")
    order = [repro["title"] for repro in expected]
    assert titles(unfuse) == order
    for limit in (1, 5, 6, 7):
        assert titles(unfuse, "--limit", limit) == order[:limit]
    table = unfuse("list").stdout.splitlines()
    assert "known" in table[6] and "pytorch/issues/196596" in table[6]
    assert [line[table[0].index("TITLE") :][:4] for line in table[1:]] == [t[:4] for t in order]


def test_json_has_the_contract_fields(unfuse, store):
    store(make_repro("a"), make_repro("a"))
    (finding,) = unfuse.json("list")
    expected = {"id": hex_id("a"), "status": "new", "hits": 2, "verdict": "miscompile"}
    expected |= {"symptom": "nan", "cause": "decompositions", "ops": ["addmm"], "elements": 11}
    assert expected.items() <= finding.items()
    assert {"add", "addmm"} <= {op["name"] for op in unfuse.json("ops")}


def test_filters(unfuse, store):
    store(make_repro("a"), make_repro("b", verdict="crash", ops=["add"], dtypes=["bf16"]))
    with sqlite3.connect(unfuse.folder / "unfuse.db") as db:
        db.execute("UPDATE findings SET first_seen = first_seen - 7200e6")
    store(make_repro("c", verdict="unstable", target="native:cpu", symptom="inf"))
    unfuse("triage", hex_id("b"), "--status", "confirmed")
    assert titles(unfuse, "--verdict", "crash,unstable") == ["b", "c"]
    assert titles(unfuse, "--status", "confirmed") == ["b"]
    assert titles(unfuse, "--symptom", "inf") == ["c"]
    assert titles(unfuse, "--op", "add_") == ["b"]
    assert titles(unfuse, "--dtype", "bfloat16") == ["b"]
    assert titles(unfuse, "--target", "torch") == ["a", "b"]
    assert titles(unfuse, "--target", "torch:cuda") == []
    assert titles(unfuse, "--campaign", "1") == ["a", "b"]
    assert titles(unfuse, "--campaign", "last") == ["c"]
    assert titles(unfuse, "--since", "1h", "--op", "addmm") == ["c"]
    assert len(unfuse.json("list", "--campaigns")) == 2


def test_repeated_filters_add_up(unfuse, store):
    store(make_repro("a"))
    store(make_repro("b", verdict="crash", ops=["max_pool2d"], dtypes=["f16"], target="mine:cpu"))
    for option, first, second in [
        ("--verdict", "miscompile", "unstable, crash"),
        ("--op", "addmm", "*pool2d"),
        ("--dtype", "float32", "f16"),
        ("--found-on", "torch", "mine"),
        ("--campaign", "1", "last"),
    ]:
        assert titles(unfuse, option, first) == ["a"]
        assert titles(unfuse, option, second) == ["b"]
        assert titles(unfuse, option, first, option, second) == ["a", "b"]


@pytest.mark.parametrize(
    ("args", "hint"),
    [
        (["list", "--verdict", "bug"], "miscompile"),
        (["list", "--op", "admm"], "did you mean 'addmm'"),
        (["list", "--dtype", "f128"], "f32"),
        (["list", "--found-on", "tourch"], "native:ptx, torch, torch:cpu"),
        (["recheck", "--found-on", "torch:gpu"], "torch:cuda"),
        (["list", "--symptom", "nan,infinity"], "zero-sign"),
        (["list", "--verdict", ""], "miscompile"),
        (["list", "--since", "soon"], "7d"),
        (["list", "--limit", "-1"], "0 for all"),
        (["list", "--campaign", "9"], "no such campaign"),
        (["list", "--campaigns", "--verdict", "crash"], "no ids or filters"),
        (["show"], "one id"),
        (["show", "ab"], "ambiguous; it could be ab00000000000000, ab10000000000000"),
        (["show", "0123"], "no finding"),
        (["show", "%"], "not an id"),
        (["triage", "ab0"], "--status"),
        (["triage", "ab0", "--status", "done"], "confirmed"),
        (["triage", "ab0", "--status", "duplicate"], "--of"),
        (["triage", "ab0", "--of", "ab0"], "itself"),
        (["triage", "ab0", "0123", "--status", "fixed"], "no finding"),
        (["triage", "ab0", "--split"], "only repro"),
    ],
)
def test_bad_requests_name_the_fix_and_change_nothing(unfuse, store, args, hint):
    store(make_repro("a", finding="ab" + "0" * 14), make_repro("b", finding="ab1" + "0" * 13))
    before = unfuse.json("list")
    result = unfuse(*args, status=2)
    assert hint in result.stderr
    assert not result.stdout
    assert unfuse.json("list") == before


def test_listed_ids_are_long_enough_to_use(unfuse, store):
    store(make_repro("a", finding="a" * 15 + "0"), make_repro("b", finding="a" * 15 + "1"))
    listed = unfuse("list", "--limit", "1").stdout.splitlines()[1].split()[0]
    assert unfuse.json("show", listed)["title"] == "a"


@pytest.mark.parametrize(
    ("dtype", "fused", "advice"),
    [("f32", "9.00001", "Not worth"), ("f32", "9.01", "Worth"), ("bf16", "9.06", "Not worth")],
)
def test_what_passes_the_default_tolerances_is_not_worth_filing(
    unfuse, store, dtype, fused, advice
):
    worst = [make_repro("a")["worst"][0] | {"fused": fused}]
    store(make_repro("a", symptom="value", worst=worst, dtypes=[dtype]))
    assert unfuse.json("show", hex_id("a"))["advice"].startswith(advice)


def test_show(unfuse, store):
    store(make_repro("a"), make_repro("larger", finding=hex_id("a"), elements=99))
    text = unfuse("show", hex_id("a")[:4]).stdout
    assert "y = addmm(b, x, w, beta=0)" in text
    assert re.search(r"y\[0, 0\] +9.0 +nan +9.0 +9.0", text)
    assert hex_id("repro larger") in text
    assert text.splitlines()[-1].startswith("Worth filing")
    assert "void kernel" not in text
    assert "void kernel" in unfuse("show", hex_id("a"), "--kernel").stdout
    variant = unfuse.json("show", hex_id("repro larger"))
    assert (variant["id"], variant["title"]) == (hex_id("a"), "larger")


def test_marks_keep_a_history_and_survive_campaigns(unfuse, store):
    store(make_repro("a"), make_repro("b"))
    unfuse("triage", hex_id("a"), "--status", "confirmed", "--note", "first")
    unfuse("triage", hex_id("a"), "--note", "second")
    unfuse("triage", hex_id("b"), "--of", hex_id("a")[:6])
    store(make_repro("a"), make_repro("b"))
    finding = unfuse.json("show", hex_id("a"))
    assert finding["status"] == "confirmed"
    assert [entry["note"] for entry in finding["history"]] == ["first", "second"]
    assert [duplicate["id"] for duplicate in finding["duplicates"]] == [hex_id("b")]
    assert "duplicate" in unfuse("triage", hex_id("a"), "--of", hex_id("b"), status=2).stderr


def test_a_split_repro_stays_split(unfuse, store):
    repros = [make_repro("a"), make_repro("other", finding=hex_id("a"), elements=99)]
    store(*repros)
    unfuse("triage", hex_id("repro other"), "--split", "--status", "confirmed")
    store(*repros)
    found = {f["title"]: (f["status"], f["repros"]) for f in unfuse.json("list")}
    assert found == {"a": ("new", 1), "other": ("confirmed", 1)}


def test_merge_ignores_order_and_repeats_and_keeps_notes(unfuse, store):
    store(make_repro("both"), make_repro("one"), db="1.db")
    store(make_repro("both"), make_repro("two"), db="2.db")
    unfuse("triage", "--db", "1.db", hex_id("both"), "--status", "confirmed", "--note", "x")
    unfuse("triage", "--db", "2.db", hex_id("both"), "--note", "y")
    assert unfuse.json("merge", "1.db", "2.db")["added"] == 3
    unfuse("merge", "--db", "other.db", "2.db", "1.db", "2.db")
    assert unfuse.json("merge", "other.db", "unfuse.db")["added"] == 0
    assert unfuse.json("list") == unfuse.json("list", "--db", "other.db")
    finding = unfuse.json("show", hex_id("both"))
    assert (finding["hits"], finding["status"]) == (2, "confirmed")
    assert [entry["note"] for entry in finding["history"]] == ["x", "y"]


@pytest.mark.parametrize("order", [("early.db", "late.db"), ("late.db", "early.db")])
def test_merge_keeps_the_repro_that_was_met_first(unfuse, store, order):
    for name in ("early", "late"):
        store(make_repro("both", device=f"the {name} CPU"), db=f"{name}.db")
    with closing(sqlite3.connect(unfuse.folder / "early.db")) as db, db:
        db.execute("UPDATE repros SET time = time - 1000000")
    unfuse("merge", *order)
    assert unfuse.json("show", hex_id("both"))["device"] == "the early CPU"


def test_merge_leaves_one_of_a_cycle_of_duplicates_open(unfuse, store):
    first, second, third, outside = sorted(map(hex_id, "abcd"), key=lambda id: id[1:])
    marks = {"1.db": (first, second), "2.db": (second, third), "3.db": (third, first)}
    for db, (finding, original) in marks.items():
        store(*map(make_repro, "abcd"), db=db)
        unfuse("triage", "--db", db, finding, outside, "--of", original)
    unfuse("merge", *marks)
    unfuse("merge", "--db", "other.db", *reversed(marks))
    assert unfuse.json("list") == unfuse.json("list", "--db", "other.db")
    (still_open,) = unfuse.json("list", "--status", "new")
    assert (still_open["id"], still_open["duplicate_of"]) == (min(first, second, third), "")
    # Once the cycle is broken, its own mark holds again.
    original = dict(marks.values())[still_open["id"]]
    unfuse("triage", original, "--status", "new")
    assert [finding["id"] for finding in unfuse.json("list", "--status", "new")] == [original]


def test_users_extend_the_known_faults(unfuse, store):
    store(
        make_repro("erf", ops=["erf"], ordinary=True),
        make_repro("erf and more", ops=["erf", "add"]),
        make_repro("erf again", ops=["erf"], versions="torch 2.16.0"),
    )
    entry = [
        "https://example.org/7",
        "torch",
        "2.15",
        "*",
        "nan,inf",
        "f32",
        "erf",
        "0",
        "*",
        "why",
    ]
    unfuse.write("mine.tsv", "# ours\r\n" + "\t".join(entry) + "\r\n")
    findings = unfuse.json("list", env={"UNFUSE_KNOWN": "mine.tsv"})
    assert [finding["known"] for finding in findings] == ["", "", entry[0]]
    assert entry[0] in unfuse("show", hex_id("erf"), "--known", "mine.tsv").stdout
    unfuse.write("bad.tsv", "\nonly\ttwo\n")
    assert "bad.tsv:2: 2 fields" in unfuse("list", "--known", "bad.tsv", status=2).stderr


def test_the_shipped_known_faults_name_real_ops(unfuse, repo):
    names = {op["name"] for op in unfuse.json("ops")}
    lines = (repo / "report" / "known.tsv").read_text().splitlines()[2:]
    used = {op for line in lines for op in re.split("[ ,]", line.split("\t")[6])}
    assert used - names == set()


def test_hostile_text_stays_text_in_the_terminal_and_in_sql(unfuse, store):
    db = "it's $(a) \x1b[2J\nname.db"
    store(hostile_repro(), db=db)
    finding = hex_id("hostile")
    outputs = [
        unfuse("triage", "--db", db, finding, "--note", HOSTILE, "--link", HOSTILE).stdout,
        unfuse("list", "--db", db).stdout,
        unfuse("list", "--db", db, "--json").stdout,
        unfuse("show", "--db", db, finding, "--kernel").stdout,
        unfuse("show", "--db", db, "ff", status=2).stderr,
        unfuse("merge", "--db", f"new {db}", db).stdout,
    ]
    for output in outputs:
        assert output
        assert not CONTROLS.search(output)
    assert len(outputs[1].splitlines()) == 2
    assert json.loads(outputs[2])[0]["note"] == HOSTILE


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_on_a_terminal(unfuse, store, no_color, coloured):
    store(make_repro("a"))
    reader, writer = pty.openpty()
    env = os.environ | {"NO_COLOR": no_color, "TERM": "xterm"}
    with unfuse.start("list", stdout=writer, env=env) as process:
        assert process.wait() == 0
    assert (b"\x1b[" in os.read(reader, 4096)) == coloured
    os.close(reader)
    os.close(writer)
