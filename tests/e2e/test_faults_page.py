"""Each graph of docs/faults.txt gets the verdict that docs/faults.md gives it."""

import re

import pytest

ROW = re.compile(r"^\| (\d+) \|.*?\| `([\w-]+)`", re.M)
GRAPH = re.compile(r"^# fault (\d+): (\S+)\n(.*?)(?=^# fault|\Z)", re.M | re.S)


def read_faults(repo):
    rows = dict(ROW.findall((repo / "docs/faults.md").read_text()))
    graphs = GRAPH.findall((repo / "docs/faults.txt").read_text())
    assert sorted(number for number, _, _ in graphs) == sorted(rows)
    return [(target, graph, rows[number]) for number, target, graph in graphs]


@pytest.mark.usefixtures("torch_python")
@pytest.mark.parametrize(
    "target",
    [
        "onnxruntime:cpu",
        pytest.param("torch:cpu", marks=pytest.mark.long),
        pytest.param("torch:ptx", marks=pytest.mark.long(seconds=60)),
        *(pytest.param(x, marks=pytest.mark.long(seconds=10)) for x in ("jax:cpu", "tf:cpu")),
    ],
)
def test_the_listed_faults_show(unfuse, repo, target):
    faults = [each for each in read_faults(repo) if each[0] == target]
    files = [unfuse.write(f"{i}.graph", each[1]) for i, each in enumerate(faults)]
    checked = unfuse.json("check", "--target", target, *files, status=1)
    for each, (_, graph, verdict) in zip(checked, faults, strict=True):
        assert each["verdict"] == verdict, graph
