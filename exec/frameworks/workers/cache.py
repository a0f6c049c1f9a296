"""The folder in which a framework keeps what it has compiled, shared by all jobs and runs."""

import contextlib
import fcntl
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from .protocol import Refusal

# A campaign rarely meets a kernel twice, so this is for `check` and `recheck`.
BUDGET = 96 << 20
# Another job may be about to load a file that is younger than this many seconds.
GRACE = 300
TRIM_INTERVAL = 120


def folder(name: str) -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    path = base.absolute() / "unfuse" / name
    try:
        path.mkdir(parents=True, exist_ok=True)
        (path / "used").touch()
    except OSError as error:
        raise Refusal(
            f"cannot write to the cache folder {path}: {error.strerror}; "
            "set XDG_CACHE_HOME to a folder that can be written"
        ) from error
    remove_unfinished(path)
    return path


@contextlib.contextmanager
def building(root: Path, target: str) -> Iterator[None]:
    """Leaves a locked note of a file while it is written. A kill frees the lock, not the note."""
    with tempfile.NamedTemporaryFile("w", dir=root, prefix="building-") as note:
        fcntl.flock(note, fcntl.LOCK_EX)
        note.write(target)
        note.flush()
        yield


def remove_unfinished(root: Path) -> None:
    """A framework takes any file in its cache for a finished one, even after a kill."""
    for path in root.glob("building-*"):
        with contextlib.suppress(OSError), path.open() as note:
            if target := note.read():  # written once its lock was held
                fcntl.flock(note, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.unlink()
                if Path(target).is_relative_to(root):
                    Path(target).unlink()


def trim(path: Path, budget: int = BUDGET) -> None:
    """Deletes the least recently used files until the rest fit the budget."""
    files = []
    for parent, _, names in os.walk(path):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                file = Path(parent, name)
                status = file.lstat()
                size = max(status.st_size, 4096)  # an empty lock file takes room too
                files.append((max(status.st_atime, status.st_mtime), size, file))
    excess = sum(size for _, size, _ in files) - budget
    for used, size, file in sorted(files):
        if excess <= 0 or used > time.time() - GRACE:
            break
        file.unlink(missing_ok=True)
        excess -= size


def trim_if_due(path: Path) -> None:
    stamp = path.with_suffix(".trimmed")
    with contextlib.suppress(FileNotFoundError):
        if stamp.stat().st_mtime > time.time() - TRIM_INTERVAL:
            return
    stamp.touch()
    trim(path)
