"""The process behind `unfuse audit`. It becomes the user's script."""

import os

from .. import script
from ..judging.reporting import Reporting, TimeIsUp
from ..protocol import Json, Stream, printable


def audit_script(stream: Stream, request: Json, path: str, arguments: list[str]) -> str:
    """Gives an error, if nothing was judged."""
    import torch

    from ..importer.sources import advice_for
    from ..judging.core import core
    from .session import Audit

    class ScriptAudit(Reporting, Audit):
        pass

    target = request["target"] if ":" in request["target"] else ""
    if target == "torch:cuda" and not torch.cuda.is_available():
        return "this torch finds no GPU: use --target torch:ptx for the kernels that it would get"
    audit = ScriptAudit(request["db"], True, target)
    audit.connect(stream, request["seconds"], path)
    if target == "torch:ptx":
        from ..pytorch.emulated import programs

        programs.install_alone(core().ask("emulator").payload)
        audit.stack.enter_context(programs.modes())
    audit.__enter__()
    ending = script.execute(path, arguments, TimeIsUp)
    audit.wait_for_script()
    audit.__exit__(None, ending, None)
    return audit.conclude(ending, advice_for(ending) if ending else "")


def main() -> None:
    stream, request, (path, *arguments) = script.start()
    request["db"] = os.path.abspath(request["db"])  # the script may change its folder
    error = audit_script(stream, request, path, arguments)
    script.tell(stream, end=True, error=printable(error))
