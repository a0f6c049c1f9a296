"""A user's own Triton kernels, through Triton's compiler and the emulator."""

import pytest
import torch
import triton
import triton.language as tl
import unfuse


@triton.jit
def softmax_kernel(x, y, width, BLOCK: tl.constexpr, FILL: tl.constexpr, STORED: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    places = tl.program_id(0) * width + columns
    row = tl.load(x + places, mask=columns < width, other=FILL).to(tl.float32)
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(y + places, powers / tl.sum(powers, 0), mask=columns < width + STORED)


def check(dtype=torch.float32, fill=-torch.inf, stored=0):
    def candidate(x):
        assert x.is_cuda
        y = torch.empty_like(x, device="cuda")
        softmax_kernel[(len(x),)](x, y, x.shape[1], 64, fill, stored)
        return y

    x = torch.randn(1, 50).to(dtype)
    return unfuse.check(lambda x: x.softmax(-1), (x,), candidate=candidate, device="ptx")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_a_right_kernel_is_cleared(dtype):
    result = check(dtype)
    assert result.ok, result
    assert result.target == "torch:ptx"
    assert not torch.ones(1).is_cuda


def test_padded_lanes_that_count_are_a_miscompile():
    assert check(torch.bfloat16, fill=-20.0).verdict == "miscompile"


@pytest.mark.parametrize(("stored", "symptom"), [(1, "out-of-bounds"), (-1, "unwritten")])
def test_a_wrong_mask_is_a_crash(stored, symptom):
    result = check(stored=stored)
    assert (result.verdict, result.symptom) == ("crash", symptom)
