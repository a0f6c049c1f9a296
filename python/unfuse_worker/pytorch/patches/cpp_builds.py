"""Stands between Inductor and the C++ compiler.

Inductor takes any file in its cache for a sound one that suits this processor. So each process
gives it an empty folder, and only checked copies of what the compiler built are shared.
"""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ... import cache, machine
from ...protocol import Refusal
from .. import private

BUILD = "torch._inductor.cpp_builder.CppBuilder.build"
BUILDER_NEEDS = ("get_command_line", "get_target_file_path")
HEADER_SUFFIXES = (".gch", ".pch")
PREPROCESSED_SUFFIX = ".i"
# Inductor leaves one beside each probe of a vector ISA that it could load in a new process.
PROBE_MARKS = "*.load_ok"
TRIES = 3

Run = Callable[[str], None]


def seal_of(header: Path) -> Path:
    return header.with_suffix(".seal")


def describe_header(header: Path) -> str:
    checksum = 0
    with header.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return f"{header.stat().st_size} {checksum}"


def is_sound(header: Path, in_full: bool) -> bool:
    try:
        seal = seal_of(header).read_text(errors="replace")
        return seal.startswith(describe_header(header) if in_full else f"{header.stat().st_size} ")
    except OSError:
        return False


def remove_damaged_headers(folder: Path) -> None:
    """The compiler would pass over some in silence, and take several times as long for good."""
    for parent, _, names in os.walk(folder):
        for file in (Path(parent, name) for name in names):
            with contextlib.suppress(FileNotFoundError):
                if file.suffix in HEADER_SUFFIXES and not is_sound(file, in_full=False):
                    file.unlink()
                if file.suffix == ".h" and not re.fullmatch(rb"#include <.*>\n", file.read_bytes()):
                    file.unlink()


def stop_if_hindered(error: BaseException) -> None:
    """Returns unless the exception is that of a compiler which did not get to judge the code."""
    run = error if isinstance(error, subprocess.CalledProcessError) else error.__cause__
    if isinstance(run, subprocess.CalledProcessError) and (why := machine.compiler_trouble(run)):
        raise Refusal(f"{why}: use fewer --jobs, or free some memory or disk") from None


class Builds:
    """One for the worker. Make it before Inductor is imported."""

    def __init__(self, root: Path, release: str) -> None:
        processor = cache.processor_key()
        self.root = root
        self.kernels = root / "kernels"
        self.entries = self.kernels / f"{release}-{processor}"
        self.headers = root / "headers" / processor
        self.is_sharing = True
        self.refusal: Refusal | None = None  # the last, since Inductor hides those of its probes
        self.use_empty_folder()
        self.preprocessed = self.scratch / "preprocessed"  # for all forks of this worker
        self.headers.mkdir(parents=True, exist_ok=True)
        os.environ["TMPDIR"] = str(self.kernels)  # what a killed compiler leaves is trimmed too
        tempfile.tempdir = str(self.headers)  # where Inductor keeps its precompiled headers
        remove_damaged_headers(self.headers)

    def use_empty_folder(self) -> None:
        self.scratch, self.owner = cache.scratch(self.kernels), os.getpid()
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(self.scratch)
        os.environ["TRITON_CACHE_DIR"] = str(self.scratch / "triton")

    def prepare(self, sharing: bool, afresh: bool) -> None:
        """Before each compile. A process that died may have left half a file in its folder."""
        cache.trim_if_due(self.kernels)
        self.is_sharing = sharing
        if afresh or self.owner != os.getpid():
            self.use_empty_folder()

    def install(self) -> None:
        def around(build: Callable[..., Any]) -> Callable[..., Any]:
            def build_checked(builder: Any, *args: Any, **kwargs: Any) -> Any:
                if args or kwargs or not all(hasattr(builder, name) for name in BUILDER_NEEDS):
                    return build(builder, *args, **kwargs)

                def run(command: str) -> None:
                    builder.get_command_line = lambda: command
                    build(builder)

                target = Path(builder.get_target_file_path())
                self.build(run, builder.get_command_line(), target)
                return b"", str(target)  # torch 2.6 unpacks this, and later releases ignore it

            return build_checked

        private.replacing(BUILD, around).__enter__()
        for mark in os.fsdecode(cache.read_entry(self.entries / "probes") or b"").split():
            (self.scratch / mark).parent.mkdir(exist_ok=True)
            (self.scratch / mark).touch()

    def finish_warm_up(self) -> None:
        if self.refusal:
            raise self.refusal
        if marks := [
            str(each.relative_to(self.scratch)) for each in self.scratch.rglob(PROBE_MARKS)
        ]:
            cache.write_entry(self.entries / "probes", os.fsencode(" ".join(marks)))
        # Every fork has these mapped, and would die if they were cut short.
        for library in self.scratch.rglob("*.so"):
            library.unlink(missing_ok=True)

    def build(self, run: Run, command: str, target: Path) -> None:
        if target.suffix in HEADER_SUFFIXES:
            return self.build_header(run, command, target)
        if target.suffix == PREPROCESSED_SUFFIX:
            return self.preprocess(run, command, target)
        if not self.is_sharing or not target.is_relative_to(self.scratch):
            return self.compile(run, command, target)
        return self.build_once(run, command, target, self.entry_for(command))

    def build_once(self, run: Run, command: str, target: Path, entry: Path) -> None:
        if data := cache.read_entry(entry):
            unfinished = target.with_suffix(".part")
            unfinished.write_bytes(data)
            unfinished.replace(target)
        else:
            self.compile(run, command, target)
            cache.write_entry(entry, target.read_bytes())

    def preprocess(self, run: Run, command: str, target: Path) -> None:
        """Each process does this for each set of flags, to name the precompiled header. A header
        may be edited between two workers, so it is kept only for this one."""
        sources = b"".join(file.read_bytes() for file in sorted(target.parent.iterdir()))
        key = os.fsencode(command.replace(str(target.parent), "")) + sources
        self.build_once(run, command, target, self.preprocessed / cache.digest(key))

    def entry_for(self, command: str) -> Path:
        files = [Path(word) for word in shlex.split(command) if word.startswith(str(self.scratch))]
        sources = b"".join(file.read_bytes() for file in files if file.is_file())
        return self.entries / cache.digest(
            os.fsencode(command.replace(str(self.scratch), "")) + sources
        )

    def build_header(self, run: Run, command: str, target: Path) -> None:
        """These are too large to copy, so they are shared in place, beside their checksums."""
        unfinished = self.scratch / target.name
        self.scratch.mkdir(parents=True, exist_ok=True)
        self.compile(run, command.replace(str(target), str(unfinished)), unfinished)
        seal_of(target).write_text(describe_header(unfinished))
        shutil.move(unfinished, target)

    def compile(self, run: Run, command: str, target: Path, tries: int = TRIES) -> None:
        try:
            return run(command)
        except Exception as error:
            target.unlink(missing_ok=True)
            if (plain := self.without_damaged_header(command)) != command:
                return self.compile(run, plain, target, tries)
            try:
                stop_if_hindered(error)
            except Refusal as refusal:
                if tries > 1:
                    return self.compile(run, command, target, tries - 1)
                self.refusal = refusal
                raise
            raise

    def without_damaged_header(self, command: str) -> str:
        """A kernel includes the header itself. The next worker to start precompiles it again."""
        found = re.search(rf"-include ['\"]?({re.escape(str(self.headers))}\S*\.h)['\"]?", command)
        headers = [Path(found[1] + suffix) for suffix in HEADER_SUFFIXES] if found else []
        if not found or any(is_sound(header, in_full=True) for header in headers):
            return command
        for file in (*headers, Path(found[1])):
            with contextlib.suppress(OSError):
                file.unlink()
        return command.replace(found[0], "")


current: Builds
