"""Decoding in chunks."""

import copy
import pickle

import numpy as np
import pytest

from ctc_op import BeamDecoder
from tests.decoding.models import arpa_text, random_ngrams, spoken, write
from tests.enumeration import log_softmax

VOCABULARY = list("_|ABC")


@pytest.mark.parametrize("chunks", [1, 7, 4000])
def test_the_result_does_not_depend_on_the_chunks(chunks, rng, tmp_path, instruction_set):
    model = write(tmp_path, arpa_text(random_ngrams(rng, ["A", "AB", "CAB", "BA"], 3)))
    decoder = BeamDecoder(VOCABULARY, model, hotwords=["CC A"])
    logits = 5 * rng.standard_normal((2000, 5)).astype(np.float32)
    stream = decoder.stream()
    for chunk in np.split(logits, np.sort(rng.integers(0, len(logits), chunks - 1))):
        stream.feed(chunk)
    assert stream.frames == len(logits)
    assert stream.finish(n_best=3) == decoder.decode(logits, n_best=3)


def test_the_text_so_far_is_that_of_the_frames_so_far(rng):
    decoder, logits = BeamDecoder(VOCABULARY), 3 * rng.standard_normal((3000, 5))
    stream = decoder.stream()
    assert stream.text == ""
    for t, frame in enumerate(logits, 1):
        stream.feed(frame[None])
        text = stream.text
        if t < 50 or t % 300 == 0:
            assert text == decoder.decode(logits[:t])[0].text


def test_words_settle_once_the_next_has_begun_and_silence_is_counted():
    logits = spoken("AB|C____", VOCABULARY, sure=12)
    logits[2, VOCABULARY.index("C")] = 11
    stream, seen = BeamDecoder(VOCABULARY).stream(), []
    assert (stream.settled, stream.silent_frames) == ([], 0)
    for frame in logits:
        stream.feed(frame[None])
        seen.append(stream.silent_frames)
    assert seen == [0, 1, 0, 1, 0, 1, *range(10)]
    assert [word[:3] for word in stream.settled] == [("AB", 0, 3)]
    assert stream.finish()[0].words == stream.settled


@pytest.mark.parametrize("between", ["_" * 3000, "BC" * 1500], ids=["silence", "word"])
def test_words_go_on_settling_after_a_long_silence_or_an_endless_word(between):
    stream = BeamDecoder(VOCABULARY).stream()
    for chunk in np.array_split(spoken(f"A|C{between}{'|AB' * 100}", VOCABULARY, sure=12), 1000):
        stream.feed(chunk)
        settled = stream.settled
    assert settled == stream.finish()[0].words[:-1]


@pytest.mark.parametrize("options", [{}, {"hotwords": ["CC A"]}, {"lexicon": ["A", "CAB", "BA"]}])
@pytest.mark.parametrize("scale", [2, 6])
@pytest.mark.parametrize("vocabulary", [VOCABULARY, ["_", "▁A", "▁C", "A", "B"]])
def test_settled_words_begin_the_final_ones(vocabulary, scale, options, rng, tmp_path):
    model = write(tmp_path, arpa_text(random_ngrams(rng, ["A", "AB", "CAB", "BA"], 3)))
    stream = BeamDecoder(vocabulary, model, **options).stream()
    for chunk in np.split(scale * rng.standard_normal((3000, 5)), 1000):
        stream.feed(chunk)
        settled = stream.settled
    words = stream.finish()[0].words
    assert settled == words[: len(settled)]
    assert len(settled) > 0.9 * len(words)


@pytest.mark.parametrize("is_closed", [False, True])
def test_speech_settles_within_a_few_words(is_closed, noisy):
    lexicon = " ".join(noisy.texts).split() if is_closed else None
    decoder = BeamDecoder(noisy.vocab, noisy.model, lexicon=lexicon, **noisy.weights)
    stream, lags = decoder.stream(), []
    for chunk in np.array_split(np.concatenate(noisy.clips), 1000):
        stream.feed(chunk)
        settled = stream.settled
        lags.append(len(stream.text.split()) - len(settled))
    assert settled == stream.finish()[0].words[: len(settled)]
    assert np.median(lags) <= 4
    assert max(lags) <= 20


@pytest.mark.parametrize("lexicon", [None, ["AB", "BA"]])
def test_a_refused_chunk_leaves_the_stream_as_it_was(lexicon):
    decoder = BeamDecoder(VOCABULARY[:4], blank=-1, lexicon=lexicon)
    logits = spoken("AB|BA", VOCABULARY, blank=4)
    stream = decoder.stream()
    stream.feed(logits[:3])
    with pytest.raises(ValueError, match="NaN in frame 10"):
        stream.feed([*logits, [np.nan] * 5])
    with pytest.raises(ValueError, match="logits has 4 classes, but earlier chunks had 5"):
        stream.feed(logits[:, :4])
    with pytest.raises(ValueError, match=r"must be \[T, A\] for a stream"):
        stream.feed(logits[None])
    stream.feed(logits[3:])
    assert stream.finish() == decoder.decode(logits)
    assert stream.text == "AB BA"


def test_a_finished_stream_can_be_read_again_but_not_fed():
    logits = log_softmax(spoken("AB", VOCABULARY, sure=2))
    stream = BeamDecoder(VOCABULARY).stream(from_logits=False)
    stream.feed(logits + 1)
    [best] = stream.finish()
    assert best.ctc_score > 0
    assert stream.finish(n_best=2)[0] == best
    with pytest.raises(ValueError, match="the stream is finished"):
        stream.feed(logits)


@pytest.mark.parametrize("blank", [0, 3, -1])
def test_a_stream_without_frames_reads_as_no_words(blank):
    [best] = BeamDecoder(VOCABULARY, blank=blank).stream().finish()
    assert (best.text, best.score, best.words) == ("", 0, [])


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, pickle.dumps])
def test_a_stream_cannot_be_copied(duplicate):
    with pytest.raises(TypeError, match="a stream cannot be copied"):
        duplicate(BeamDecoder(VOCABULARY).stream())


@pytest.mark.parametrize("beam_width", [1, 2, 5])
@pytest.mark.parametrize(
    ("tokens", "options"),
    [
        ("_|abc", {}),
        ("_|abc", {"lexicon": ["ab"]}),
        ("_|abc", {"pattern": "(ab )*a?b"}),
        ("_ 中国。", {"hotwords": ["中国"]}),
        (["_", "a@@", "b", "<unk>", "ab"], {}),
    ],
)
def test_settled_words_keep_their_times_at_any_width(tokens, options, beam_width, rng):
    decoder, settled_words = BeamDecoder(tokens, beam_width=beam_width, **options), 0
    for _ in range(100):
        stream, seen = decoder.stream(), []
        for chunk in 4 * rng.standard_normal((10, 4, 5)):
            stream.feed(chunk)
            seen.append(stream.settled)
        for best in stream.finish():
            assert all(words == best.words[: len(words)] for words in seen)
            settled_words += len(seen[-1])
    assert settled_words > 0
