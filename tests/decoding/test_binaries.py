"""KenLM's binaries: what is particular to the tries, and damage to any kind."""

import gzip
import itertools
import math
import signal
import struct
import tracemalloc

import pytest

from ctc_op import BeamDecoder, LanguageModel
from ctc_op._core import signals
from tests.decoding.models import (
    LN_10,
    header_bytes,
    probing_bytes,
    random_ngrams,
    spoken,
    write,
)
from tests.decoding.test_model import WORDS, assert_agrees_with_kenlm, assert_scores
from tests.decoding.tries import (
    BOTH,
    COMPRESSED,
    QUANTISED,
    TRIE_TYPES,
    trie_bytes,
    trie_of_every_pair,
)


@pytest.fixture
def ngrams(rng):
    return random_ngrams(rng, WORDS, 3)


def sentences_of(ngrams):
    return [" ".join(ngram) for section in ngrams for ngram in list(section)[::7]] + ["NEW", ""]


@pytest.mark.parametrize("order", [2, 3, 6])
@pytest.mark.parametrize("kind", TRIE_TYPES)
def test_a_trie_scores_by_the_definition_and_as_kenlm_does(kind, order, rng, tmp_path):
    ngrams = random_ngrams(rng, [*WORDS, *"CDEFGHIJKLMNOPQ"], order, each=300)
    path = write(tmp_path, trie_bytes(ngrams, kind))
    assert_scores(path, ngrams, rng)
    assert_agrees_with_kenlm(path, sentences_of(ngrams))
    assert LanguageModel(path).counts == tuple(map(len, ngrams))


@pytest.mark.parametrize("limit", [0, 1, 3, 255])
@pytest.mark.parametrize("trigrams", [0, 1, 2, 500])
def test_pointers_may_keep_all_of_their_bits_or_none(trigrams, limit, rng, tmp_path):
    ngrams = random_ngrams(rng, [*WORDS, *"CDEFGHIJKLMNOPQ"], 3, each=500)
    ngrams[2] = dict(list(ngrams[2].items())[:trigrams])
    path = write(tmp_path, trie_bytes(ngrams, COMPRESSED, limit))
    assert_scores(path, ngrams, rng)
    assert_agrees_with_kenlm(path, sentences_of(ngrams))


@pytest.mark.parametrize("name", ["trie", "trie-q", "trie-a", "trie-aq"])
def test_tries_that_kenlm_built_agree_with_it(name, shared_data, noisy):
    lines = gzip.decompress((shared_data / "small.arpa.gz").read_bytes()).decode().splitlines()
    listed = [line.split("\t")[1] for line in lines if "\t" in line]
    assert_agrees_with_kenlm(shared_data / f"small.{name}.bin", noisy.texts + listed[::3])


def test_suffixes_that_kenlm_made_up_change_no_score(shared_data, rng):
    trie, arpa = (LanguageModel(shared_data / f"pruned.{end}") for end in ("trie.bin", "arpa.gz"))
    assert sum(trie.counts) - sum(arpa.counts) == 55
    words = list(arpa._words())
    for sentence in (" ".join(rng.choice(words, n % 12)) for n in range(2000)):
        assert trie.score(sentence) == pytest.approx(arpa.score(sentence), abs=1e-4)


def test_a_trie_decodes_as_its_arpa_file_does(shared_data, noisy):
    trie, arpa = (
        BeamDecoder(noisy.vocab, shared_data / f"small.{end}") for end in ("trie-a.bin", "arpa.gz")
    )
    for clip in noisy.clips[:10]:
        [found], [expected] = trie.decode(clip), arpa.decode(clip)
        assert (found.text, found.score) == (expected.text, pytest.approx(expected.score))


def test_a_quantised_probability_keeps_its_sign(ngrams, tmp_path):
    """A made-up suffix has a positive one if the back-offs on the way to it are high."""
    ngrams[1]["A", "B"] = 0.5, 0
    assert_agrees_with_kenlm(write(tmp_path, trie_bytes(ngrams, QUANTISED)), ["NEW A B NEW"])


@pytest.mark.parametrize("spare", ["</y>", "</z>"])  # whose ids lie on either side of that of </s>
def test_of_two_ends_of_the_sentence_the_one_in_use_counts(spare, ngrams, rng, tmp_path):
    content = trie_bytes([ngrams[0] | {(spare,): (-9, 0)}, *ngrams[1:]])
    assert (content.rfind(spare.encode()) < content.rfind(b"</s>")) == (spare == "</y>")
    assert_scores(write(tmp_path, content.replace(spare.encode(), b"</s>")), ngrams, rng)


@pytest.mark.parametrize("form", [probing_bytes, trie_bytes])
def test_a_binary_may_come_from_a_file_with_both_spellings_of_unk(form, ngrams, rng, tmp_path):
    both = [ngrams[0] | {("<UNK>",): ngrams[0]["<unk>",]}, *ngrams[1:]]
    assert_scores(write(tmp_path, form(both)), ngrams, rng)


@pytest.mark.parametrize("form", [trie_bytes, probing_bytes])
def test_a_binary_may_be_written_over_once_it_is_read(form, tmp_path):
    unigrams = {("<unk>",): (-3, 0), ("A",): (-1, 0)}
    path = write(tmp_path, form([unigrams, {("A", "A"): (-0.5, 0)}]))
    model = LanguageModel(path)
    path.write_bytes(b"")
    assert model.score("A A") == pytest.approx(-1.5 * LN_10)


def test_a_mapped_binary_scores_alike_and_is_not_copied(shared_data):
    path, peaks, scores = shared_data / "small.bin", [], []
    for mmap in False, True:
        tracemalloc.start()
        scores.append(LanguageModel(path, mmap=mmap).score("HE WAS NOT"))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert scores[0] == scores[1]
    assert peaks[1] < path.stat().st_size < peaks[0]


def refusal_of(content, offset, patch, tmp_path, save):
    content = content[:offset] + patch + content[offset + len(patch) :]
    with pytest.raises(ValueError, match=r"model\.bin: ") as refusal:
        LanguageModel(write(tmp_path, save(content), "model.bin"))
    return str(refusal.value)


@pytest.mark.parametrize("save", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("form", "offset", "patch", "cause"),
    [
        (probing_bytes, 49, b"4", "format version is not 5"),
        (probing_bytes, 88, b"\xff", "the order as 255"),
        (probing_bytes, 92, struct.pack("<f", math.nan), "multiplier"),
        (probing_bytes, 96, b"\1", "rest costs"),
        (probing_bytes, 96, b"\6", "unknown type 6"),
        (probing_bytes, 100, b"\0", "without its words"),
        (probing_bytes, 116, struct.pack("<Q", 2**64 - 1), "2-grams, which is more than can be"),
        (probing_bytes, 116, b"\xff", "255 2-grams, which is more than 10 words can make"),
        (probing_bytes, 116, b"\1", "corrupt"),
        (trie_bytes, 100, b"\0", "without its words"),
        (trie_bytes, 104, b"\2", "the trie's version is 2"),
        (trie_bytes, 136, b"\x0a", "the index of words is corrupt"),
    ],
)
def test_a_bad_header_is_refused_by_cause(form, offset, patch, cause, save, ngrams, tmp_path):
    assert cause in refusal_of(form(ngrams), offset, patch, tmp_path, save)


# With ten words, the hashes end at byte 224. Without codebooks, the unigrams then end at 416.
@pytest.mark.parametrize(
    ("kind", "offset", "patch", "cause"),
    [
        (QUANTISED, 224, b"\1", "quantised weights are corrupt, or of an unknown version"),
        (QUANTISED, 225, b"\x1a", "26 bits, outside 1 to 25"),
        (QUANTISED, 226, b"\0", "0 bits, outside 1 to 25"),
        (QUANTISED, 232, struct.pack("<f", math.nan) * 200, "2-grams is corrupt"),
        (COMPRESSED, 224, struct.pack("<f", math.inf), "1-grams is corrupt"),
        (COMPRESSED, 232, b"\1", "1-grams is corrupt"),  # the first pointer
        (COMPRESSED, 280, b"\xff", "1-grams is corrupt"),  # a pointer past the last 2-gram
        (COMPRESSED, 416, b"\1", "pointers of the 2-grams are corrupt, or of an unknown version"),
        (COMPRESSED, 470, b"\xff" * 20, "2-grams is corrupt"),
    ],
    ids=range(9),
)
def test_a_bad_trie_is_refused_by_cause(kind, offset, patch, cause, ngrams, tmp_path):
    assert cause in refusal_of(trie_bytes(ngrams, kind), offset, patch, tmp_path, bytes)


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        (lambda _: b"mmap lm http://kheafield.com/code format version 4\n", "version is not 5"),
        (lambda _: header_bytes([5, 2**24], 0), "more than 5 words can make"),
        (lambda _: header_bytes([2**20, 2**20, 2**40], 0), "3-grams, but the file is too small"),
        (lambda _: header_bytes([2**20, 2**20, 2**40], BOTH), "3-grams, but the file is too small"),
        (lambda _: header_bytes([2**24, 2**24], 2), "too small for its counts"),
        (probing_bytes, "goes on far past its list of words"),
        (trie_bytes, "goes on far past its list of words"),
    ],
)
def test_a_gzipped_binary_is_refused_before_it_takes_the_memory(start, cause, ngrams, tmp_path):
    path = write(tmp_path, gzip.compress(start(ngrams)) + gzip.compress(bytes(2**20)) * 100)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=cause):
            LanguageModel(path)
        assert tracemalloc.get_traced_memory()[1] < 10 * 2**20
    finally:
        tracemalloc.stop()


def test_damage_deep_in_a_binary_is_reported_when_it_is_met(rng, tmp_path):
    words = [a + b for a in "ABCDEFGHIJ" for b in "ABCDEFGHIJ"]
    ngrams = random_ngrams(rng, words, 2, each=1)
    pairs = itertools.product(words, words[:30])  # more than are looked at on loading
    ngrams[1] = {pair: (-1 - i / 1e4, 0) for i, pair in enumerate(pairs)}
    content = probing_bytes(ngrams)
    last = max(ngrams[1], key=lambda g: content.rfind(struct.pack("<f", ngrams[1][g][0])))
    ngrams[1][last] = math.nan, 0
    model = LanguageModel(write(tmp_path, probing_bytes(ngrams), "model.bin"))
    vocabulary = list("_|ABCDEFGHIJ")
    logits, decoder = spoken("|".join(last) + "|", vocabulary), BeamDecoder(vocabulary, model)
    stream = decoder.stream()
    for use in (
        lambda: model.score(" ".join(last)),
        lambda: decoder.decode(logits),
        lambda: stream.feed(logits),
        stream.finish,
    ):
        with pytest.raises(ValueError, match=r"model\.bin: the table of 2-grams is corrupt"):
            use()


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer")
def test_ctrl_c_is_answered_while_a_trie_is_read(tmp_path):
    def interrupt_only_native_code(_, frame):
        """The library lets handlers run by calling a lambda of that module."""
        if (frame.f_code.co_filename, frame.f_code.co_name) == (signals.__file__, "<lambda>"):
            raise KeyboardInterrupt

    path = write(tmp_path, trie_of_every_pair(word_bits=12))
    before = signal.signal(signal.SIGPROF, interrupt_only_native_code)
    signal.setitimer(signal.ITIMER_PROF, 0.01, 0.01)
    try:
        with pytest.raises(KeyboardInterrupt):
            LanguageModel(path)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)
