"""Stands in for rounding while a program runs in float64, to measure how much rounding matters.

Run 0 changes nothing. Runs 1 and 2 move each value by the same amounts in opposite directions, so
that even a single element is moved both ways, and so do runs 3 and 4. From run 3 on values are also
rounded to their own dtype, which brings in its overflow and underflow.
"""

import torch

FIRST_ROUNDED_RUN = 3
MAX_UNITS = 3


class Nudger:
    def __init__(self) -> None:
        self.run = 0
        self.generator = torch.Generator()

    def start(self, run: int) -> None:
        self.run = run
        self.generator.manual_seed((run + 1) // 2)

    def factors(self, tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        draws = torch.rand(tensor.shape, dtype=torch.float64, generator=self.generator) * 2 - 1
        units = draws.sign() + draws * (MAX_UNITS - 1)
        direction = 1 if self.run % 2 else -1
        return (1 + units * (direction * torch.finfo(dtype).eps)).to(tensor.device)

    def nudge(self, tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        if self.run == 0:
            return tensor.double()
        moved = tensor.double() * self.factors(tensor, dtype)
        return moved.to(dtype).double() if self.run >= FIRST_ROUNDED_RUN else moved

    def nudge_(self, tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        return tensor if self.run == 0 else tensor.copy_(self.nudge(tensor, dtype))
