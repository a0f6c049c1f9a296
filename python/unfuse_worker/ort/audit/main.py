"""The process behind `unfuse audit model.onnx` and its import."""

from ... import script
from ...protocol import Refusal, printable
from ..main import import_frameworks


def main() -> None:
    stream, request, (path, *words) = script.start(import_frameworks)
    from ...importer.draft import Link
    from . import session

    try:
        if "table" in request:
            session.import_model(Link(stream, request["table"]), path, words)
        else:
            session.audit_model(stream, request, path, words)
    except Refusal as refusal:
        # `import` names the file itself.
        text = str(refusal) if "table" in request else f"{path}: {refusal}"
        script.tell(stream, ask="end", end=True, error=printable(text))
