"""`unfuse doctor` says what works on this machine, and how to get the rest."""

import subprocess

from conftest import Unfuse

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def statuses(output: str) -> dict[str, str]:
    rows = [line for line in output.splitlines() if not line.startswith(" ")]
    return {row[9:22].strip(): row.split()[0] for row in rows}


def test_what_is_optional_may_be_missing(unfuse: Unfuse) -> None:
    output = unfuse("doctor", "--python", "./no-such-python", env=NO_GPU).stdout
    found = statuses(output)
    assert found["native:cpu"] == found["native:ptx"] == found["NVRTC"] == "ok"
    assert found["GPU driver"] == found["native:cuda"] == found["torch"] == "missing"


def without_nvrtc(unfuse: Unfuse) -> dict[str, str]:
    """The loader's path comes first, so a library there with none of its functions hides it."""
    folder = unfuse.folder / "libraries"
    folder.mkdir()
    command = ["cc", "-shared", "-x", "c", "/dev/null", "-o", folder / "libnvrtc.so.13"]
    subprocess.run(command, check=True)
    return NO_GPU | {"LD_LIBRARY_PATH": str(folder)}


def test_native_is_the_emulator_or_else_the_cpu_and_says_so(unfuse: Unfuse) -> None:
    graph = unfuse.write("case.graph", "unfuse 1\nx = f32[2] {1}\ny = neg(x)\nreturn y\n")
    result = unfuse("check", graph, env=NO_GPU)
    assert result.stdout.endswith("agree on native:ptx\n")
    assert not result.stderr
    result = unfuse("check", graph, env=without_nvrtc(unfuse))
    assert result.stdout.endswith("agree on native:cpu\n")
    assert "running native:cpu, because native:ptx cannot be used" in result.stderr


def test_no_compiler_fails_and_names_the_fix(unfuse: Unfuse) -> None:
    env = without_nvrtc(unfuse) | {"CC": "./no-such-compiler"}
    output = unfuse("doctor", "--python", "./no-such-python", env=env, status=2).stdout
    assert statuses(output)["native:cpu"] == "missing"
    assert "install gcc" in output


def test_a_named_target_decides_the_status(unfuse: Unfuse) -> None:
    assert statuses(unfuse("doctor", "--target", "native:cpu").stdout) == {"native:cpu": "ok"}
    output = unfuse("doctor", "--target", "native:cuda", env=NO_GPU, status=2).stdout
    assert "native:cpu needs no GPU" in output
