"""Opens the decoders that release 892438c stored, which name this module. See native.py."""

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
