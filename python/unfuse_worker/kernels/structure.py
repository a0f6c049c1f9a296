"""What an example's values have in common, and a kernel may therefore count on. Other values for
the same argument are given the same structure."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

# Each is code that gives any tensor `{0}` the structure, and leaves one that has it nearly as it
# is.
REPEATS = (
    "torch.cat([{0}.chunk(2, -1)[0]] * 2, -1)",  # the tables of a rotary embedding
    "{0}[..., ::2].repeat_interleave(2, -1)",
)
TRIANGLES = ("{0}.tril()", "{0}.triu()", "{0}.triu(1)")
SYMMETRIC = "{0}.tril() + {0}.tril(-1).mT"
PROBABILITIES, LOGARITHMS = "{0}.softmax(-1)", "{0}.log_softmax(-1)"


@dataclass(frozen=True)
class Structure:
    code: str

    @property
    def needs_even_width(self) -> bool:
        return self.code in REPEATS

    def impose(self, tensor: Tensor) -> Any:
        return eval(self.code.format("t"), {"torch": torch, "t": tensor})


def structure_of(tensor: Tensor) -> Structure | None:
    if (
        not tensor.is_floating_point()
        or not tensor.dim()
        or tensor.shape[-1] < 2
        or not tensor.numel()
    ):
        return None
    first = tensor.detach()[(0,) * max(tensor.dim() - 2, 0)]
    is_square = first.dim() == 2 and first.shape[0] == first.shape[1]
    rows = (first[-4:] if first.dim() == 2 else first).float()
    precision = max(2 * torch.finfo(tensor.dtype).eps, 1e-4)
    if rows.min() >= 0 and (rows.sum(-1) - 1).abs().max() < precision:
        return Structure(PROBABILITIES)
    if rows.max() <= 0 and rows.logsumexp(-1).abs().max() < 8 * precision:
        return Structure(LOGARITHMS)
    if rows.min() == rows.max() and first.min() == first.max():
        return None
    tried = [(code, rows) for code in REPEATS if first.shape[-1] % 2 == 0]
    tried += [(code, first) for code in (*TRIANGLES, SYMMETRIC) if is_square]
    fitting = (code for code, part in tried if torch.equal(Structure(code).impose(part), part))
    return next(map(Structure, fitting), None)
