"""Exists only to unpickle decoders from release 892438c, as does native.py."""

from typing import NamedTuple


class Settings(NamedTuple):
    lm_weight: float
    word_bonus: float
    unknown_word_penalty: float
    unknown_letter_penalty: float
    sentence_boundaries: bool
    beam_width: int
    beam_threshold: float
    class_threshold: float
