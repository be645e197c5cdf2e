"""Reading a single path out of the scores: for exact labels, for a typed text, or for no text."""

from ctc_op.alignment.forced import Alignment, Span, forced_align, greedy_decode, posteriors
from ctc_op.alignment.text import align_text
from ctc_op.transcript.words import Word

__all__ = ["Alignment", "Span", "Word", "align_text", "forced_align", "greedy_decode", "posteriors"]
