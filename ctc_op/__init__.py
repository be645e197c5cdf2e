"""Train, align and decode speech and handwriting models with CTC.

This module has the loss for NumPy and for the dataflow graph, label graphs, forced alignment, the
alignment of typed text, and beam search. The drop-in losses are in `ctc_op.torch`, `ctc_op.jax` and
`ctc_op.paddle`, and `ctc_op.speech` goes from a recording to words with times.
"""

from ctc_op._core.diagnostics import InfeasibleWarning
from ctc_op._core.library import include_dir, library_path
from ctc_op.alignment import (
    Alignment,
    Span,
    Word,
    align_text,
    forced_align,
    greedy_decode,
    posteriors,
)
from ctc_op.decoding import BeamDecoder, Hypothesis, LanguageModel, Stream
from ctc_op.functional import ctc_loss, ctc_loss_and_grad
from ctc_op.label_graph import LabelGraph
from ctc_op.op import CTC, ctc
from ctc_op.scoring import PrefixScorer, score_hypotheses
from ctc_op.transcript.text_alignment import TextAlignment
from ctc_op.transcript.words import TextLine, TextWord
from ctc_op.vocabulary import Vocabulary

from ctc_op import reference, warpctc  # isort: skip
from ctc_op.transformers import ctc_cpu as _ctc_cpu  # noqa: F401  (registers the kernel)
from ctc_op.transformers import ctc_gpu as _ctc_gpu  # noqa: F401

__version__ = "0.2.0"

__all__ = [
    "CTC",
    "Alignment",
    "BeamDecoder",
    "Hypothesis",
    "InfeasibleWarning",
    "LabelGraph",
    "LanguageModel",
    "PrefixScorer",
    "Span",
    "Stream",
    "TextAlignment",
    "TextLine",
    "TextWord",
    "Vocabulary",
    "Word",
    "align_text",
    "ctc",
    "ctc_loss",
    "ctc_loss_and_grad",
    "forced_align",
    "greedy_decode",
    "include_dir",
    "library_path",
    "posteriors",
    "reference",
    "score_hypotheses",
    "warpctc",
]
