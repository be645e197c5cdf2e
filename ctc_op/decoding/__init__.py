"""Beam search, with n-gram language models, hotwords and constraints. See docs/decoding.md."""

from ctc_op.decoding.decoder import BeamDecoder
from ctc_op.decoding.hypothesis import Hypothesis
from ctc_op.decoding.model import LanguageModel
from ctc_op.decoding.stream import Stream

__all__ = ["BeamDecoder", "Hypothesis", "LanguageModel", "Stream"]
