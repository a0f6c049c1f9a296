"""Faults planted in the built-in compiler's kernels must be found, called so, and made small."""

import json
import re
import subprocess

import pytest

SINGLE = [
    "dropped-nan",
    "wrong-tail",
    "wrong-stride",
    "64-ulp",
    "short-parallel-sum",
    "lost-zero-sign",
    "flushed-subnormal",
    "maximum-starts-at-zero",
    "strict-comparison",
    "floor-toward-zero",
    "saturating-f16",
    "dot-forgets-long-sums",
]
FUSED = {
    "fused-log-of-exp": ["exp", "log"],
    "fused-abs-of-neg": ["neg", "abs"],
    "fused-epilogue": ["matmul", "tanh"],
    "fused-prologue": ["abs", "sum"],
}
TARGETS = ["native:cpu", "native:ptx"]
COMMON_OPS = "add,mul,neg,abs,exp,log,tanh,floor,relu,le,sum,amax,transpose,matmul"


def campaign(unfuse, build, ops, cases, ending, *faults, target="native:cpu"):
    program = build / "tests" / "planted_campaign"
    command = [program, "unfuse.db", target, "1", str(cases), ops, ending, *faults]
    with open(unfuse.folder / "summary.json", "w") as summary:
        subprocess.run(command, cwd=unfuse.folder, check=True, stdout=summary)
    return [finding for finding in unfuse.json("list") if finding["verdict"] != "unstable"]


def assert_small(findings, verdict="miscompile"):
    assert findings
    for finding in findings:
        assert finding["verdict"] == verdict, finding
        assert len(finding["ops"]) <= 3, finding
        # A sum is split only from 64 terms on, and a product has two factors for each.
        is_split_product = (finding["cause"], finding["ops"]) == ("split-reductions", ["matmul"])
        assert finding["elements"] <= (128 if is_split_product else 64), finding


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("fault", SINGLE)
def test_a_fault_is_found_and_reduced(unfuse, build, fault, target):
    findings = campaign(unfuse, build, COMMON_OPS, 50_000, "stop", fault, target=target)
    # The emulator sees that nothing wrote the tail before it sees the value there.
    is_unwritten = (fault, target) == ("wrong-tail", "native:ptx")
    assert_small(findings, "crash" if is_unwritten else "miscompile")


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("fault", FUSED)
def test_a_fault_of_fusion_keeps_both_ops_and_names_the_pass(unfuse, build, fault, target):
    findings = campaign(unfuse, build, COMMON_OPS, 150_000, "stop", fault, target=target)
    assert_small(findings)
    assert findings[0]["ops"] == FUSED[fault]
    assert findings[0]["cause"] == "fusion"


@pytest.mark.parametrize(
    ("fault", "symptom"),
    [
        ("load-past-the-end", "out-of-bounds"),
        ("missing-barrier", "race"),
        ("unwritten-read", "unwritten"),
    ],
)
def test_a_fault_that_changes_no_value_names_its_line(unfuse, build, fault, symptom):
    finding = campaign(unfuse, build, "abs,sum", 5000, "stop", fault, target="native:ptx")[0]
    assert (finding["verdict"], finding["symptom"]) == ("crash", symptom)
    assert len(finding["ops"]) == 1
    shown = unfuse.json("show", finding["id"])
    number, text = re.search(r"kernel \w+, line (\d+): (.*)", shown["message"]).groups()
    assert shown["kernel"].splitlines()[int(number) - 1].strip() == text


def test_an_instruction_that_the_emulator_lacks_is_counted_and_named(unfuse, build):
    fault = "unknown-instruction"
    assert not campaign(unfuse, build, "tanh,neg,add", 1000, "go-on", fault, target="native:ptx")
    summary = json.loads((unfuse.folder / "summary.json").read_text())
    [omission] = summary["unchecked"]
    assert omission["reason"] == "the emulator lacks the instruction `pmevent`"
    assert 0 < omission["graphs"] == summary["cases_by_verdict"]["incomplete"] < summary["graphs"]


@pytest.mark.long
@pytest.mark.parametrize("fault", SINGLE + list(FUSED))
def test_a_fault_is_found_among_all_ops(unfuse, build, fault):
    assert_small(campaign(unfuse, build, "all", 3_000_000, "stop", fault))


def test_knowing_one_fault_of_an_op_does_not_hide_a_second(unfuse, build):
    def shown():
        return "".join(unfuse("show", f["id"]).stdout for f in unfuse.json("list"))

    first = campaign(unfuse, build, "tanh,neg", 8000, "go-on", "tanh-of-huge")
    assert [finding["ops"] for finding in first] == [["tanh"]]
    assert "e-" not in "".join(finding["title"] for finding in first)
    before = shown()
    campaign(unfuse, build, "tanh,neg", 8000, "go-on", "tanh-of-huge", "tanh-of-tiny")
    new_lines = set(shown().splitlines()) - set(before.splitlines())
    assert any("tanh: " in line and "e-" in line for line in new_lines), new_lines


def test_a_device_fault_is_stored_and_the_campaign_goes_on(unfuse, build):
    findings = campaign(unfuse, build, COMMON_OPS, 50_000, "stop", "device-fault")
    assert (findings[0]["verdict"], findings[0]["symptom"]) == ("crash", "signal")
    assert "tanh" in findings[0]["ops"]


def test_a_lucky_run_of_a_flaky_fault_blames_no_pass(unfuse, build):
    [finding] = campaign(unfuse, build, "tanh,neg,add", 4000, "stop", "flaky-fault")
    assert (finding["symptom"], finding["cause"]) == ("nondeterministic", "compiler")
