"""What all commands share: help, usage errors and exit statuses."""

import re
import subprocess


def command_names(unfuse):
    section = unfuse("--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    return [line.split()[0] for line in section.splitlines()]


def test_version(unfuse):
    assert re.fullmatch(r"unfuse \d+\.\d+\.\d+\n", unfuse("--version").stdout)


def test_every_command_has_help_with_examples(unfuse):
    for name in command_names(unfuse):
        assert "Example" in unfuse(name, "--help").stdout, name
        assert unfuse("help", name).stdout == unfuse(name, "--help").stdout


def test_an_unknown_option_is_a_usage_error(unfuse):
    for name in set(command_names(unfuse)) - {"help"}:
        result = unfuse(name, "--frobnicate", status=2)
        assert "--frobnicate" in result.stderr
        assert not result.stdout


def test_no_command_prints_the_help_to_stderr(unfuse):
    result = unfuse(status=2)
    assert "Usage:" in result.stderr
    assert not result.stdout


def test_a_misspelt_command_suggests_the_nearest(unfuse):
    assert "did you mean 'help'" in unfuse("hepl", status=2).stderr
    assert "unfuse --help" in unfuse("zzzzzzzz", status=2).stderr


def test_a_full_stdout_is_an_error(unfuse):
    with open("/dev/full", "w") as full:
        result = subprocess.run(
            [unfuse.binary, "--help"], stdout=full, stderr=subprocess.PIPE, text=True, check=False
        )
    assert result.returncode == 2
    assert "No space left" in result.stderr
