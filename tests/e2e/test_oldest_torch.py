"""The oldest torch that docs/torch.md promises, which `./dev test --long` installs."""

import os
import re

import pytest

pytestmark = pytest.mark.long
PLANTED = ("--option", "cpp.inject_relu_bug_TESTING_ONLY=accuracy")


@pytest.fixture
def oldest():
    return ("--python", os.environ["UNFUSE_OLDEST_TORCH"])


def test_it_is_the_promised_release_and_emits_vector_code(unfuse, repo, oldest):
    promised = re.search(r"torch ([\d.]+) or later", (repo / "docs/torch.md").read_text())[1]
    report = unfuse("doctor", "--target", "torch:cpu", *oldest).stdout
    assert f"torch {promised}." in report
    assert "no vector code" not in " ".join(report.split())


def test_a_campaign_finds_a_planted_fault(unfuse, oldest):
    options = ("--ops", "relu,add", "--dtypes", "f32", "--no-corpus", "--cases", 3000, "--seed", 1)
    summary = unfuse.json("fuzz", "--target", "torch:cpu", *oldest, *PLANTED, *options)
    assert summary["cases_by_verdict"]["crash"] == 0
    assert any(
        each["verdict"] == "miscompile" and "relu" in each["title"] for each in summary["new"]
    )


def test_an_imported_script_is_judged(unfuse, oldest):
    unfuse.write("a.py", "import torch\ntorch.compile(lambda x: x.relu() * 2)(torch.randn(64))")
    unfuse("import", "a.py", "-o", ".", *oldest)
    assert unfuse.json("check", *oldest, "a.graph")[0]["verdict"] == "agree"
    assert (
        unfuse.json("check", *oldest, *PLANTED, "a.graph", status=1)[0]["verdict"] == "miscompile"
    )
