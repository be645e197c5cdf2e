"""The loss over label graphs. No operator takes a graph, so it has only the eager route."""

from __future__ import annotations

from torch import Tensor

from ctc_op.label_graph import with_states
from ctc_op.torch import _eager
from ctc_op.torch._internals import is_traced, outside_the_compiler
from ctc_op.torch._operands import Operands


@outside_the_compiler
def loss(operands: Operands) -> Tensor:
    if is_traced(operands.scores, operands.frame_counts):
        raise ValueError(
            "a LabelGraph needs plain tensors, in eager code or under torch.compile. It cannot be "
            "used under torch.func, forward mode, a dispatch mode, torch.export or torch.jit"
        )
    return _eager.loss(operands._replace(labels=with_states(operands.labels)))
