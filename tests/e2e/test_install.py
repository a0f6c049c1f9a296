"""`meson install` gives a product: the binary, its man page, its completion and its manual."""

import os
import pty
import re
import select
import shutil
import subprocess

import pytest
from stored import hex_id, make_repro
from test_cli import command_names

COMPLETION = "share/bash-completion/completions/unfuse"
OPTION = r"^ +(?:-., )?(--[a-z][a-z-]*)"


def run(*command, cwd=None, env=None):
    result = subprocess.run(
        list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result


@pytest.fixture(scope="module")
def prefix(build, tmp_path_factory):
    """The present build, installed."""
    stage = tmp_path_factory.mktemp("stage")
    run("meson", "install", "-C", build, "--no-rebuild", "--destdir", stage)
    [binary] = stage.rglob("bin/unfuse")
    return binary.parents[1]


def environment(prefix):
    return os.environ | {"PATH": f"{prefix}/bin:{os.environ['PATH']}", "MANPATH": "", "LC_ALL": "C"}


def read_man_page(prefix):
    """As man finds it from PATH."""
    result = run("man", "--warnings", "unfuse", env=environment(prefix) | {"MANWIDTH": "2000"})
    assert not result.stderr
    return result.stdout


def complete(prefix, folder, line):
    """What Tab offers at the end of the line."""
    script = """
        source "$1"
        COMP_LINE=$2 COMP_POINT=${#2}
        _unfuse unfuse "${2##*[ =:]}"
        printf '%s\\n' "${COMPREPLY[@]}"
    """
    command = ["bash", "-uc", script, "bash", prefix / COMPLETION, line]
    result = run(*command, cwd=folder, env=environment(prefix))
    assert not result.stderr
    return set(result.stdout.split())


def assert_it_works(prefix, folder):
    def unfuse(*args):
        return run("unfuse", *args, cwd=folder, env=environment(prefix)).stdout

    graph = prefix / "share/doc/unfuse/corpus/beta_zero.graph"
    assert " on native:cpu" in unfuse("check", "--target", "native:cpu", graph)
    options = ("--target", "native:cpu", "--passes", "+algebra", "--ops", "addmm", "--seed", 1)
    unfuse("fuzz", *options, "--cases", 3000)
    assert "beta=0" in unfuse("list", "--verdict", "miscompile")
    unfuse("report", "-o", "report.html")
    assert "--fail-on-new" in read_man_page(prefix)
    assert complete(prefix, folder, "unfuse fu") == {"fuzz"}


def test_the_installed_product_works(prefix, tmp_path):
    assert_it_works(prefix, tmp_path)


def test_the_installed_manual_has_all_that_it_links_to(prefix):
    pages = list((prefix / "share/doc/unfuse").rglob("*.md"))
    assert len(pages) > 10
    for page in pages:
        for link in re.findall(r"\]\((?!https?:)([^)# ]+\.\w+)[^) ]*\)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name}: {link}"


def test_man_page_and_completion_have_the_commands_and_options_of_the_help(unfuse, prefix):
    names = command_names(unfuse)
    assert complete(prefix, unfuse.folder, "unfuse ") == set(names)
    sections = re.split(r"^   unfuse (\w+) ", read_man_page(prefix), flags=re.MULTILINE)
    manual = dict(zip(sections[1::2], sections[2::2], strict=True))
    assert set(manual) == set(names) - {"help"}
    for name, section in manual.items():
        options = set(re.findall(r"\[(--[a-z-]+)", unfuse(name, "--usage").stdout))
        assert complete(prefix, unfuse.folder, f"unfuse {name} --") == options
        described = set(re.findall(OPTION, section.split("Examples:")[0], re.MULTILINE))
        assert described == options - {"--help", "--usage", "--version"}


def test_the_man_page_has_every_variable_that_the_binary_reads(prefix):
    variables = set(re.findall(rb"\0(UNFUSE_[A-Z_]+)(?=\0)", (prefix / "bin/unfuse").read_bytes()))
    assert variables
    section = read_man_page(prefix).split("\nENVIRONMENT\n")[1]
    assert not [name for name in variables if name.decode() not in section]


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("help tri", {"triage"}),
        ("fuzz --target torch:", {"cpu", "cuda", "ptx"}),
        ("fuzz --target=native:cu", {"cuda"}),
        ("fuzz --ops add,softp", {"add,softplus"}),
        ("fuzz --dtypes bf", {"bf16"}),
        ("check --passes +algebra,-wel", {"+algebra,-welford"}),
        ("list --verdict crash,un", {"crash,unstable", "crash,unexplained"}),
        ("export --format p", {"py", "pytest"}),
        ("triage --status fi", {"fixed"}),
        ("show --db other.db ", {hex_id("a")[:8]}),
        ("show --db=other.db --json ", {hex_id("a")[:8]}),
        ("show ", set()),
        ("fuzz --time ", set()),
    ],
)
def test_values_are_completed(prefix, tmp_path, store, line, offers):
    store(make_repro("a"), db="other.db")
    assert complete(prefix, tmp_path, f"unfuse {line}") == offers
    assert not (tmp_path / "unfuse.db").exists()


def test_completion_offers_the_targets_that_exist(unfuse, prefix):
    advice = unfuse("doctor", "--target", "x", status=2).stdout.split("use ")[1].split(", with")[0]
    offered = complete(prefix, unfuse.folder, "unfuse fuzz --target ")
    assert {name.split(":")[0] for name in offered} == set(re.findall(r"\w+", advice)) - {"or"}


def test_tab_in_a_real_shell(prefix, tmp_path):
    (tmp_path / "my case.graph").touch()
    ours, theirs = pty.openpty()
    keys = f"source {prefix / COMPLETION}\nunfuse che\t--tar\tnative:cp\tmy\t\x01echo \nexit\n"
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    env = environment(prefix) | {"TERM": "dumb", "INPUTRC": os.devnull, "HISTFILE": os.devnull}
    with subprocess.Popen(
        ["bash", "--norc", "-i"], cwd=tmp_path, env=env, start_new_session=True, **streams
    ) as shell:
        screen = b""
        try:
            os.write(ours, keys.encode())
            while b"unfuse check --target native:cpu my case.graph" not in screen:
                assert select.select([ours], [], [], 120)[0], screen
                screen += os.read(ours, 4096)
        finally:
            shell.kill()
    os.close(ours)
    os.close(theirs)


def clone(repo, folder):
    run("git", "clone", "--quiet", repo.as_uri(), folder / "clone")
    return folder / "clone"


def unpack_archive(repo, folder):
    source = clone(repo, folder)
    run("meson", "setup", "build", cwd=source)
    run("meson", "dist", "-C", "build", "--no-tests", cwd=source)
    [archive] = (source / "build/meson-dist").glob("*.tar.xz")
    run("tar", "-xf", archive, cwd=folder)
    shutil.rmtree(source)
    [unpacked] = folder.glob("unfuse-*")
    return unpacked


def without_extras(folder):
    """An environment in which neither cmocka nor MPFR can be found."""
    packages = folder / "packages"
    packages.mkdir()
    for name in ("glib-2.0", "jansson", "libpcre2-8", "libxxhash", "sqlite3"):
        place = run("pkg-config", "--variable=pcfiledir", name).stdout.strip()
        shutil.copy(f"{place}/{name}.pc", packages)
    return os.environ | {"PKG_CONFIG_LIBDIR": str(packages), "CMAKE": "false"}


@pytest.mark.long
@pytest.mark.parametrize("fetch", [clone, unpack_archive])
def test_a_fresh_copy_installs_and_outlives_its_source(repo, tmp_path, torch_python, fetch):
    """Of the last commit, since that is what git and meson hand out."""
    if not (repo / ".git").exists():
        pytest.skip("this tree is not a git checkout")
    source, prefix, env = fetch(repo, tmp_path), tmp_path / "prefix", without_extras(tmp_path)
    run("meson", "setup", "build", f"--prefix={prefix}", cwd=source, env=env)
    run("meson", "install", "-C", "build", cwd=source, env=env)
    assert not (source / "build/tests").exists()
    shutil.rmtree(source)
    assert_it_works(prefix, tmp_path)
    graph = prefix / "share/doc/unfuse/corpus/beta_zero.graph"
    options = ("--target", "torch:cpu", "--backend", "eager", "--python", torch_python)
    assert "agree" in run(prefix / "bin/unfuse", "check", *options, graph, cwd=tmp_path).stdout
