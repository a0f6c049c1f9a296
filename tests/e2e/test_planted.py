"""Faults planted in the built-in compiler's kernels must be found, called so, and made small."""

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
COMMON_OPS = "add,mul,neg,abs,exp,log,tanh,floor,relu,le,sum,amax,transpose,matmul"


def campaign(unfuse, build, ops, cases, ending, *faults):
    command = [build / "tests" / "planted_campaign", "unfuse.db", "1", str(cases), ops, ending]
    subprocess.run([*command, *faults], cwd=unfuse.folder, check=True, capture_output=True)
    return [finding for finding in unfuse.json("list") if finding["verdict"] != "unstable"]


def assert_small_miscompile(findings):
    assert findings
    for finding in findings:
        assert finding["verdict"] == "miscompile", finding
        assert len(finding["ops"]) <= 3, finding
        assert finding["elements"] <= 64, finding


@pytest.mark.parametrize("fault", SINGLE)
def test_a_fault_is_found_and_reduced(unfuse, build, fault):
    assert_small_miscompile(campaign(unfuse, build, COMMON_OPS, 50_000, "stop", fault))


@pytest.mark.parametrize("fault", FUSED)
def test_a_fault_of_fusion_keeps_both_ops_and_names_the_pass(unfuse, build, fault):
    findings = campaign(unfuse, build, COMMON_OPS, 150_000, "stop", fault)
    assert_small_miscompile(findings)
    assert findings[0]["ops"] == FUSED[fault]
    assert findings[0]["cause"] == "fusion"


@pytest.mark.long
@pytest.mark.parametrize("fault", SINGLE + list(FUSED))
def test_a_fault_is_found_among_all_ops(unfuse, build, fault):
    assert_small_miscompile(campaign(unfuse, build, "all", 3_000_000, "stop", fault))


def test_knowing_one_fault_of_an_op_does_not_hide_a_second(unfuse, build):
    def shown():
        return "".join(unfuse("show", f["id"]).stdout for f in unfuse.json("list"))

    first = campaign(unfuse, build, "tanh,neg", 4000, "go-on", "tanh-of-huge")
    assert [finding["ops"] for finding in first] == [["tanh"]]
    assert "e-" not in "".join(finding["title"] for finding in first)
    before = shown()
    campaign(unfuse, build, "tanh,neg", 4000, "go-on", "tanh-of-huge", "tanh-of-tiny")
    new_lines = set(shown().splitlines()) - set(before.splitlines())
    assert any("tanh: " in line and "e-" in line for line in new_lines), new_lines


def test_a_device_fault_is_stored_and_the_campaign_goes_on(unfuse, build):
    findings = campaign(unfuse, build, COMMON_OPS, 50_000, "stop", "device-fault")
    assert (findings[0]["verdict"], findings[0]["symptom"]) == ("crash", "signal")
    assert "tanh" in findings[0]["ops"]


def test_a_lucky_run_of_a_flaky_fault_blames_no_pass(unfuse, build):
    [finding] = campaign(unfuse, build, "tanh,neg,add", 4000, "stop", "flaky-fault")
    assert (finding["symptom"], finding["cause"]) == ("nondeterministic", "compiler")
