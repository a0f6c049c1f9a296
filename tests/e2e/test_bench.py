"""The benchmarks' figures follow from what they ran. Nothing here depends on speed."""

import os
import re
import statistics
import subprocess

import pytest
from processes import children_of, wait_until


def measure(build, folder, *args, status=0, env=None):
    result = subprocess.run(
        [build / "bench" / "measure", "--seed", "1", *args],
        cwd=folder,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == status, result.stderr
    return result.stdout + result.stderr


def numbers_after(label, output):
    """A list for each line that starts with the label."""
    lines = re.findall(rf"^ *{label} (.*)", output, re.MULTILINE)
    assert lines, output
    return [list(map(float, re.findall(r"\d+(?:\.\d+)?", line))) for line in lines]


def test_throughput_prints_what_its_campaign_stored(unfuse, build):
    options = ["--target=native:cpu", "--jobs=1", "--seed=1", "--cases=3000", "--db=unfuse.db"]
    command = [build / "bench" / "throughput", *options]
    with subprocess.Popen(command, cwd=unfuse.folder, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    [campaign] = unfuse.json("list", "--campaigns")
    ran = campaign["samples"][-1]
    assert ran["cases"] == 3000

    [[cases, _]] = numbers_after("a second", output)
    assert cases == pytest.approx(3000 / ran["seconds"], rel=0.1, abs=1)
    [[cases, graphs]] = numbers_after("a CPU-second", output)
    assert graphs == pytest.approx(cases * ran["graphs"] / 3000, abs=0.01)
    # Much of this is spent in the job's own child, the C compiler.
    assert 3000 / cases == pytest.approx(usage.ru_utime + usage.ru_stime, abs=0.1, rel=0.05)
    [[ops, elements]] = numbers_after("graphs", output)
    assert ops == pytest.approx(ran["ops_per_graph"], abs=0.06)
    assert elements == pytest.approx(ran["elements_per_tensor"], abs=0.6)
    [shares] = numbers_after("time", output)
    assert sum(shares) == pytest.approx(100, abs=3)


def test_guidance_counts_the_graphs_until_each_fault(build, tmp_path):
    output = measure(build, tmp_path, "guidance", "--seeds", "1", "--scale", "0.005")
    limit = int(re.search(r"A miss counts as (\d+)", output)[1])
    assert limit == 30
    rows = re.findall(r"^(\S+) +(\d+) +(\d) +(\d+) +(\d)$", output, re.MULTILINE)
    [means] = numbers_after("all", output)
    for column, mean in zip((1, 3), means, strict=True):
        graphs = {row[0]: int(row[column]) for row in rows}
        missed = {row[0] for row in rows if row[column + 1] == "1"}
        assert "wrong-tail" in graphs.keys() - missed and "fused-epilogue" in missed
        assert all(graphs[fault] == limit for fault in missed)
        assert mean == pytest.approx(statistics.geometric_mean(graphs.values()), abs=0.51)


def test_the_plain_loop_reports_a_wrong_compiler(unfuse, build):
    spoil = r"""sed '/^#line 1/,$ s|; // store| + 1; // store|' | cc "$@" """
    unfuse.write("faulty-cc", spoil)
    options = ("plain", "--target", "native:cpu", "--scale", "0.0003")
    output = measure(build, unfuse.folder, *options, env={"CC": "sh faulty-cc"})
    [[graphs, reports, harmless]] = numbers_after(r"\d+ CPU-seconds:", output)
    files = sorted(unfuse.folder.glob("yield/plain-*.graph"))
    assert graphs >= reports == len(files) > harmless
    assert "plain-1.graph miscompile" in output
    [sound] = unfuse.json("check", "--target", "native:cpu", files[0], status=None)
    assert sound["verdict"] in {"agree", "noise", "unstable"}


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


@pytest.mark.long(seconds=80)
def test_yield_lists_the_findings_of_both_loops(unfuse, build):
    options = ["--target", "native:cpu", "--scale", "0.01"]
    output = measure(build, unfuse.folder, "yield", "plain", *options)
    listed = set(re.findall(r"^ +\d+ s  new (\w+) ", output, re.MULTILINE))
    assert listed
    assert listed == {f["id"][:8] for f in unfuse.json("list", "--db", "yield/yield.db")}
    [[graphs, reports, harmless]] = numbers_after(r"\d+ CPU-seconds:", output)
    # The built-in compiler is correct.
    assert graphs > reports == harmless == len(list(unfuse.folder.glob("yield/plain-*.graph")))


@pytest.mark.long(seconds=10)
def test_only_the_whole_campaign_reduces(build, tmp_path):
    output = measure(build, tmp_path, "native", "--scale", "0.02")
    alone, whole = output.split("with reducing:")
    assert "reducing 0%" in alone
    for cases, graphs in numbers_after("a CPU-second", alone):
        assert cases > 100 * graphs > 0
    assert "native:cpu" in whole and "nan" not in whole


@pytest.mark.long(seconds=40)
def test_growth_compares_larger_graphs_with_the_usual(build, tmp_path):
    output = measure(build, tmp_path, "growth", "--scale", "0.001")
    [usual], [long], [wide] = (
        numbers_after(row, output) for row in ("usual", "10x ops", "10x elements")
    )
    assert long[0] > 4 * usual[0] and wide[1] > 4 * usual[1]
    for ops, _, work, compiling, case, compile_growth, case_growth in (usual, long, wide):
        assert compile_growth == pytest.approx(compiling / ops / (usual[3] / usual[0]), rel=0.1)
        assert case_growth == pytest.approx(case / work / (usual[4] / usual[2]), rel=0.1)


@pytest.mark.long(seconds=30)
def test_scaling_is_the_rate_of_each_job_against_that_of_one(build, tmp_path):
    output = measure(build, tmp_path, "scaling", "--scale", "0.001", "--jobs", "2")
    assert re.findall(r"(\d+) jobs", output) == ["1", "2"]
    [one, _], [two, _] = numbers_after("a second", output)
    shares = list(map(int, re.findall(r"(\d+)% of linear", output)))
    assert shares == pytest.approx([100, 100 * two / (2 * one)], abs=1, rel=0.02)


@pytest.mark.long(seconds=30)
def test_more_input_sets_show_more_planted_faults(build, tmp_path):
    output = measure(build, tmp_path, "sets", "--scale", "0.05")
    [[graphs]] = numbers_after("Of", output)
    shown = [count for _, count in numbers_after("sets", output)]
    assert shown == sorted(shown) and 0 < shown[0] < shown[-1] <= graphs


@pytest.mark.long(seconds=30)
def test_reduction_gives_the_median_of_its_rows(build, tmp_path):
    output = measure(build, tmp_path, "reduction", "--scale", "0.2")
    rows = [list(map(int, x)) for x in re.findall(r"^\S+ +(\d+) +(\d+) +(\d+)$", output, re.M)]
    assert len(rows) > 5 and all(ops > 20 and left <= 3 for ops, left, _ in rows)
    assert numbers_after("median", output) == [[statistics.median_high(row[2] for row in rows)]]


@pytest.mark.long(seconds=30)
def test_the_projection_follows_from_its_two_costs(build, tmp_path):
    output = measure(build, tmp_path, "projection", "--scale", "0.001")
    [[compiling, running, sets]] = numbers_after("a graph", output)
    [[cases, graphs, cores]] = numbers_after("projected", output)
    assert graphs == pytest.approx(1000 * cores / (compiling + running), abs=1)
    assert cases == pytest.approx(graphs * sets, rel=0.05)
