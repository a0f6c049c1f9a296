"""The source keeps to the layout that docs/architecture.md gives."""

import collections
import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
# A folder may use those of the layers before its own.
LAYERS = [
    {"ir"},
    {"gen", "exec", "oracle", "reducer", "corpus", "db"},
    {"report"},
    {"analysis"},
    {"fuzz"},
    {"cli"},
]
LAYER_OF = {folder: number for number, layer in enumerate(LAYERS) for folder in layer}
MOST_FILES = 20


def files(*patterns):
    return [
        path.relative_to(ROOT)
        for folder in (*LAYER_OF, "python")
        for pattern in patterns
        for path in (ROOT / folder).rglob(pattern)
    ]


@pytest.fixture(scope="module")
def includes():
    """For each module (a header and the C file of its name), the others that it includes."""
    used = collections.defaultdict(set)
    for path in files("*.c", "*.h"):
        module = path.with_suffix("")
        names = re.findall(r'^#include "(.*)\.h"', (ROOT / path).read_text(), re.MULTILINE)
        used[module] |= set(map(Path, names)) - {module}
    assert Path("ir/graph") in used[Path("ir/edit")]
    return used


def test_a_folder_uses_only_the_layers_before_its_own(includes):
    wrong = [
        f"{module} includes {other}"
        for module, others in includes.items()
        for other in others
        if other.parts[0] != module.parts[0]
        and LAYER_OF[other.parts[0]] >= LAYER_OF[module.parts[0]]
    ]
    assert not wrong


def test_no_modules_include_each_other(includes):
    order = list(graphlib.TopologicalSorter(includes).static_order())  # raises, naming a cycle
    assert order.index(Path("ir/graph")) < order.index(Path("cli/main"))


def test_only_exporters_and_what_runs_users_scripts_include_from_the_folder_of_a_framework(
    includes,
):
    frameworks = [Path("exec/frameworks", name) for name in ("torch", "xla", "onnxruntime")]
    outsiders = {
        str(module.parent if module.parts[1] == "exporters" else module)
        for module, others in includes.items()
        for folder in frameworks
        if not module.is_relative_to(folder) and any(each.is_relative_to(folder) for each in others)
    }
    assert outsiders == {
        "report/exporters",
        "cli/commands/serve",
    }


def test_envelopes_know_no_compiler(includes):
    used = {
        str(other.parent)
        for module, others in includes.items()
        for other in others
        if module.is_relative_to("oracle/envelope") and other.parts[0] == "oracle"
    }
    assert used == {"oracle/envelope"}


def test_no_folder_is_crowded():
    counts = collections.Counter(path.parent for path in files("*.c", "*.py"))
    assert {folder: count for folder, count in counts.items() if count > MOST_FILES} == {}
