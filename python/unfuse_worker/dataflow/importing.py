"""Turns a program into a graph file (exec/frameworks/import/importer.h)."""

from ..importer.draft import Draft, Link, Refused, gap
from ..protocol import brief, printable
from .program import Program, gap_between, gross
from .writer import Writer

NOTE = "its ops are spelled anew from the graph, and its sizes and branches are those of this call"


def departure(program: Program, writer: Writer, answer: dict[str, object]) -> str:
    """How the graph's own eager results differ from the program's, if they do."""
    kept = [writer.draft.nodes[index] for index in list(answer["kept"])]  # type: ignore[call-overload]
    arrays = [writer.arrays[node] for node in kept if node.is_input]
    try:
        results = program.run_source(str(answer["source"]), arrays)
    except Exception as error:
        return f"the graph does not run on {program.target} ({brief(error)})"
    expected = [program.values[name] for name in program.outputs.values()]
    is_far = any(
        gap_between(x, y) > gross(expected) for x, y in zip(expected, results, strict=True)
    )
    return "the graph gives other results than the original" if is_far else ""


def save(link: Link, program: Program, label: str, place: int) -> None:
    """Raises Refused for a program that a graph cannot say."""
    operations = program.behind(program.outputs.values())
    if not operations:
        raise Refused("it has no ops")
    writer = Writer(Draft(link, {}), program, program.values, operations)
    for each in operations:  # in order, since writing them on demand would recurse too deep
        if not writer.is_input(each.outputs[0]):
            writer.node(each.outputs[0])
    outputs = [writer.node(name) for name in program.outputs.values()]
    answer = writer.draft.finish(outputs, [], program.target).header
    wrong = departure(program, writer, answer)
    gaps = [wrong] * bool(wrong) + [
        f"{x.kind} keeps the indices of this call" for x in writer.frozen
    ]
    link.ask(
        "save",
        place=place,
        origin=printable(label),
        target=program.target,
        verified=not wrong,
        notes=NOTE,
        gaps=[gap(each, "audit the original") for each in dict.fromkeys(gaps)],
    )
