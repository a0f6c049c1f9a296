"""Judges each node of the optimized model against the nodes that it stands for."""

import dataclasses
import functools
from collections.abc import Callable

from ...dataflow import segments
from ...dataflow.program import Unsupported, Values, is_same
from ...judging.result import Result, worst_of
from .. import sessions
from ..programs import describe
from ..sessions import Setup
from . import optimized
from .program import OnnxProgram


def judge_value(program: OnnxProgram, run: optimized.Run, name: str, found: object) -> Result:
    operations = program.behind([name], run.values)
    given = {x: run.values[x] for each in operations for x in each.inputs if x in run.values}
    values = program.rerun(operations, given)
    result = segments.judge(program, operations, values, {name: found}, has_own_algorithm=True)
    if not result.ok and name in run.nodes:
        node, kinds = (
            run.nodes[name],
            [x.kind for x in operations if x.outputs[0] in program.variable],
        )
        result.summary = (
            f"The optimized model's {node.op_type} node `{node.name}` stands for "
            f"{', '.join(kinds)}. {result.summary}"
        )
    return result


def with_cause(
    result: Result, setup: Setup, suspects: list[str], shows: Callable[[Setup], bool]
) -> Result:
    """The last optimizer to run comes first, since an earlier one may only have made its nodes."""
    names = [name for name in suspects if not sessions.is_rule_based(name)]
    names = [*sessions.RULES * (len(names) < len(suspects)), *names]
    for name in reversed(names):
        if not shows(dataclasses.replace(setup, disabled=[name])):
            setting = f"InferenceSession(..., disabled_optimizers=[{name!r}])"
            return dataclasses.replace(result, cause=name, setting=setting)
    return result


def judge_failure(setup: Setup, path: str, feed: Values, error: Exception) -> Result:
    def fails(other: Setup) -> bool:
        try:
            other.session(path).run(None, feed)
        except Exception:
            return True
        return False

    if not fails(setup):
        return Result().leaving_out(
            [f"the optimized model cannot be saved and rerun ({describe(error)}); audit its parts"]
        )
    text = describe(error)
    result = Result("crash", "exception", f"the optimized session raises {text}", message=text)
    return with_cause(
        result,
        setup,
        [
            "Level1_RuleBasedTransformer",
            *sessions.optimizer_names(setup.device)[len(sessions.RULES) :],
        ],
        fails,
    )


def judge_nodes(
    setup: Setup, path: str, program: OnnxProgram, feed: Values, run: optimized.Run
) -> Result:
    def shows(start: int, other: Setup) -> bool:
        again = optimized.run(other, path, program, feed)
        found = again.values | again.results
        later = [x for op in program.operations[start:] for x in op.outputs if x in found]
        return judge_value(program, again, later[0], found[later[0]]).is_fault

    # The results are the real session's, so whatever only that gets wrong shows in the last nodes.
    found, results = run.values | run.results, []
    for start, operation in enumerate(program.operations):
        for name in filter(found.__contains__, operation.outputs):
            results.append(judge_value(program, run, name, found[name]))
            if results[-1].is_fault:
                return with_cause(results[-1], setup, run.fired, functools.partial(shows, start))
    final = segments.overall(program, run.results, found)
    return worst_of([final, *(each for each in results if not each.ok)])


def judge(setup: Setup, path: str, program: OnnxProgram, feed: Values) -> Result:
    try:
        program.add_nodes()
    except Unsupported as reason:
        return Result().leaving_out([str(reason)])
    unknown = sorted({x.kind for x in program.operations if not program.semantics.knows(x.kind)})
    gaps = [f"{kind} has no envelope; {segments.ADVICE}" for kind in unknown]
    try:
        run = optimized.run(setup, path, program, feed)
    except Exception as error:
        return judge_failure(setup, path, feed, error)
    if all(is_same(program.values[name], x) for name, x in (run.values | run.results).items()):
        return Result().leaving_out(gaps)
    return judge_nodes(setup, path, program, feed, run).leaving_out(gaps)
