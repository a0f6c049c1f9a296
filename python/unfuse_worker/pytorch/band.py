"""The perturbations of band.py, on torch's tensors."""

import torch

from .. import band


class Nudger:
    def __init__(self) -> None:
        self.run = 0
        self.generator = torch.Generator()

    def start(self, run: int) -> None:
        self.run = run
        self.generator.manual_seed(band.seed(run))

    def factors(self, tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        draws = torch.rand(tensor.shape, dtype=torch.float64, generator=self.generator)
        return band.factors(self.run, draws, torch.finfo(dtype).eps).to(tensor.device)

    def nudge(self, tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        if self.run == 0:
            return tensor.double()
        moved = tensor.double() * self.factors(tensor, dtype)
        return moved.to(dtype).double() if self.run >= band.FIRST_ROUNDED_RUN else moved

    def nudge_(self, tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        return tensor if self.run == 0 else tensor.copy_(self.nudge(tensor, dtype))
