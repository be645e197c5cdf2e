"""Frames of -100, with which Transformers pads a batch, are not speech."""

import numpy as np
import pytest

from ctc_op import BeamDecoder, align_text
from tests.decoding.models import spoken

TOKENS = ["<pad>", "|", "a", "b"]
SHORT, LONG = spoken("ab", TOKENS), spoken("ba|ab|ba|ab", TOKENS)


def padded(frames):
    return np.pad(frames, [(0, len(LONG) - len(frames)), (0, 0)], constant_values=-100)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_an_utterance_and_a_stream_decode_as_if_they_had_none(dtype):
    decoder, scores = BeamDecoder(TOKENS), padded(SHORT).astype(dtype)
    expected = decoder.decode(SHORT.astype(dtype), n_best=3)
    assert decoder.decode(scores, n_best=3) == expected
    stream = decoder.stream()
    for chunk in np.array_split(scores, 7):
        stream.feed(chunk)
    assert stream.finish(n_best=3) == expected


@pytest.mark.parametrize("lengths", [None, [len(LONG) - 1, len(LONG), 3]])
@pytest.mark.parametrize("batch_first", [False, True])
def test_each_utterance_of_a_batch_ends_where_its_padding_begins(lengths, batch_first):
    batch = np.stack([padded(SHORT), LONG, padded(SHORT[:0])], axis=0 if batch_first else 1)
    found = BeamDecoder(TOKENS).decode(batch, lengths, batch_first=batch_first)
    expected = [("ab", len(SHORT)), ("ba ab ba ab", len(LONG)), ("", 0)]
    assert [(best.text, best.frames) for [best] in found] == expected


def test_no_word_is_aligned_to_it():
    found = align_text(padded(SHORT), "ab ba", TOKENS)
    assert ([word.text for word in found.unspoken], found.duration) == (["ba"], len(SHORT))
