"""The process behind `unfuse import` (see importer.h). It becomes the user's script."""

from .. import script
from ..protocol import Refusal


def main() -> None:
    stream, request, (path, *arguments) = script.start()
    from ..protocol import brief
    from . import sources
    from .draft import Link
    from .recorder import Recorder

    link = Link(stream, request["table"])
    recorder = Recorder(link, request["calls"])
    is_exported = sources.is_exported(path)
    run = sources.run_exported if is_exported else sources.run_script
    try:
        run(recorder, path, arguments)
    except Refusal as refusal:
        link.fail(str(refusal))
    except Exception as error:  # ours, since the script's own are caught where it runs
        link.fail(f"the import failed: {brief(error)}")
    link.ask("end", gaps=list(dict.fromkeys(recorder.gaps)))
