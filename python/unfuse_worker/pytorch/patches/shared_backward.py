"""Takes the gradients of all programs of a compiled unit in one backward pass.

The unit has one backward function, so a pass for each program would do the work of all each time.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

Outputs = Sequence[torch.Tensor]
# What a program passes to torch.autograd.grad: the result, the variables and the seed.
Question = tuple[torch.Tensor, list[torch.Tensor], torch.Tensor]

GRAD = torch.autograd.grad


class Asked(BaseException):
    """Ends a program's `after` at its first backward call."""


@contextlib.contextmanager
def standing_in(grad: Callable[..., Any]) -> Iterator[None]:
    torch.autograd.grad = grad
    try:
        yield
    finally:
        torch.autograd.grad = GRAD


def first_questions(afters: Sequence[Callable[[], Outputs]]) -> list[Question]:
    """Each `after` starts with a backward call, so nothing else has run when it is stopped."""
    questions: list[Question] = []

    def note(result: torch.Tensor, variables: Any, seed: torch.Tensor, **_: Any) -> None:
        questions.append((result, variables if isinstance(variables, list) else [variables], seed))
        raise Asked

    with standing_in(note):
        for after in afters:
            with contextlib.suppress(Asked):
                after()
    return questions


def run_with_answer(after: Callable[[], Outputs], gradients: Outputs) -> Outputs:
    def answer(*_: Any, **__: Any) -> Outputs:
        torch.autograd.grad = GRAD  # any further call is a pass of its own
        return gradients

    with standing_in(answer):
        return after()


def run_together(afters: Sequence[Callable[[], Outputs]]) -> list[Outputs]:
    results, variables, seeds = zip(*first_questions(afters), strict=True)
    flat = [variable for own in variables for variable in own]
    gradients = iter(GRAD(results, flat, seeds, retain_graph=True))
    return [
        run_with_answer(after, [next(gradients) for _ in own])
        for after, own in zip(afters, variables, strict=True)
    ]
