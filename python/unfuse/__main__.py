"""The `unfuse` command of a wheel: its binary, with this environment's Python as the default."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    os.environ.setdefault("UNFUSE_PYTHON", sys.executable)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec keeps that
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "bin" / "unfuse", ["unfuse", *sys.argv[1:]])


if __name__ == "__main__":
    main()
