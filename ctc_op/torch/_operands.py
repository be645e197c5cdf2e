"""A call's arguments: what messages call them, and the form in which an operator takes them.

Labels and lengths are not judged here. They reach the operator with the values that they were
given, and there meet the rules of `_core.inputs`, so traced code refuses what eager code does.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np
import torch
from torch import Tensor

from ctc_op._core import inputs
from ctc_op._core.inputs import PAST_THE_END, Names
from ctc_op._core.options import Options
from ctc_op.torch._tensors import batch_major, dtype_name, holds_tensors

_P = ParamSpec("_P")
_R = TypeVar("_R")

# By the function that was called. An operator takes no named tuple, so it gets one of these keys.
NAMES = {
    "torch": Names("log_probs", "targets", "input_lengths", "target_lengths"),
    "torchaudio": Names("log_probs", "targets", "input_lengths", "target_lengths", "its layout"),
    "warpctc": Names("acts", "labels", "act_lens", "label_lens", batch_first=None),
}
NAMES["linear"] = NAMES["torch"]._replace(scores="linear(hidden, weight)")


class BadValueError(ValueError, RuntimeError):
    """A ValueError, and also what code written for PyTorch's loss catches."""


class BadTypeError(TypeError, RuntimeError):
    """A TypeError, and also what code written for PyTorch's loss catches."""


def with_runtime_errors(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Makes each ValueError and TypeError of `function` a RuntimeError too."""

    @functools.wraps(function)
    def wrapper(*arguments: _P.args, **keywords: _P.kwargs) -> _R:
        try:
            return function(*arguments, **keywords)
        except (ValueError, TypeError) as error:
            kind = BadValueError if isinstance(error, ValueError) else BadTypeError
            raise kind(*error.args) from None

    return wrapper


def check_tensor(value: Any, name: str) -> None:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a tensor, not {type(value).__name__}")


class Operands(NamedTuple):
    """What every call has. Labels and lengths are in any form, until `as_tensors`."""

    scores: Tensor
    labels: Any
    frame_counts: Any
    label_counts: Any
    options: Options
    caller: str  # a key of NAMES

    def packed(self) -> tuple[Any, ...]:
        """An operator's last arguments. It gives each utterance's cost, so nothing is reduced."""
        *tensors, options, caller = self
        return *tensors, options.unreduced().as_floats(), caller


def unpacked(*arguments: Any) -> tuple[Any, ...]:
    """An operator's own arguments, and then the `Operands` that it ends in."""
    *own, scores, labels, frame_counts, label_counts, floats, caller = arguments
    options = Options.from_floats(floats)
    return *own, Operands(scores, labels, frame_counts, label_counts, options, caller)


def as_tensors(operands: Operands) -> Operands:
    """The same, with the labels as a tensor, and the lengths as tensors or None."""
    scores, labels, frame_counts, label_counts, options, caller = operands
    names = NAMES[caller]
    inputs.check_scores(dtype_name(scores), scores.shape, names)
    if not torch.compiler.is_compiling() and isinstance(labels, np.ndarray):
        labels = labels.tolist() if labels.dtype.kind == "O" else labels  # its rows may be ragged
    if inputs.is_list_of_rows(labels):
        rows: Any = [x if isinstance(x, str) else as_tensor(x, names.labels) for x in labels]
        for n, row in enumerate(rows):
            inputs.check_row(n, row, names)
        room = max([len(row) for row in rows])
        labels = _stacked([padded(row, room - len(row)) for row in rows])
        # A wrong number of rows must be blamed on them, and not on lengths that nobody gave.
        if label_counts is None and len(rows) == batch_major(scores, options.batch_first).size(0):
            label_counts = [len(row) for row in rows]
    tensors = (
        as_tensor(labels, names.labels),
        None if frame_counts is None else as_tensor(frame_counts, names.frame_counts),
        None if label_counts is None else as_tensor(label_counts, names.label_counts),
    )
    # One meta tensor is enough for an operator to give the shapes of its results and no values.
    if not scores.is_meta and any(x is not None and x.is_meta for x in tensors):
        raise ValueError(f"labels or lengths are on meta, but {names.scores} is on {scores.device}")
    return Operands(scores, *tensors, options, caller)


def as_tensor(value: Any, name: str) -> Tensor:
    """Numbers in any form, in a way that the compiler can follow."""
    if isinstance(value, Tensor):
        return value
    if holds_tensors(value):
        return _stacked([as_tensor(item, name) for item in value])
    if not torch.compiler.is_compiling():  # NumPy reads more forms than PyTorch does
        return torch.from_numpy(inputs.read_numbers(value, name).copy())
    if not isinstance(value, (list, tuple, range, int, float)):
        return torch.as_tensor(value.copy())
    # The compiler keeps these numbers symbolic. Under as_tensor it would compile for each list.
    tensor = torch.tensor(value, device="cpu")
    if tensor.is_floating_point():  # float32 might round a fraction to a whole number
        tensor = torch.tensor(value, dtype=torch.float64, device="cpu")
    return tensor


def padded(labels: Tensor, extra: int) -> Tensor:
    """With `extra` of PAST_THE_END after each row. A dtype that is to be refused stays as it is."""
    if not labels.numel() or not (labels.dtype == torch.bool or labels.is_complex()):
        labels = labels.double() if labels.numel() and labels.is_floating_point() else labels.long()
    return torch.nn.functional.pad(labels, (0, extra), value=PAST_THE_END)


def _stacked(tensors: list[Tensor]) -> Tensor:
    devices = [x.device for x in tensors if not x.is_cpu]
    return torch.stack([x.to(devices[0]) for x in tensors] if devices else tensors)
