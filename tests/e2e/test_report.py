"""The HTML report, in a real headless Chromium."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest
from stored import HOSTILE, hex_id, hostile_repro, make_repro

HELPERS = """
const $ = (selector) => document.querySelector(selector);
const texts = (selector) => [...document.querySelectorAll(selector)].map((e) => e.textContent);
const choose = (id, value) => {
  $(id).value = value;
  $(id).dispatchEvent(new Event("input", { bubbles: true }));
  return texts(".title");
};
const openAll = async () => {
  for (const summary of document.querySelectorAll("summary")) summary.click();
  await new Promise((done) => setTimeout(done, 100));
};
"""


@pytest.fixture
def browse(unfuse):
    """browse(script) loads the report, runs an async function's body in it and gives its value."""
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("Chromium is not installed")

    def run(script, *report_args, width=1200):
        page = unfuse("report", "-o", "-", *report_args).stdout
        assert not re.search(r"<(link|iframe)|<script[^>]* src|@import|url\(", page)
        listener = "<script>var errors = []; onerror = (e) => errors.push(e);</script>"
        driver = f"""<script>(async () => {{ {HELPERS}
            const value = await (async () => {{ {script} }})().catch((e) => errors.push(e.stack));
            document.body.replaceChildren(JSON.stringify({{ value, errors }}));
        }})();</script></body>"""
        page = page.replace("<body>", "<body>" + listener, 1).replace("</body>", driver, 1)
        command = [browser, "--headless", "--dump-dom", "--virtual-time-budget=5000"]
        command += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        command += [f"--user-data-dir={unfuse.folder / 'profile'}", f"--window-size={width},900"]
        command += ["--no-sandbox"] if os.geteuid() == 0 else []
        command += [unfuse.write("driven.html", page).as_uri()]
        dom = subprocess.run(
            command, capture_output=True, text=True, timeout=180, check=True
        ).stdout
        result = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))
        assert result["errors"] == []
        return result["value"]

    return run


def test_sorting_filtering_searching_and_drawing(unfuse, store, browse):
    often = make_repro("often", verdict="unstable", dtypes=["f16"])
    crash = make_repro("broken", verdict="crash", message="LoweringException", worst=[])
    sample = {"graphs": 5, "cases": 50, "coverage": 9, "findings": 3}
    last = sample | {"seconds": 2, "reached": {"erf": ["f32", "f64"]}}
    store(make_repro("wrong"), often, often, crash, sample | {"seconds": 1}, last)
    seen = browse(
        """
        const seen = { ranked: texts(".title") };
        await openAll();
        seen.marked = texts(".node.marked title");
        seen.script = texts(".finding:first-child pre").at(-1);
        const x = (name) => $(`.element .${name}`).getBBox().x;
        seen.inside = [x("eager") === x("envelope"), x("fused") === x("envelope")];
        seen.overflows = document.documentElement.scrollWidth > innerWidth;
        $(".copy").click();
        seen.selected = getSelection().toString().startsWith("unfuse 1");
        seen.plots = document.querySelectorAll(".series").length;
        seen.reached = [...document.querySelectorAll("#map .reached")].map((cell) => cell.title);
        seen.byHits = choose("#sort", "hits")[0];
        seen.searched = choose("#search", "loweringexc");
        choose("#search", "");
        seen.filtered = choose("#dtype", "f16");
        return seen;
        """,
        width=500,
    )
    assert seen == {
        "ranked": ["wrong", "broken", "often"],
        "marked": ["y = addmm(b, x, w, beta=0)"] * 3,
        "script": unfuse("export", hex_id("wrong"), "--format", "py").stdout,
        "inside": [True, False],
        "overflows": False,
        "selected": True,
        "plots": 2,
        "reached": ["erf f32", "erf f64"],
        "byHits": "often",
        "searched": ["broken"],
        "filtered": ["often"],
    }


def test_hostile_text_stays_text(unfuse, store, browse):
    db = "<img src=x>&amp;.db"
    store(hostile_repro(), make_repro("unreadable", graph="?", verdict="crash"), db=db)
    marks = ["--note", HOSTILE, "--link", "javascript:alert(1)", "--status", "confirmed"]
    unfuse("triage", "--db", db, hex_id("hostile"), *marks)
    seen = browse(
        """await openAll();
        return [document.title, ...["img, a", "#database", ".title", "dd"].map(texts)];""",
        "--db",
        db,
    )
    assert seen[:4] == ["unfuse report", [], [db], [HOSTILE, "unreadable"]]
    assert HOSTILE in seen[4]


def test_a_long_list_comes_in_pages(store, browse):
    store(*[make_repro(f"finding {i}") for i in range(130)])
    script = """const first = texts(".title").length;
        $("#more").click();
        return [first, texts(".title").length, $("#more").hidden];"""
    assert browse(script) == [100, 130, True]


def test_an_existing_page_is_kept(unfuse, store):
    store()
    path = unfuse.write("report.html", "mine")
    assert "already exists" in unfuse("report", "-o", path, status=2).stderr
    assert path.read_text() == "mine"
    assert unfuse.json("report", "-o", path, "--force")["findings"] == 0


def test_an_unstable_model_is_drawn_by_layer(unfuse, browse):
    text = """import torch
class Pole(torch.nn.Module):
    def forward(self, x):
        return 1 / (x - x.mean(-1, keepdim=True))
torch.manual_seed(0)
model = torch.nn.Sequential()
for i in range(12):
    model.add_module(f"secret{i}", Pole() if i == 10 else torch.nn.LayerNorm(512))
with torch.no_grad():
    torch.compile(model[:11])(torch.randn(256, 512))
"""
    [result] = unfuse.json("audit", unfuse.write("model.py", text), status=1)
    assert result["verdict"] == "unstable"
    script = 'await openAll(); return [texts(".layer title"), texts(".steepest title")];'
    names, [steepest] = browse(script, "--include-private")
    assert (len(names), steepest) == (11, "secret10")
    assert browse(script)[1] == ["layer 11"]
    assert "secret" not in unfuse("report", "-o", "-").stdout
