"""Tells apart installations of a framework that give one version string."""

import base64
import csv
import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

HOOKS = ("sitecustomize", "usercustomize")


def code_in(package: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(package, followlinks=True):
        subfolders[:] = sorted(set(subfolders) - {"__pycache__", "include"})
        yield from (Path(folder, name) for name in sorted(names) if name.endswith((".py", ".so")))


def signature(path: Path) -> str:
    """As a wheel's RECORD has it. A library is too large to read at each start, so its size."""
    try:
        if path.suffix == ".so":
            return str(path.stat().st_size)
        digest = hashlib.sha256(path.read_bytes()).digest()
    except OSError:
        return ""
    return "sha256=" + base64.urlsafe_b64encode(digest).decode().rstrip("=")


def as_installed(package: Path) -> dict[str, list[str]]:
    """The hash and size that each file had in its wheel, whose name may be another."""
    for record in package.parent.glob("*.dist-info/RECORD"):
        lines = record.read_text(errors="replace").splitlines()
        if any(line.startswith(f"{package.name}/__init__.py,") for line in lines):
            return {row[0]: row[1:] for row in csv.reader(lines) if row}
    return {}


def startup_hooks() -> list[Path]:
    """The user's modules that Python runs first, which can patch anything."""
    files = (getattr(sys.modules.get(name), "__file__", None) for name in HOOKS)
    stock = Path(sysconfig.get_path("stdlib"))
    return [Path(file) for file in files if file and Path(file).parent != stock]


def describe(*modules: ModuleType) -> str:
    """`build HASH`, with `local` in front unless the code is that of a published wheel."""
    signatures = [signature(hook) for hook in startup_hooks()]
    is_local = bool(signatures)
    for module in modules:
        package = Path(str(module.__file__)).parent  # TensorFlow changes its __path__
        installed = as_installed(package)
        is_local |= "+git" in getattr(module, "__version__", "")
        for path in code_in(package):
            signatures.append(signature(path))
            is_local |= signatures[-1] not in installed.get(
                str(path.relative_to(package.parent)), []
            )
    digest = hashlib.sha256(" ".join(signatures).encode()).hexdigest()
    return f"{'local ' if is_local else ''}build {digest[:8]}"
