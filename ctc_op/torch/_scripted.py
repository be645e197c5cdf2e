"""What TorchScript compiles in place of our loss: PyTorch's own.

A scripted model is saved to run where there is no Python, so it must not need ctc-op.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import ctc_loss as pytorchs_loss  # before a user puts ours in its place

from ctc_op._core.diagnostics import NORMALISATION_ADVICE


def ctc_loss(
    log_probs: Tensor,
    targets: Any,
    input_lengths: Any,
    target_lengths: Any,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
    from_logits: bool = False,
    unnormalized: bool = False,
    batch_first: bool = False,
    delay_penalty: float = 0.0,
) -> Tensor:
    if delay_penalty != 0:
        raise RuntimeError("a delay penalty cannot be used under TorchScript")
    if batch_first and log_probs.dim() == 3:
        log_probs = log_probs.transpose(0, 1)
    frame_counts, label_counts = as_tensor(input_lengths), as_tensor(target_lengths)
    blank = log_probs.size(-1) - 1 if blank == -1 else blank
    if from_logits:
        log_probs = log_probs.log_softmax(-1)
    elif not unnormalized:
        check_normalisation(log_probs, frame_counts)
    else:
        return unnormalized_loss(
            log_probs,
            as_tensor(targets),
            frame_counts,
            label_counts,
            blank,
            reduction,
            zero_infinity,
        )
    return pytorchs_loss(
        log_probs, as_tensor(targets), frame_counts, label_counts, blank, reduction, zero_infinity
    )


def check_normalisation(
    log_probs: Tensor, frame_counts: Tensor, advice: str = NORMALISATION_ADVICE
) -> None:
    """The rule of native/cpu/normalisation.h in PyTorch's ops, on each utterance's first frame."""
    frames = log_probs.detach()[:1].reshape(-1, log_probs.size(-1)).float()
    if frames.size(0) != frame_counts.numel():  # PyTorch's loss will say what is wrong
        return
    frames = frames[frame_counts.flatten().to(frames.device) > 0]
    log_sums, lowest = frames.logsumexp(1), frames.amin(1)
    may_be_masked = (log_sums < 0) & (lowest <= -16)
    is_wrong = (log_sums.abs() > 0.5) & log_sums.isfinite() & ~may_be_masked
    if int(is_wrong.sum()) > int((log_sums.abs() <= 0.5).sum()):
        raise ValueError(
            "log_probs was given as log-probabilities, but its frames' probabilities do not sum "
            "to 1. " + advice
        )


def unnormalized_loss(
    scores: Tensor,
    targets: Tensor,
    frame_counts: Tensor,
    label_counts: Tensor,
    blank: int,
    reduction: str,
    zero_infinity: bool,
) -> Tensor:
    """PyTorch's gradient is right only behind `log_softmax`, so the sums are taken out first."""
    times = torch.arange(scores.size(0), device=scores.device)
    is_live = (times[:, None] < frame_counts.flatten().to(scores.device)).reshape(scores.shape[:-1])
    scores = scores.masked_fill(~is_live.unsqueeze(-1), 0)
    costs = pytorchs_loss(
        scores.log_softmax(-1), targets, frame_counts, label_counts, blank, "none", zero_infinity
    )
    log_sums = scores.logsumexp(-1).masked_fill(~is_live, 0).sum(0)
    if zero_infinity:
        with torch.no_grad():
            plain = pytorchs_loss(scores, targets, frame_counts, label_counts, blank, "none")
        log_sums = log_sums.masked_fill(plain.isinf(), 0)
    costs = costs - log_sums
    if reduction == "mean":
        return (costs / label_counts.to(costs).reshape(costs.shape).clamp(min=1)).mean()
    return costs.sum() if reduction == "sum" else costs


def as_tensor(value: Any) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if torch.jit.isinstance(value, list[int]):
        return torch.tensor(value)
    raise TypeError("under TorchScript, targets and lengths must be tensors or lists of integers")
