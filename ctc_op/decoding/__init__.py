"""Beam search, with n-gram language models and hotwords. docs/decoding.md is its manual."""

from ctc_op.decoding.decoder import BeamDecoder, Stream
from ctc_op.decoding.hypothesis import Hypothesis
from ctc_op.decoding.model import LanguageModel

__all__ = ["BeamDecoder", "Hypothesis", "LanguageModel", "Stream"]
