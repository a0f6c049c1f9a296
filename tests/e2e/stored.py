"""Made-up repros, stored through the product's own calls, for the tests and the benchmark."""

import hashlib
import json
import subprocess
from collections.abc import Iterable
from pathlib import Path

GRAPH = """unfuse 1
b = f32[3] {nan, 1, inf}
x = f32[1, 2] {1, 2}
w = f32[2, 3] {1, 2, 3, 4, 5, 6}
y = addmm(b, x, w, beta=0)
return y
"""

# Something that would end or escape its context in each language that stored text reaches.
HOSTILE = (
    "x'); DROP TABLE repros; -- \"\"\" ''' ``` $(touch pwned) `touch pwned` */ | {{script}} %s%n"
    "</script><img src=x onerror=\"document.title='pwned'\"><!-- \x1b[2J\x07\x9b31m\r\n"
    "raise SystemExit('pwned')\n```\n# heading\n\\"
)


def hex_id(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:16]


def make_repro(name: str, **fields: object) -> dict[str, object]:
    """A repro, in a finding of its own unless `finding` is given."""
    element = {"eager": "9.0", "fused": "nan", "reference": "9.0", "envelope": "9.0"}
    result = {"eager": ["9.0", "12.0", "15.0"], "fused": ["nan", "12.0", "nan"]}
    blank = dict.fromkeys(["amplifier", "mechanism", "nearer", "message", "environment"], "")
    return {
        **blank,
        "id": hex_id(f"repro {name}"),
        "finding": hex_id(name),
        "target": "torch:cpu",
        "verdict": "miscompile",
        "symptom": "nan",
        "cause": "decompositions",
        "pattern": "addmm",
        "title": name,
        "graph": GRAPH,
        "original": GRAPH.replace("return y", "z = relu(y)\nreturn z"),
        "ops": ["addmm"],
        "dtypes": ["f32"],
        "elements": 11,
        "ordinary": False,
        "from_band": False,
        "runs": 3,
        "failures": 3,
        "summary": "The compiled side gives NaN.",
        "origin": "addmm",
        "worst": [{"tensor": "y", "index": "[0, 0]", **element}],
        "results": [{"name": "y", "dtype": "f32", "shape": [1, 3], **result}],
        "layers": [],
        "trigger": {},
        "kernel": "void kernel() {}",
        "seed": "1",
        "versions": "torch 2.14.1, Python 3.11",
        "device": "a CPU",
        **fields,
    }


def hostile_repro(**fields: object) -> dict[str, object]:
    texts = [
        "title",
        "summary",
        "message",
        "cause",
        "kernel",
        "device",
        "versions",
        "pattern",
        "environment",
    ]
    return make_repro("hostile", **dict.fromkeys(texts, HOSTILE), **fields)


def store(build: Path, path: Path, lines: Iterable[object]) -> None:
    """Stores repros and samples as one campaign."""
    text = "\n".join(map(json.dumps, lines))
    subprocess.run([build / "tests" / "store_repros", path], input=text, text=True, check=True)
