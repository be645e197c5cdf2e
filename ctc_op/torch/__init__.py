"""Drop-ins for PyTorch's CTC loss and for warpctc_pytorch's. docs/pytorch.md is the manual."""

# TorchScript reads these annotations, so they must not be postponed.
import numbers
from typing import Any

import torch
from torch import Tensor

from ctc_op._core.options import make_options
from ctc_op._stored import opened, stored
from ctc_op.label_graph import holds_graphs
from ctc_op.torch import _eager, _graphs, _scripted, _traced
from ctc_op.torch._alignment import forced_align
from ctc_op.torch._hypotheses import score_hypotheses
from ctc_op.torch._internals import is_traced
from ctc_op.torch._linear import linear_ctc_loss
from ctc_op.torch._operands import NAMES, Operands, as_tensor, check_tensor, with_runtime_errors

__all__ = [
    "CTCLoss",
    "WarpCTCLoss",
    "ctc_loss",
    "forced_align",
    "linear_ctc_loss",
    "score_hypotheses",
]


def ctc_loss(
    log_probs: Tensor,
    targets: Any,
    input_lengths: Any,
    target_lengths: Any,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
    *,
    from_logits: bool = False,
    unnormalized: bool = False,
    batch_first: bool = False,
    delay_penalty: float = 0.0,
) -> Tensor:
    """The CTC loss, called as `torch.nn.functional.ctc_loss` is.

        loss = -log Σ_path Π_t exp(log_probs[t])[path[t]]

    The sum is over the paths that spell the targets (Graves et al., 2006).

    Args:
        log_probs: [T, N, C], or [T, C] for one utterance.
        targets: padded [N, S], concatenated, or a list of N sequences. A `LabelGraph` may take the
            place of a sequence, and then `target_lengths` is None.
        input_lengths: each utterance's frames, as a tensor, list or tuple. None is all of them.
        target_lengths: each utterance's labels, likewise.
        blank: the blank's class; -1 is the last.
        reduction: "none", "sum", or "mean" for the mean of `loss / max(target_length, 1)`.
            A graph's length is the most labels that any of its paths has.
        zero_infinity: an utterance with no valid path costs 0, not inf. Its gradient is always 0.
        from_logits: `log_probs` holds scores before softmax. Faster than `log_softmax` first.
        unnormalized: accept log-probabilities that do not sum to 1, as with label priors.
        batch_first: `log_probs` is [N, T, C].
        delay_penalty: a path gains `-delay_penalty * (t - T // 2)` for each label that it begins at
            frame t of its utterance's T, which teaches a streaming model to emit early.

    Returns:
        The loss, on the device of `log_probs`: float64 for float64 scores, otherwise float32.

    Raises:
        ValueError: a label, length or shape is wrong, or log-probabilities are not normalised. It
            is a RuntimeError too.
        TypeError: an argument has the wrong type. It is a RuntimeError too.
    """
    return _loss(
        "torch",
        (log_probs, targets, input_lengths, target_lengths),
        blank=blank,
        reduction=reduction,
        zero_infinity=zero_infinity,
        from_logits=from_logits,
        unnormalized=unnormalized,
        batch_first=batch_first,
        delay_penalty=delay_penalty,
    )


vars(ctc_loss)["__prepare_scriptable__"] = lambda: _scripted.ctc_loss


class _StoredModule(torch.nn.Module):
    """A module whose pickle has a format version."""

    def __getstate__(self) -> dict[str, Any]:
        return stored(**super().__getstate__())  # type: ignore[no-untyped-call]

    def __setstate__(self, state: dict[str, Any]) -> None:
        data = opened(state, type(self).__name__)
        super().__setstate__(data)  # type: ignore[no-untyped-call]


class CTCLoss(_StoredModule, torch.nn.CTCLoss):
    """`ctc_loss` as a module, made and called as `torch.nn.CTCLoss` is."""

    # These serve stored modules that lack them: the first in format 1, the second in formats 1 to
    # 3.
    delay_penalty = 0.0
    unnormalized = False

    def __init__(
        self,
        blank: int = 0,
        reduction: str = "mean",
        zero_infinity: bool = False,
        *,
        from_logits: bool = False,
        unnormalized: bool = False,
        batch_first: bool = False,
        delay_penalty: float = 0.0,
    ) -> None:
        super().__init__(blank, reduction, zero_infinity)
        # TorchScript types an attribute by its value, and would not take 0 for 0.0.
        self.from_logits = bool(from_logits)
        self.unnormalized = bool(unnormalized)
        self.batch_first = bool(batch_first)
        is_number = isinstance(delay_penalty, numbers.Real)
        self.delay_penalty = float(delay_penalty) if is_number else delay_penalty

    def forward(
        self, log_probs: Tensor, targets: Any, input_lengths: Any, target_lengths: Any
    ) -> Tensor:
        return ctc_loss(
            log_probs,
            targets,
            input_lengths,
            target_lengths,
            blank=self.blank,
            reduction=self.reduction,
            zero_infinity=self.zero_infinity,
            from_logits=self.from_logits,
            unnormalized=self.unnormalized,
            batch_first=self.batch_first,
            delay_penalty=self.delay_penalty,
        )


class WarpCTCLoss(_StoredModule):
    """The summed loss of [T, N, C] logits, with shape [1], as `warpctc_pytorch.CTCLoss` gives it.

    An utterance with no valid path costs 0.

    Args:
        blank: the blank's class.
        size_average: divide by the number of utterances.
        length_average: divide by the total number of frames instead.
    """

    def __init__(
        self, blank: int = 0, size_average: bool = False, length_average: bool = False
    ) -> None:
        super().__init__()
        self.blank = blank
        self.size_average = size_average
        self.length_average = length_average

    @torch.jit.unused
    def forward(self, acts: Tensor, labels: Any, act_lens: Any, label_lens: Any) -> Tensor:
        inputs = acts, labels, act_lens, label_lens
        total = _loss("warpctc", inputs, blank=self.blank, reduction="sum", zero_infinity=True)
        total = total.unsqueeze(0)
        utterances = acts.shape[1] if acts.ndim == 3 else 1
        if not self.length_average:
            return total / max(utterances, 1) if self.size_average else total
        if act_lens is None:
            return total / max(len(acts) * utterances, 1)
        frames = as_tensor(act_lens, "act_lens").detach().long().sum().clamp(min=1)
        return total / (frames if frames.is_cpu else frames.to(total.device))


@with_runtime_errors
def _loss(caller: str, inputs: tuple[Tensor, Any, Any, Any], **options: Any) -> Tensor:
    """`inputs` are the scores, the labels, and their lengths."""
    check_tensor(inputs[0], NAMES[caller].scores)
    if holds_graphs(inputs[1]):
        return _graphs.loss(Operands(*inputs, make_options(**options), caller))
    route = _traced.loss if is_traced(*inputs) else _eager.loss
    return route(Operands(*inputs, make_options(**options), caller))
