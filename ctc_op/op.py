"""The CTC op of the graph API. It describes tensors and a derivative; kernels do the computing."""

from __future__ import annotations

import ctc_op.graph as ng
from ctc_op._core.options import make_options
from ctc_op.graph.ops import scale
from ctc_op.label_graph import refuse_graphs

__all__ = ["CTC", "ctc"]

# With more frames, a float32 percentage can round to a whole number, and then lose a frame.
_MOST_FRAMES_FOR_FLOAT32 = 2**16


class CTC(ng.Op):
    """Each utterance's CTC loss. Build one with `ctc`.

    `call_info()` describes five tensors: `activs, lbls, uttlens_pct, lbl_lens, grads`. The classes
    are the last axis of `activs`; `batch_first` says how its other two lie. `grads`, shaped like
    `activs`, is a second result that only computations which use it ask for.
    """

    def __init__(
        self,
        activs: ng.Op,
        lbls: ng.Op,
        uttlens_pct: ng.Op,
        lbl_lens: ng.Op,
        *,
        blank: int = 0,
        zero_infinity: bool = False,
        length_unit: str = "percent",
        delay_penalty: float = 0.0,
    ) -> None:
        counted = {"lbls": lbls, "uttlens_pct": uttlens_pct, "lbl_lens": lbl_lens}
        for name, op in {"activs": activs, **counted}.items():
            if not isinstance(op, ng.Op):
                refuse_graphs(op)
                raise TypeError(f"{name} must be a graph op, not {type(op).__name__}")
            if op.dtype.kind not in "iuf":
                raise TypeError(f"{name} must hold numbers, not {op.dtype}")
        if length_unit not in ("percent", "frames"):
            raise ValueError(f"length_unit must be 'percent' or 'frames', not {length_unit!r}")
        self.length_unit = length_unit

        activs, batch, classes = _with_classes_last(activs)
        self.batch_first = activs.axes[0] == batch
        self._frames = activs.axes[1 if self.batch_first else 0].length
        self.check_feed(2, uttlens_pct.dtype)
        for name in ("uttlens_pct", "lbl_lens"):
            axes = counted[name].axes
            if sorted(axes.lengths) not in ([batch.length], sorted([1, batch.length])):
                raise ValueError(f"{name} must have one value for each of {batch}, but has {axes}")
        lbls = _with_batch_first(lbls, batch)

        options = make_options(
            blank=blank, zero_infinity=zero_infinity, delay_penalty=delay_penalty
        )
        self.blank = _class_index(options.blank, classes)
        self.zero_infinity, self.delay_penalty = options.zero_infinity, options.delay_penalty
        if activs.dtype == "float16":
            # So that the gradient is rounded on its way back: once, after the incoming adjoint.
            activs = activs * ng.constant(1.0, dtype="float32")
        super().__init__((activs, lbls, uttlens_pct, lbl_lens), [batch])
        self.grads = self.add_result(activs.axes, activs.dtype)

    def check_feed(self, index: int, dtype: object) -> None:
        if index != 2 or self.length_unit != "percent":
            return
        if dtype == "float16" or (dtype == "float32" and self._frames > _MOST_FRAMES_FOR_FLOAT32):
            raise TypeError(
                f"uttlens_pct is {dtype}, which is too coarse for percentages of {self._frames} "
                'frames. Pass float64, or frame counts with length_unit="frames"'
            )

    def adjoint(self, index: int, delta: ng.Op) -> ng.Op:
        if index != 0:
            raise ValueError("the CTC loss has a derivative only with respect to activs")
        return scale(self.grads, delta)


def ctc(
    activs: ng.Op,
    lbls: ng.Op,
    uttlens_pct: ng.Op,
    lbl_lens: ng.Op,
    *,
    blank: int = 0,
    zero_infinity: bool = False,
    length_unit: str = "percent",
    delay_penalty: float = 0.0,
) -> CTC:
    """The CTC loss of each utterance, as an op with the axis N.

        loss = -log Σ_path Π_t softmax(activs[t])[path[t]]

    The sum is over the paths that spell the labels (Graves et al., 2006).

    Args:
        activs: scores before softmax, with the axes REC (time), N and the classes, in any order.
        lbls: all utterances' labels end to end, with any room to spare; or padded, with the axis N.
        uttlens_pct: each utterance's length, as a percentage of REC.
        lbl_lens: how many labels each utterance has.
        blank: the blank's class; -1 is the last.
        zero_infinity: an utterance with no valid path costs 0, rather than inf and a warning.
        length_unit: "frames" if `uttlens_pct` holds frame counts.
        delay_penalty: a path gains `-delay_penalty * (t - T // 2)` for each label that it begins at
            frame t of its utterance's T, which teaches a streaming model to emit early.
    """
    return CTC(
        activs,
        lbls,
        uttlens_pct,
        lbl_lens,
        blank=blank,
        zero_infinity=zero_infinity,
        length_unit=length_unit,
        delay_penalty=delay_penalty,
    )


def _with_classes_last(activs: ng.Op) -> tuple[ng.Op, ng.Axis, ng.Axis]:
    """`activs` in an order that kernels can read, its batch axis and its class axis."""
    if activs.dtype.name not in ("float32", "float64", "float16"):
        raise TypeError(f"activs must be float32, float64 or float16, not {activs.dtype}")
    time, batch = activs.axes.recurrent_axis(), activs.axes.batch_axis()
    if time is None or batch is None or len(activs.axes) != 3:
        raise ValueError(
            f"activs must have an axis named REC, one named N and one of classes, not {activs.axes}"
        )
    [classes] = activs.axes - [time, batch]
    if activs.axes[2] != classes:
        activs = ng.axes_with_order(activs, [time, batch, classes])
    return activs, batch, classes


def _with_batch_first(lbls: ng.Op, batch: ng.Axis) -> ng.Op:
    if len(lbls.axes) == 1:
        return lbls
    if len(lbls.axes) != 2 or batch not in lbls.axes:
        raise ValueError(f"lbls must have one axis, or {batch} and one other, not {lbls.axes}")
    return ng.axes_with_order(lbls, [batch, *(lbls.axes - [batch])])


def _class_index(blank: int, classes: ng.Axis) -> int:
    if not -1 <= blank < classes.length or classes.length == 0:
        raise ValueError(f"blank is {blank}, but activs has {classes.length} classes")
    return blank % classes.length
