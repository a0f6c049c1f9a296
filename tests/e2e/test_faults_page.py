"""Each graph of docs/faults.md gets the verdict that the page gives it."""

import re

import pytest

ENTRY = re.compile(r"^```\n(unfuse 1\n.*?)^```\n\n`([\w-]+)`(?: on `([\w:]+)`)?", re.M | re.S)


@pytest.mark.usefixtures("torch_python")
@pytest.mark.parametrize(
    "target",
    [
        pytest.param("torch", marks=pytest.mark.long),
        pytest.param("torch:ptx", marks=pytest.mark.long(seconds=30)),
        *(pytest.param(name, marks=pytest.mark.long(seconds=10)) for name in ("jax", "tf")),
    ],
)
def test_the_listed_faults_show(unfuse, repo, target):
    page = (repo / "docs" / "faults.md").read_text()
    entries = ENTRY.findall(page)
    assert len(entries) == page.count("\n### ")
    entries = [entry for entry in entries if (entry[2] or "torch") == target]
    files = [unfuse.write(f"{i}.graph", graph) for i, (graph, _, _) in enumerate(entries)]
    named = target if ":" in target else f"{target}:cpu"
    checked = unfuse.json("check", "--target", named, *files, status=1)
    for each, (graph, verdict, _) in zip(checked, entries, strict=True):
        # As the heap lies, an overrun kills the process or only spoils a value.
        overruns = "corrupts the heap" in page.partition(graph)[2].partition("\n### ")[0]
        assert each["verdict"] in ({verdict, "miscompile"} if overruns else {verdict}), graph
