"""The process behind `unfuse audit`. It becomes the user's script."""

import os
import sys
import threading
import time

from .. import script
from ..protocol import Json, Stream, printable

PROGRESS_SECONDS = 15


class TimeIsUp(BaseException):
    pass


def audit_script(stream: Stream, request: Json, path: str, arguments: list[str]) -> str:
    """Gives an error, if nothing was judged."""
    import torch

    from ..importer.convert import brief
    from ..importer.sources import advice_for, execute
    from ..judging.core import core
    from ..judging.result import Result
    from .session import NOTHING_COMPILED, Audit

    class ScriptAudit(Audit):
        told = shown = time.monotonic()
        lock = threading.Lock()

        def tell(self, **fields: object) -> None:
            with self.lock:
                script.tell(stream, **fields)

        def tell_results(self) -> None:
            results = [each.to_json() | {"file": printable(path)} for each in self.results]
            self.tell(results=results, text=printable(str(self)))
            self.told = time.monotonic()

        def on_result(self) -> None:
            if (
                len(self.results) < 100
                or not self.results[-1].ok
                or time.monotonic() > self.told + PROGRESS_SECONDS
            ):
                self.tell_results()
            else:
                self.tell()

        def on_step(self, what: str) -> None:
            now = time.monotonic()
            if request["seconds"] and self.results and now > self.start + request["seconds"]:
                raise TimeIsUp
            if now > self.shown + PROGRESS_SECONDS:
                self.shown = now
                print(
                    f"[{now - self.start:.0f}s] {len(self.results)} judged, worst: "
                    f"{self.result.verdict if self.results else 'none'}; now in {what}",
                    file=sys.stderr,
                )
            self.tell(if_lost=Result(title=what, call=what).to_json())

        def on_return(self) -> None:
            self.tell()

    target = request["target"] if ":" in request["target"] else ""
    if target == "torch:cuda" and not torch.cuda.is_available():
        return "this torch finds no GPU: use --target torch:ptx for the kernels that it would get"
    audit, process = ScriptAudit(request["db"], True, target), os.getpid()
    if target == "torch:ptx":
        from ..pytorch.emulated import programs

        programs.install_alone(core().ask("emulator").payload)
        audit.stack.enter_context(programs.modes())
    audit.__enter__()
    ending = execute(path, arguments, TimeIsUp)
    if os.getpid() != process:  # the script has forked, and this is the child
        os._exit(0)
    threading._shutdown()  # type: ignore[attr-defined]  # waits for its threads, as Python would
    audit.tell()
    audit.__exit__(None, ending, None)
    if not audit.results:
        failed = (
            f"the script failed before it compiled anything, with {brief(ending)}\n"
            f"{advice_for(ending)}"
            if ending
            else ""
        )
        return failed or f"the script compiled nothing: {NOTHING_COMPILED.partition('; ')[2]}"
    if ending and not any(each.verdict == "crash" for each in audit.results):
        what = (
            "--time has stopped the script"
            if isinstance(ending, TimeIsUp)
            else f"the script ended with {brief(ending)}"
        )
        audit.results.append(
            Result().leaving_out(
                [f"{what}, so any later calls are left out; let it run to its end"]
            )
        )
    audit.tell_results()
    return ""


def main() -> None:
    stream, request, (path, *arguments) = script.start()
    request["db"] = os.path.abspath(request["db"])  # the script may change its folder
    error = audit_script(stream, request, path, arguments)
    script.tell(stream, end=True, error=printable(error))
