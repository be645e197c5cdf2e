"""What the beam search finds."""

import math

import numpy as np
import pytest

from ctc_op import BeamDecoder, ctc_loss, forced_align, greedy_decode
from tests.decoding.errors import word_error_rate
from tests.decoding.models import arpa_text, random_ngrams, spoken, write
from tests.decoding.objective import all_sequences, text_of, word_terms
from tests.enumeration import log_softmax

EXACT = {"beam_width": 5000, "beam_threshold": math.inf}
WEIGHTS = {
    "lm_weight": 0.8,
    "word_bonus": 1.2,
    "unknown_word_penalty": 1.5,
    "unknown_letter_penalty": 0.25,
}
WORDS = ["A", "É", "AA", "AÉ", "ÉAÉ"]
# By separator: the tokens, and the blank.
VOCABULARIES = {
    "|": (["_", "|", "A", "É"], 0),
    " ": (["A", " ", "É", "_"], -1),
    "▁": (["▁A", "▁ÉA", "_", "É", "▁"], 2),
    "##": (["[PAD]", "A", "É", "##A", "##AÉ"], 0),
}


def assert_best_of(hypotheses, scores):
    best = sorted(scores.values(), reverse=True)[: len(hypotheses)]
    assert [h.score for h in hypotheses] == pytest.approx(best, abs=1e-5)
    assert [scores[tuple(h.labels)] for h in hypotheses] == pytest.approx(best, abs=1e-5)
    assert len({tuple(h.labels) for h in hypotheses}) == len(hypotheses)


@pytest.mark.parametrize("blank", [0, 2, -1])
@pytest.mark.parametrize("scale", [0, 1, 30])
def test_a_wide_beam_finds_every_sequence_with_its_probability(blank, scale, rng, instruction_set):
    logits = scale * rng.standard_normal((6, 4))
    logits[[1, 2, 2], [0, 1, 3]] = -np.inf
    sequences = all_sequences(log_softmax(logits), blank % 4)
    found = BeamDecoder("A|BC", blank=blank, **EXACT).decode(logits, n_best=5000)
    assert len(found) == len(sequences)
    assert_best_of(found, sequences)
    for h in found[::20]:
        assert h.score == h.ctc_score
        assert h.ctc_score == pytest.approx(-ctc_loss(logits, h.labels, blank=blank), abs=1e-11)


@pytest.mark.parametrize("separator", VOCABULARIES)
@pytest.mark.parametrize(
    ("order", "options"),
    [
        (1, {}),
        (3, {}),
        (2, {"sentence_boundaries": False}),
        (3, {"hotwords": {"ÉÉ": 4.0, "A A": 3.0, "A": -1.0, "A ÉA": 2.5, "A A É": 1.0}}),
        (None, {"hotwords": {"É A": 2.0, "A É A": 5.0, "AA": 1.0}}),
    ],
)
def test_a_wide_beam_maximises_the_objective(separator, order, options, rng, tmp_path):
    vocabulary, blank = VOCABULARIES[separator]
    ngrams = order and random_ngrams(rng, WORDS, order, each=8)
    path = order and write(tmp_path, arpa_text(ngrams))
    logits = 2 * rng.standard_normal((10 - len(vocabulary), len(vocabulary)))
    sequences = all_sequences(log_softmax(logits), blank % len(vocabulary))
    scores = {
        labels: score
        + word_terms(text_of(labels, vocabulary, separator), ngrams, **WEIGHTS, **options)
        for labels, score in sequences.items()
    }
    settings = {"blank": blank, "separator": separator} | WEIGHTS | options | EXACT
    found = BeamDecoder(vocabulary, path, **settings).decode(logits, n_best=5000)
    assert len(found) == len(scores)
    assert_best_of(found, scores)
    for h in found:
        assert h.ctc_score == pytest.approx(sequences[tuple(h.labels)], abs=1e-10)
        assert h.text == text_of(h.labels, vocabulary, separator)


@pytest.mark.parametrize("order", [None, 1, 2])
def test_sequences_that_the_model_cannot_tell_apart_are_found_again(order, rng, tmp_path):
    """Of 2^11 sequences, a beam of 64 holds the best only by recombining equivalent prefixes."""
    vocabulary, words = list("_|AÉ"), 11
    ngrams = order and random_ngrams(rng, WORDS, order)
    logits = np.full((words, 10, 4), -np.inf)
    logits[:, 0, 2:], logits[:, 1:, 1] = rng.standard_normal((words, 2)), 0
    log_probs, scores = log_softmax(logits[:, 0]), {}
    for chosen in np.ndindex(*[2] * words):
        labels = tuple(label for c in chosen for label in (c + 2, 1))
        acoustic = log_probs[np.arange(words), labels[::2]].sum()
        scores[labels] = acoustic + word_terms(text_of(labels, vocabulary), ngrams, **WEIGHTS)
    path = order and write(tmp_path, arpa_text(ngrams))
    decoder = BeamDecoder(vocabulary, path, beam_width=64, beam_threshold=99, **WEIGHTS)
    found = decoder.decode(logits.reshape(-1, 4), n_best=64)
    assert len(found) == 64
    assert_best_of(found, scores)


def test_the_next_best_of_a_long_utterance_differ_where_it_is_least_sure(rng):
    gaps = rng.uniform(0.1, 3, 20_000)
    logits = np.full((len(gaps), 8, 4), -np.inf)
    logits[:, 0, 2], logits[:, 0, 3], logits[:, 1:, 1] = 0, -gaps, 0
    best, *others = BeamDecoder("_|AB").decode(logits.reshape(-1, 4), n_best=6)
    assert best.text == " ".join("A" * len(gaps))
    assert [h.text.split().index("B") for h in others] == np.argsort(gaps)[:5].tolist()
    assert [best.score - h.score for h in others] == pytest.approx(np.sort(gaps)[:5])
    assert [word.start for word in others[0].words] == list(range(0, 8 * len(gaps), 8))


@pytest.mark.parametrize("width", [1, 3, 40])
@pytest.mark.parametrize("scale", [0, 1, 4])
def test_a_narrow_beam_never_overstates_or_repeats(width, scale, rng, tmp_path):
    vocabulary, ngrams = list("_|AÉ"), random_ngrams(rng, WORDS, 3)
    del ngrams[1][next(iter(ngrams[2]))[:2]]
    logits = scale * rng.standard_normal((1500, 4))
    path = write(tmp_path, arpa_text(ngrams))
    decoder = BeamDecoder(vocabulary, path, beam_width=width, **WEIGHTS)
    found = decoder.decode(logits, n_best=20)
    assert len({tuple(h.labels) for h in found}) == len(found) == min(width, 20)
    assert found[0].score >= decoder.decode(logits)[0].score
    for h in found[::4]:
        assert h.ctc_score <= -ctc_loss(logits, h.labels) + 1e-9
        assert h.score - h.ctc_score == pytest.approx(
            word_terms(h.text, ngrams, **WEIGHTS), abs=1e-3
        )
        assert [word.text for word in h.words] == h.text.split()


def assert_words_are_the_best_paths(hypothesis, logits, vocabulary, blank=0, separator="|"):
    alignment = forced_align(logits, hypothesis.labels, blank=blank)
    expected = alignment.words(vocabulary, separator=separator)
    assert [word[:3] for word in hypothesis.words] == [word[:3] for word in expected]
    assert [w.confidence for w in hypothesis.words] == pytest.approx([w[3] for w in expected], 1e-5)


@pytest.mark.parametrize("separator", VOCABULARIES)
def test_each_hypothesis_has_the_words_of_its_own_best_path(separator, rng):
    vocabulary, blank = VOCABULARIES[separator]
    logits = 2 * rng.standard_normal((400, len(vocabulary)))
    decoder = BeamDecoder(vocabulary, blank=blank, separator=separator, beam_threshold=math.inf)
    given = logits.copy()
    found = decoder.decode(given, n_best=8)
    given[:] = np.nan
    for h in found:
        assert_words_are_the_best_paths(h, logits, vocabulary, blank, separator)


def test_a_best_path_far_from_where_the_search_met_its_labels_is_found():
    """A hotword can be heard faintly at the start, but is said at the end."""
    vocabulary, phrase = list("_AB"), "AB" * 40
    logits = np.full((200, 3), -np.inf)
    logits[:, 0] = 0
    for start, score in (0, -3), (100, 9):
        logits[np.arange(start, start + 80), 1 + np.arange(80) % 2] = score
    logits[100:180, 0] = -np.inf
    decoder = BeamDecoder(
        vocabulary, hotwords={phrase: 300}, beam_width=500, beam_threshold=math.inf
    )
    [best] = decoder.decode(logits)
    assert [word[:3] for word in best.words] == [(phrase, 100, 180)]


def test_where_all_paths_tie_the_words_stay_where_the_search_met_them():
    """To follow the ties to the start would take time and memory in the square of the length."""
    logits = np.broadcast_to([2.0, 1, 1, 1], (6000, 4))
    [best] = BeamDecoder("_|AB", beam_width=4).decode(logits)
    assert [word.text for word in best.words] == best.text.split()
    assert best.words[-1].start > 5000


def test_an_unknown_word_is_not_glued_to_its_neighbours(tmp_path):
    vocabulary = list("_|ABC")
    unigrams = {(word,): (-1.5, 0) for word in ("<unk>", "ABA", "BABA")}
    logits = spoken("ABA|CCC|BABA", vocabulary, sure=12)
    logits[[6, 14], 0] = 12  # each separator is as likely as not
    path = write(tmp_path, arpa_text([unigrams]))
    assert BeamDecoder(vocabulary, path).decode(logits)[0].text == "ABA CCC BABA"
    flat = BeamDecoder(vocabulary, path, unknown_letter_penalty=0)
    assert flat.decode(logits)[0].text == "ABACCCBABA"


@pytest.mark.parametrize("lm_weight", [0, 0.5, 1000])
def test_there_is_a_hypothesis_though_the_model_forbids_them_all(lm_weight, tmp_path):
    vocabulary = list("_|AB")
    path = write(tmp_path, arpa_text([{("A",): (-math.inf, 0)}]))
    logits = np.where(spoken("A|BB|A|B", vocabulary), 0, -np.inf)
    [best] = BeamDecoder(vocabulary, path, lm_weight=lm_weight).decode(logits)
    assert best.text == "A BB A B"
    assert math.isfinite(best.score)
    assert best.ctc_score == pytest.approx(0, abs=1e-6)


def test_a_hypothesis_too_far_down_for_a_double_is_dropped_and_not_scored_as_impossible():
    decoder = BeamDecoder("_AB", hotwords={"A": 190}, **EXACT)
    found = decoder.decode([[-400, 0, -650.0]], n_best=3)
    assert [(h.text, h.score) for h in found] == [
        ("A", pytest.approx(190)),
        ("", pytest.approx(-400)),
    ]


@pytest.mark.parametrize("separator", ["▁", "##"])
def test_a_model_corrects_a_hypothesis_in_tens_of_thousands_of_subwords(
    separator, rng, tmp_path, instruction_set
):
    syllables = ["".join(rng.choice(list("abcdefgh"), 6)) for _ in range(15_000)]
    syllables = list(dict.fromkeys(["ki", "ku", "te", *syllables]))
    first, later = ("▁", "") if separator == "▁" else ("", "##")
    vocabulary = [*(first + s for s in syllables), *(later + s for s in syllables), "<blank>"]
    said = [first + "te", first + "ku", later + "te", first + "te", later + "te"]
    path = [c for token in said for c in (vocabulary.index(token), -1)]
    logits = rng.standard_normal((len(path), len(vocabulary))).astype(np.float32)
    logits[np.arange(len(path)), path] = 16
    logits[2, vocabulary.index(first + "ki")] = 15
    model = write(tmp_path, arpa_text(random_ngrams(rng, ["te", "kite", "tete"], 2)))
    options = {"blank": -1, "separator": separator}
    assert BeamDecoder(vocabulary, **options).decode(logits)[0].text == "te kute tete"
    decoder = BeamDecoder(vocabulary, model, **options)
    [best] = decoder.decode(logits)
    assert best.text == "te kite tete"
    assert_words_are_the_best_paths(best, logits, vocabulary, **options)
    by_width_alone = BeamDecoder(vocabulary, model, beam_threshold=math.inf, **options)
    assert len(by_width_alone.decode(np.zeros_like(logits), n_best=9)) == 9


@pytest.mark.parametrize("name", ["line", "word"])
def test_handwriting_is_read_at_least_as_well_as_greedily(name, shared_data):
    data = np.load(shared_data / "handwriting.npz")
    logits, vocabulary = data[f"{name}_logits"], str(data["chars"])
    [best] = BeamDecoder(vocabulary, blank=-1, separator=" ").decode(logits)
    greedy = greedy_decode(logits, blank=-1)
    assert ctc_loss(logits, best.labels, blank=-1) <= ctc_loss(logits, greedy, blank=-1)
    assert best.text == "".join(vocabulary[label] for label in best.labels)


def test_a_model_removes_a_fifth_of_the_errors_in_noisy_speech(noisy):
    decoder = BeamDecoder(noisy.vocab, noisy.model, **noisy.weights)
    found = [decoder.decode(clip, n_best=3) for clip in noisy.clips]
    assert word_error_rate(noisy.texts, [best.text for best, *_ in found]) <= 0.164
    for clip, hypotheses in zip(noisy.clips, found, strict=True):
        assert decoder.decode(clip) == hypotheses[:1]
        for h in hypotheses:
            assert_words_are_the_best_paths(h, clip, noisy.vocab)
            assert h.ctc_score <= -ctc_loss(clip.astype(np.float64), h.labels) + 1e-5


def test_a_long_utterance_is_read_as_well_as_its_parts(noisy):
    decoder = BeamDecoder(noisy.vocab, noisy.model, **noisy.weights)
    [best] = decoder.decode(np.concatenate(noisy.clips))
    assert word_error_rate([" ".join(noisy.texts)], [best.text]) <= 0.17
