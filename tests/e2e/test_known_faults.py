"""A file of known faults reads the same as a spreadsheet saves it, or names its bad line."""

import pytest
from stored import make_repro

HEADER = "link\ttarget\tthrough\tverdict\tsymptom\tdtype\tops\tothers\ttitle\tdescription"
LINK = "https://example.org/7"
ROW = f'{LINK}\ttorch\t*\tmiscompile\tinf,nan\tf32\tavg_pool2d,max_pool2d neg\t0\t*\ta "bad" pool'
CLEAN = f"{HEADER}\n{ROW}\n"
PADDING = "\t" * 9

SAVED = {
    "clean": CLEAN,
    "title": f"Our faults{PADDING}\n{PADDING}\n{CLEAN}",
    "title without a header": f"Our faults\n{ROW}",
    "mark and CR LF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "capitals in the header": f"{HEADER.title()}\n{ROW}",
    "spare columns": CLEAN.replace("\n", "\t\t\n"),
    "quoted": "\t".join('"' + cell.replace('"', '""') + '"' for cell in ROW.split("\t")),
    "quoted comment": f'"# ours, all"{PADDING}\n# an open " quote\n{CLEAN}',
    "line break in a cell": CLEAN.replace('a "bad" pool', '"a ""bad""\r\npool"'),
    "spaces": CLEAN.replace(",", ", ").replace("\t", " \t "),
    "long dtype": CLEAN.replace("f32", "float32"),
    "pattern": CLEAN.replace("avg_pool2d,max_pool2d neg", "*pool2d neg_"),
    "several targets": CLEAN.replace("torch", "jax, elsewhere:cuda, torch:cpu"),
}
BAD = {
    "target": (CLEAN.replace("torch", "tourch:cpu"), 2, "torch:cuda"),
    "device": (CLEAN.replace("torch", "torch:gpu"), 2, "torch:cuda"),
    "verdict": (CLEAN.replace("miscompile", "miscompiled"), 2, "eager-fault"),
    "symptom": (CLEAN.replace("inf,", "infinity,"), 2, "zero-sign"),
    "dtype": (CLEAN.replace("f32", "fp33"), 2, "bf16"),
    "op": (CLEAN.replace("max_pool2d", "maxpool2d"), 2, "did you mean 'max_pool2d'"),
    "pattern": (CLEAN.replace("neg", "*pool9d"), 2, "unfuse ops"),
    "open quote": (CLEAN.replace('a "bad" pool', '"a pool'), 2, "quote"),
    "heading among the rows": (f"{CLEAN}Older ones{PADDING}\r\n", 3, "every finding"),
    "commas": (CLEAN.replace("\t", ","), 2, "separated by tabs"),
    "other order": (CLEAN.replace("dtype\tops", "ops\tdtype"), 1, "in order"),
    "UTF-16": (CLEAN.encode("utf-16-le").decode(), 1, "UTF-8"),
}


@pytest.fixture(autouse=True)
def findings(store):
    pool = {"ops": ["max_pool2d", "neg"]}
    store(make_repro("a", **pool), make_repro("b", **pool, dtypes=["f16"]), make_repro("c"))


def known(unfuse, *options):
    return {
        f["title"]: (f["known"], f["known_as"]) for f in unfuse.json("list", *options) if f["known"]
    }


@pytest.mark.parametrize("form", SAVED)
def test_it_reads_as_the_clean_form(unfuse, form):
    unfuse.write("known.tsv", SAVED[form])
    assert known(unfuse, "--known", "known.tsv") == {"a": (LINK, 'a "bad" pool')}


@pytest.mark.parametrize("mistake", BAD)
def test_a_mistake_names_its_line(unfuse, mistake):
    text, line, hint = BAD[mistake]
    unfuse.write("known.tsv", text)
    error = unfuse("list", "--known", "known.tsv", status=2).stderr
    assert f"known.tsv:{line}: " in error and hint in error


def test_several_files_add_up(unfuse):
    unfuse.write("1.tsv", CLEAN)
    unfuse.write("2.tsv", CLEAN.replace("f32", "f16"))
    assert set(known(unfuse, "--known", "1.tsv", "--known", "2.tsv")) == {"a", "b"}
