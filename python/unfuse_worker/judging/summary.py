"""An audit's answer on one screen, with the worst first."""

import math
from collections import Counter

from ..judging.result import VERDICTS, Result, field_text

MOST_OTHERS, MOST_LAYERS = 4, 6


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def bar_of(error: float) -> str:
    return "#" * min(max(round(math.log10(error) + 9), 1), 10)


def layers_text(result: Result) -> str:
    """Eager's distance from float64 at even steps through the model, on a scale of powers of
    ten."""
    layers = [each for each in result.layers if each["error"]]
    shown = layers[:: -max(math.ceil(len(layers) / MOST_LAYERS), 1)][::-1]
    return "\n".join(
        f"    {each['error']:7.1e} {bar_of(each['error']):10} {each['module']}" for each in shown
    )


def summary_text(worst: Result, results: list[Result], graph_count: int, call_count: int) -> str:
    ordered = sorted(results, key=lambda result: VERDICTS.index(result.verdict))
    places = {
        (x.verdict, x.module, x.source): x
        for x in ordered[::-1]
        if x.verdict not in ("agree", "noise", "incomplete")
    }
    others = [x for x in ordered[1:] if any(x is y for y in places.values())][:MOST_OTHERS]
    counts = ", ".join(f"{n} {name}" for name, n in Counter(x.verdict for x in ordered).items())
    compiled = f"{counted(call_count, 'call')} of {counted(graph_count, 'graph')}"
    parts = [
        str(worst),
        (text := layers_text(worst)) and f"  Eager's distance from float64, by layer:\n{text}",
        "\n".join(field_text("also", f"{x.heading()} ({x.module or x.call})") for x in others),
        f"Saw {compiled}. Judged: {counts}." * bool(results),
    ]
    return "\n\n".join(filter(None, parts))
