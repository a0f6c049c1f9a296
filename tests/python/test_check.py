"""unfuse.check and unfuse.fuzz. tests/e2e/test_python.py runs these where torch is."""

import os
import random
import signal

import pytest
import torch
import torch.nn.functional as F
import unfuse


def rms_norm(x, w):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * w


def by_division(x, w, eps=1e-6):
    return w * x / (torch.linalg.vector_norm(x, dim=-1, keepdim=True) ** 2 / len(w) + eps).sqrt()


@pytest.fixture
def example():
    torch.manual_seed(0)
    return torch.randn(8, 96, requires_grad=True), torch.randn(96, requires_grad=True)


class ScaledBackward(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return gradient * 1.01


def test_another_algorithm_is_cleared(example):
    result = unfuse.check(rms_norm, example, candidate=by_division, gradients=True)
    assert (result.verdict, result.ok, result.unchecked) == ("noise", True, [])


def test_a_gradient_that_is_one_percent_off_is_named_with_its_pattern(example):
    with pytest.raises(AssertionError, match=r"(?s)miscompile: gradient of w.*legal range.*1%"):
        unfuse.assert_correct(
            rms_norm,
            example,
            candidate=lambda x, w: rms_norm(x, ScaledBackward.apply(w)),
            gradients=True,
        )


def test_a_fault_that_the_example_hides_shows_on_other_values(example):
    result = unfuse.check(rms_norm, example, candidate=lambda x, w: by_division(x, w, 2e-6))
    assert result.verdict == "miscompile"
    assert "own values hide it" in result.summary


@pytest.mark.parametrize(
    ("candidate", "words"),
    [
        (lambda x: (x * 2).double(), "float64"),
        (lambda x: (x * 2)[None], r"[1, 5]"),
        (lambda x: x.mul_(2), "changes x"),
        (lambda x: (x * 2, x), "output"),
    ],
)
def test_forms_and_arguments_are_compared(candidate, words):
    result = unfuse.check(lambda x: x * 2, (torch.randn(5),), candidate=candidate)
    assert result.verdict == "miscompile"
    assert words in result.title


def test_modules_are_paired_by_their_weights_and_left_as_they_were():
    reference, candidate = torch.nn.BatchNorm1d(20), torch.nn.BatchNorm1d(20)
    x = torch.randn(6, 20)
    before, states = x.clone(), (torch.get_rng_state(), random.getstate())
    assert unfuse.check(reference, (x,), candidate=candidate, gradients=True).ok
    assert torch.equal(x, before)
    assert torch.equal(torch.get_rng_state(), states[0])
    assert random.getstate() == states[1]
    assert not reference.running_mean.any()
    assert reference.weight.grad is None
    candidate.eps = 1e-3
    assert unfuse.check(reference, (x,), candidate=candidate).verdict == "miscompile"


def test_an_op_without_an_envelope_is_incomplete_and_named():
    result = unfuse.check(
        torch.special.zeta, (torch.rand(4) + 2,) * 2, candidate=torch.special.zeta
    )
    assert (result.verdict, result.ok) == ("incomplete", False)
    assert "zeta" in result.unchecked[0]


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"args": torch.ones(2)}, "args"),
        ({"device": "tpu"}, "device"),
        ({"candidate": 3}, "candidate"),
    ],
)
def test_a_wrong_argument_is_named(options, name):
    with pytest.raises((TypeError, ValueError), match=f"^{name} must be"):
        unfuse.check(**{"reference": torch.relu, "args": (torch.ones(2),)} | options)


def test_the_default_candidate_is_the_compiled_reference():
    x = torch.full((16,), -1e7)
    assert unfuse.check(lambda x: x.remainder(1.5), (x,)).verdict == "miscompile"


def test_fuzz_shrinks_a_lost_tail_and_prints_code_that_repeats_it(tmp_path):
    def candidate(x):
        return x[:, : len(x[0]) // 32 * 32 or None].sum(-1)

    def reference(x):
        return x.sum(-1)

    db = tmp_path / "found.db"
    result = unfuse.fuzz(reference, (torch.randn(8, 128),), candidate=candidate, db=db)
    assert result.verdict == "miscompile"
    assert "x[1, 33]" in result.summary
    assert result.finding
    assert db.exists()
    with pytest.raises(AssertionError, match="miscompile"):
        exec(result.code, {"torch": torch, "unfuse": unfuse} | locals())


def test_fuzz_clears_a_right_kernel_and_lists_what_it_refuses(example):
    def candidate(x, w):
        assert x.is_contiguous(), "x must be contiguous"
        return by_division(x, w)

    result = unfuse.fuzz(rms_norm, example, candidate=candidate, gradients=True, cases=30, time=600)
    assert result.ok, result
    assert "must be contiguous" in result.refused[0]


def test_fuzz_keeps_labels_within_their_classes():
    def candidate(x, labels):
        return F.nll_loss(x.log_softmax(-1), labels, reduction="sum")

    def reference(x, labels):
        return F.cross_entropy(x, labels, reduction="sum")

    result = unfuse.fuzz(
        reference,
        (torch.randn(6, 40), torch.randint(40, (6,))),
        candidate=candidate,
        cases=15,
        time=600,
    )
    assert result.ok, result
    assert result.cases > 10


def test_the_caller_outlives_a_candidate_that_kills_its_process():
    def candidate(x):
        return x.relu() if x.is_contiguous() else os.kill(os.getpid(), signal.SIGSEGV)

    result = unfuse.fuzz(torch.relu, (torch.randn(4, 8),), candidate=candidate, time=600)
    assert result.verdict == "crash"
    assert "SIGSEGV" in result.title
