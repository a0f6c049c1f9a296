"""`unfuse doctor` says what works on this machine, and how to get the rest."""

from conftest import Unfuse

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def statuses(output: str) -> dict[str, str]:
    rows = [line for line in output.splitlines() if not line.startswith(" ")]
    return {row[9:22].strip(): row.split()[0] for row in rows}


def test_what_is_optional_may_be_missing(unfuse: Unfuse) -> None:
    output = unfuse("doctor", "--python", "./no-such-python", env=NO_GPU).stdout
    found = statuses(output)
    assert found["native:cpu"] == "ok"
    assert found["GPU driver"] == found["native:cuda"] == found["torch"] == "missing"
    assert "NVRTC" in found


def test_no_compiler_fails_and_names_the_fix(unfuse: Unfuse) -> None:
    env = NO_GPU | {"CC": "./no-such-compiler"}
    output = unfuse("doctor", "--python", "./no-such-python", env=env, status=2).stdout
    assert statuses(output)["native:cpu"] == "missing"
    assert "install gcc" in output


def test_a_named_target_decides_the_status(unfuse: Unfuse) -> None:
    assert statuses(unfuse("doctor", "--target", "native:cpu").stdout) == {"native:cpu": "ok"}
    output = unfuse("doctor", "--target", "native:cuda", env=NO_GPU, status=2).stdout
    assert "native:cpu needs no GPU" in output
