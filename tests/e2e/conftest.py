"""Fixtures for the end-to-end tests, which run the built binary as a user would.

$UNFUSE names the binary (default: build/unfuse), and $UNFUSE_PYTHON an interpreter with torch.
"""

import json
import os
import signal
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest
import rotation
import stored

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("UNFUSE", ROOT / "build" / "unfuse")).absolute()
# In seconds. Only a hang should reach it, however busy the machine is.
DEADLINE = 1800

# Under nohup, all that a test starts would ignore SIGHUP too. A handler is not inherited.
if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)


class Started(subprocess.Popen[str]):
    """Is killed if its `with` block fails, since waiting for a campaign could take for ever."""

    def __exit__(self, failure: type[BaseException] | None, *details: Any) -> None:
        if failure:
            self.kill()
        super().__exit__(failure, *details)


class Unfuse:
    """Runs the binary in a test's own folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.binary = BINARY

    def __call__(
        self,
        *args: object,
        status: int | None = 0,
        env: dict[str, str] | None = None,
        stdin: str = "",
    ) -> subprocess.CompletedProcess[str]:
        """Asserts the exit status, unless `status` is None. `env` adds to the environment."""
        result = subprocess.run(
            [BINARY, *map(str, args)],
            cwd=self.folder,
            env=os.environ | (env or {}),
            input=stdin,
            capture_output=True,
            text=True,
            timeout=DEADLINE,
            check=False,
        )
        if status is not None:
            assert result.returncode == status, f"{args}\n{result.stdout}\n{result.stderr}"
        return result

    def json(self, *args: object, **options: Any) -> Any:
        """Runs a command with --json and parses what it prints."""
        return json.loads(self(*args, "--json", **options).stdout)

    def start(self, *args: object, **options: Any) -> Started:
        """Starts a command without waiting for it. The caller ends it."""
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        return Started([BINARY, *map(str, args)], cwd=self.folder, text=True, **options)

    def write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.write_text(text)
        return path


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    if share := os.environ.get("UNFUSE_LONG_SHARE"):
        rotation.keep_one_share(items, int(share))


@pytest.fixture(autouse=True)
def deadline(request: pytest.FixtureRequest) -> Iterator[None]:
    """Fails a test that hangs, as on a line that a campaign never prints."""
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"not done in {DEADLINE} seconds"))
    is_unbounded = request.node.get_closest_marker("long") and not rotation.cost_of(request.node)
    signal.alarm(0 if is_unbounded else DEADLINE)
    yield
    signal.alarm(0)


@pytest.fixture
def unfuse(tmp_path: Path) -> Unfuse:
    return Unfuse(tmp_path)


@pytest.fixture(scope="session")
def repo() -> Path:
    return ROOT


@pytest.fixture(scope="session")
def build() -> Path:
    return BINARY.parent


@pytest.fixture(scope="session")
def torch_python() -> str:
    """The interpreter that has torch. A missing one fails: a skip would hide the main target."""
    python = os.environ.get("UNFUSE_PYTHON")
    if not python:
        pytest.fail("set UNFUSE_PYTHON to an interpreter with torch, or use ./dev test")
    return python


@pytest.fixture
def store(build: Path, tmp_path: Path) -> Callable[..., None]:
    """store(*repros, db="unfuse.db") adds a campaign with made-up repros from stored.py."""
    return lambda *lines, db="unfuse.db": stored.store(build, tmp_path / db, lines)


@pytest.fixture(scope="session")
def planted(tmp_path_factory, repo):
    """An environment in which tests/planted_backend.py is registered, as a package would be."""
    site = tmp_path_factory.mktemp("site")
    package = site / "planted-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: planted\nVersion: 1\n")
    (package / "entry_points.txt").write_text(
        "[torch_dynamo_backends]\nplanted = planted_backend:planted\n"
    )
    (site / "planted_backend.py").symlink_to(repo / "tests" / "planted_backend.py")
    return {"PYTHONPATH": str(site)}
