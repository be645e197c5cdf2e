"""From a corpus's transcripts to the labels that wav2vec2 is trained on."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping

from ctc_op.speech import spell

# How corpora note a sound that is not a word.
MARK = re.compile(r"\[[^\[\]]*\]|\{[^{}]*\}|<[^<>\s][^<>]*>|\+\+\w+\+\+")


def to_labels(text: str, vocabulary: Mapping[str, int]) -> list[int]:
    """The labels that spell `text`, less marks such as [noise]."""
    for mark in MARK.findall(text):
        warnings.warn(f"{mark} is left out; if it is spoken, remove its brackets", stacklevel=1)
    if not (labels := spell(MARK.sub(" ", text), vocabulary)):
        raise ValueError("the transcript has no words")
    return labels
