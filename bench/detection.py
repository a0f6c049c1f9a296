"""How many planted faults unfuse.check catches, and how many right kernels it accuses, beside
torch.testing.assert_close and Dynamo's `same`. Then what a warm check costs.

    UNFUSE=build/unfuse PYTHONPATH=python python bench/detection.py [--seed N] [FAMILY...]
"""

import argparse
import collections
import itertools
import logging
from collections.abc import Callable, Iterator

import torch
import torch._dynamo.utils
import unfuse
from planted_kernels import FAMILIES, ONLY_IN_F32, Family
from torch import Tensor

Function = Callable[..., Tensor]
# Even for RoPE, and no multiple of a block.
WIDTHS = (62, 4090)


def both_passes(function: Function, args: list[Tensor]) -> list[Tensor]:
    result = function(*args)
    seed = torch.randn(result.shape, generator=torch.Generator().manual_seed(0)).bfloat16()
    variables = [each for each in args if each.requires_grad]
    return [result, *torch.autograd.grad(result, variables, seed.to(result.dtype))]


def by_unfuse(reference: Function, candidate: Function, args: list[Tensor]) -> bool:
    return not unfuse.check(reference, args, candidate=candidate, gradients=True).ok


def by_assert_close(reference: Function, candidate: Function, args: list[Tensor]) -> bool:
    try:
        torch.testing.assert_close(both_passes(candidate, args), both_passes(reference, args))
    except AssertionError:
        return True
    return False


def by_same(reference: Function, candidate: Function, args: list[Tensor]) -> bool:
    wide = [
        x.detach().double().requires_grad_(x.requires_grad) if x.is_floating_point() else x
        for x in args
    ]
    passes = (
        both_passes(reference, args),
        both_passes(candidate, args),
        both_passes(reference, wide),
    )
    return not torch._dynamo.utils.same(*passes)


JUDGES = {"unfuse": by_unfuse, "assert_close": by_assert_close, "same": by_same}


def cases_of(family: Family) -> Iterator[tuple[str, str, torch.dtype, int]]:
    for kind, names in (("variants", family.variants), ("faults", family.faults)):
        for how, dtype, width in itertools.product(
            names.split(", "), (torch.float32, torch.bfloat16), WIDTHS
        ):
            if dtype == torch.float32 or how not in ONLY_IN_F32:
                yield kind, how, dtype, width


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("families", nargs="*", default=list(FAMILIES))
    options = parser.parse_args()
    logging.disable()
    torch.set_num_threads(1)
    torch.manual_seed(options.seed)
    counts: collections.Counter[tuple[str, str]] = collections.Counter()
    for name in options.families:
        family = FAMILIES[name]
        for kind, how, dtype, width in cases_of(family):
            args = family.inputs(dtype, width)
            counts[kind, "all"] += 1
            for judge, raises_alarm in JUDGES.items():
                is_alarm = raises_alarm(family.reference, family.candidate(how), args)
                counts[kind, judge] += is_alarm
                if judge == "unfuse" and is_alarm != (kind == "faults"):
                    print(
                        f"{'false alarm' if is_alarm else 'missed'}: {name}, {how}, {dtype}, "
                        f"{width}",
                        flush=True,
                    )
    for judge in JUDGES:
        print(
            f"{judge}: caught {counts['faults', judge]} of {counts['faults', 'all']} faults, and "
            f"accused {counts['variants', judge]} of {counts['variants', 'all']} right kernels"
        )


if __name__ == "__main__":
    main()
