"""Tells the failures of the machine from those of a program or its compiler."""

import errno
import os
import re
import signal
import subprocess

# No machine has this much, so a program that asks for it has miscounted.
ABSURD_BYTES = 1 << 42
ASKED_BYTES = re.compile(r"allocat\w+ (\d+) bytes")
NO_MEMORY = re.compile(
    r"out of memory|allocate memory|not enough memory|memory exhausted|bad_alloc|"
    r"failed to map segment",
    re.IGNORECASE,
)
SHORTAGES = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EMFILE, errno.ENFILE, errno.EFBIG)
FAILURES = (errno.EIO, errno.ESTALE, errno.EAGAIN, errno.ENOLCK)
SYSTEM_ERROR = re.compile("|".join(os.strerror(code) for code in (*SHORTAGES, *FAILURES)))
OUTSIDE_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGXCPU, signal.SIGXFSZ)
# How GCC and Clang say that one of their own programs was ended, or that a file has gone.
INTERRUPTED = re.compile(
    r"Killed|Terminated|Hangup|Interrupt\b|limit exceeded|fatal error: /\S+: No such file"
)
# What they print about the code itself.
DIAGNOSTIC = re.compile(r":\d+: [\w ]*error: |undefined reference|undefined symbol", re.IGNORECASE)
UNREADABLE_LIBRARY = re.compile(r"file too short|invalid ELF|cannot open shared object file")


def lacks_memory(error: BaseException) -> bool:
    asked = ASKED_BYTES.search(str(error))
    if asked and int(asked[1]) >= ABSURD_BYTES:
        return False
    return isinstance(error, MemoryError) or bool(NO_MEMORY.search(str(error)))


def fails_on_files(error: BaseException) -> bool:
    if isinstance(error, TimeoutError) or (isinstance(error, OSError) and error.errno):
        return True
    return bool(SYSTEM_ERROR.search(str(error)) or UNREADABLE_LIBRARY.search(str(error)))


def compiler_trouble(run: subprocess.CalledProcessError) -> str | None:
    """What stopped a C or C++ compiler, unless it found fault with the code."""
    name = f"the compiler `{run.cmd[0]}`"
    if -run.returncode in OUTSIDE_SIGNALS:
        return f"{name} was killed by {signal.Signals(-run.returncode).name}"
    if run.output is None:  # Triton sends it to a file
        return None
    lines = os.fsdecode(run.output).encode(errors="replace").decode().strip().splitlines()
    for line in lines:
        if any(sign.search(line) for sign in (NO_MEMORY, SYSTEM_ERROR, INTERRUPTED)):
            return f"{name} was killed, or ran short of memory or disk ({line.strip()})"
    if any(map(DIAGNOSTIC.search, lines)):
        return None
    words = lines[0] if lines else "it gave no reason"
    return f"{name} ended with status {run.returncode} and found no fault in the code ({words})"
