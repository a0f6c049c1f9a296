"""The folder in which a framework keeps what it has compiled, shared by all jobs and runs.

A compiler works in a scratch folder of its own process. What is shared are *entries*, which carry a
checksum and appear whole or not at all, so they need no locks and damage only costs a compile.
"""

import contextlib
import hashlib
import os
import platform
import tempfile
import time
from pathlib import Path

from .protocol import Refusal

# A campaign rarely meets a kernel twice, so this is for `check` and `recheck`.
BUDGET = 96 << 20
# Another job may be about to load a file that is younger than this many seconds.
GRACE = 300
# Or to write into an empty folder that is younger than this.
FOLDER_GRACE = 3600
TRIM_INTERVAL = 120
# The lines of /proc/cpuinfo that decide what -march=native means, on x86 and on Arm.
PROCESSOR_KEYS = ("vendor_id", "cpu family", "model", "flags", "Features", "CPU part")


def cannot_write(path: Path, error: OSError) -> Refusal:
    return Refusal(
        f"cannot write to the cache folder {path}: {error.strerror}; "
        "make room, or set XDG_CACHE_HOME to a folder that can be written"
    )


def folder(name: str) -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    path = base.absolute() / "unfuse" / name
    try:
        path.mkdir(parents=True, exist_ok=True)
        (path / "used").touch()
    except OSError as error:
        raise cannot_write(path, error) from error
    return path


def scratch(parent: Path) -> Path:
    """An empty folder. Its process will be killed, so it is left for `trim`."""
    try:
        parent.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix="scratch-", dir=parent))
    except OSError as error:
        raise cannot_write(parent, error) from error


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def processor_key(description: Path = Path("/proc/cpuinfo")) -> str:
    """Equal only for processors that can run each other's native code."""
    lines = {
        line
        for line in description.read_text().splitlines()
        if line.partition(":")[0].strip() in PROCESSOR_KEYS
    }
    return f"{platform.machine()}-{digest(str(sorted(lines)).encode())[:12]}"


def read_entry(path: Path) -> bytes | None:
    """Gives None for one that is missing or damaged."""
    with contextlib.suppress(OSError):
        checksum, _, data = path.read_bytes().partition(b"\n")
        if checksum == digest(data).encode():
            os.utime(path)
            return data
    return None


def write_entry(path: Path, data: bytes) -> None:
    """Does nothing where it cannot write."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent) as file:
            file.write(digest(data).encode() + b"\n" + data)
            file.flush()
            os.replace(file.name, path)


def trim(path: Path, budget: int = BUDGET) -> None:
    """Deletes the least recently used files until the rest fit the budget."""
    files = []
    for parent, folders, names in os.walk(path):
        for name in names:
            with contextlib.suppress(OSError):
                file = Path(parent, name)
                status = file.lstat()
                size = max(status.st_size, 4096)  # an empty lock file takes room too
                files.append((max(status.st_atime, status.st_mtime), size, file))
        with contextlib.suppress(OSError):
            is_empty = not folders and not names and parent != str(path)
            if is_empty and os.stat(parent).st_mtime < time.time() - FOLDER_GRACE:
                os.rmdir(parent)
    excess = sum(size for _, size, _ in files) - budget
    for used, size, file in sorted(files):
        if excess <= 0 or used > time.time() - GRACE:
            break
        with contextlib.suppress(OSError):
            file.unlink()
        excess -= size


def trim_if_due(path: Path) -> None:
    stamp = path.with_suffix(".trimmed")
    with contextlib.suppress(OSError):
        if stamp.stat().st_mtime > time.time() - TRIM_INTERVAL:
            return
    with contextlib.suppress(OSError):
        stamp.touch()
    trim(path)
