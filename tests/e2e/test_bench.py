"""bench/measure runs, at a scale too small for its figures to mean anything."""

import re
import subprocess

import pytest
from processes import children_of, wait_until


def measure(build, folder, *args, status=0):
    command = [build / "bench" / "measure", "--seed", "1", *args]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert result.returncode == status, result.stderr
    return result.stdout + result.stderr


def test_guidance_finds_a_shallow_fault_in_both_ways(build, tmp_path):
    output = measure(build, tmp_path, "guidance", "--seeds", "1", "--scale", "0.005")
    assert re.search(r"^wrong-tail +\d+ +0 +\d+ +0$", output, re.MULTILINE)


def test_yield_refuses_a_folder_with_earlier_findings(build, tmp_path):
    (tmp_path / "yield").mkdir()
    assert "name a new folder" in measure(build, tmp_path, "yield", status=2)


def test_a_signal_ends_all_parts_and_gives_no_figure(build, tmp_path):
    command = [build / "bench" / "measure", "native", "growth"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            wait_until(lambda: children_of(process.pid))
            process.terminate()
            output, _ = process.communicate(timeout=100)
        finally:
            process.kill()
    assert process.returncode == 2
    assert "cases" not in output


@pytest.mark.long
def test_yield_lists_the_findings_of_both_loops(unfuse, build):
    options = ["--target", "native:cpu", "--scale", "0.03"]
    output = measure(build, unfuse.folder, "yield", "plain", *options)
    listed = set(re.findall(r"^ +\d+ s  new (\w+) ", output, re.MULTILINE))
    assert listed
    assert listed == {f["id"][:8] for f in unfuse.json("list", "--db", "yield/yield.db")}
    reports, harmless = re.search(
        r"(\d+) reports, of which the oracle calls (\d+)", output
    ).groups()
    # The built-in compiler is correct.
    assert int(reports) == int(harmless) == len(list(unfuse.folder.glob("yield/plain-*.graph")))


@pytest.mark.long
@pytest.mark.parametrize(
    ("part", "text"),
    [("native", "with reducing"), ("growth", "10x elements"), ("scaling", "of linear")],
)
def test_a_part_gives_numbers(build, tmp_path, part, text):
    output = measure(build, tmp_path, part, "--scale", "0.02", "--jobs", "2")
    assert text in output
    assert not re.search(r"\b(nan|inf)\b", output)
