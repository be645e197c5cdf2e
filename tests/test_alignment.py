import itertools
import math
import warnings

import ml_dtypes
import numpy as np
import pytest

from ctc_op import InfeasibleWarning, Span, Word, forced_align, greedy_decode
from tests.contract import ANSWERS, REFUSALS, an_alignment, random_problem
from tests.enumeration import collapse, log_softmax, valid_paths
from tests.front_ends import NUMPY_NAMES, call


def best_score(log_probs, labels, blank=0):
    """Viterbi's score, state by state."""
    states = np.full(2 * len(labels) + 1, blank)
    states[1::2] = labels
    skip = np.where(states[2:] != states[:-2], 0, -np.inf)
    best = np.where(np.arange(len(states)) < 2, log_probs[0, states], -np.inf)
    for row in log_probs[1:]:
        before = best.copy()
        best[1:] = np.maximum(best[1:], before[:-1])
        best[2:] = np.maximum(best[2:], before[:-2] + skip)
        best += row[states]
    return best[-2:].max()


def assert_optimal(alignment, log_probs, labels, best, blank=0):
    assert collapse(alignment.path, blank) == list(labels)
    own = log_probs[np.arange(len(log_probs)), alignment.path].sum()
    assert own == pytest.approx(best, rel=1e-12, abs=1e-12)
    assert alignment.score == pytest.approx(best, abs=1e-7 * (len(log_probs) + abs(best)))


def peaked(path, classes):
    return 5 * np.eye(classes, dtype=np.float32)[path]


@pytest.mark.parametrize("levels", [1, 2, 3, 1000])
def test_the_path_is_the_best_of_all_even_among_ties(levels, rng, instruction_set):
    for frames, count in itertools.product(range(1, 7), range(4)):
        scores = -rng.integers(levels, size=(frames, 3)).astype(np.float32)
        labels = rng.integers(1, 3, count)
        _, totals = valid_paths(scores.astype(float), labels)
        if len(totals):
            alignment = forced_align(scores, labels, from_logits=False)
            assert_optimal(alignment, scores.astype(float), labels, totals.max())


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize(
    "shape", [(17, 8, 5), (64, 63, 33), (257, 16, 32), (1000, 333, 29), (300, 40, 1001)], ids=str
)
def test_a_ragged_batch_is_optimal_and_equals_its_utterances(shape, dtype, instruction_set):
    problem = random_problem(*shape, 5, blank=2).astype(dtype)
    for n, alignment in enumerate(call(forced_align, problem)):
        one = problem.only(n)
        [alone] = call(forced_align, one, threads=1)
        assert alone.path.tolist() == alignment.path.tolist()
        assert (alone.score, alone.spans) == (alignment.score, alignment.spans)
        if len(one.scores):
            log_probs, labels = log_softmax(one.scores[:, 0]), one.flat_labels
            assert_optimal(alignment, log_probs, labels, best_score(log_probs, labels, 2), 2)


# The scores of "two frames" sum to 1, so `forced_align` reads them as probabilities.
@pytest.mark.parametrize(
    "name", [n for n in ANSWERS if not ANSWERS[n].problem.zero_infinity and n != "two frames"]
)
def test_a_path_exists_exactly_where_the_loss_is_finite(name, instruction_set):
    problem = ANSWERS[name].problem
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        alignments = call(forced_align, problem)
    assert [w.category for w in caught] == [InfeasibleWarning] * len(ANSWERS[name].infeasible)
    for n, (alignment, cost) in enumerate(zip(alignments, problem.reference[0], strict=True)):
        if math.isfinite(cost):
            blank = problem.blank % problem.scores.shape[2]
            assert collapse(alignment.path, blank) == problem.only(n).flat_labels.tolist()
            assert -math.inf < alignment.score <= -cost + 1e-6 * (1 + abs(cost))
        else:
            np.testing.assert_equal(alignment.score, -cost)
            assert (len(alignment.path), alignment.spans) == (0, [])


@pytest.mark.parametrize("name", REFUSALS)
def test_it_refuses_what_the_loss_refuses(name):
    problem, field, pattern = REFUSALS[name]
    with pytest.raises(ValueError, match=f"^{NUMPY_NAMES[field]}.*{pattern}"):
        call(forced_align, problem)


def test_too_many_frames_are_refused_before_any_memory_is_taken():
    with pytest.raises(ValueError, match="the limit is 2"):
        forced_align(np.broadcast_to(np.float32(0), (2**40, 2)), [1])


def test_an_hour_long_score_stays_accurate(rng):
    labels = rng.integers(1, 32, 15_500)
    planted = an_alignment(labels, 70_000, rng)
    scores = 3 * peaked(planted, 32) + rng.standard_normal((70_000, 32), np.float32)
    alignment = forced_align(scores, labels)
    np.testing.assert_array_equal(alignment.path, planted)
    true_score = log_softmax(scores)[np.arange(70_000), planted].sum()
    assert alignment.score == pytest.approx(true_score, rel=1e-6)


def test_spans_give_each_labels_frames_and_mean_probability():
    probabilities = np.array([[0.8, 0.2], [0.3, 0.7], [0.1, 0.9], [0.9, 0.1], [0.4, 0.6]])
    spans = forced_align(np.log(probabilities), [1, 1]).spans
    assert spans == [Span(1, 1, 3, pytest.approx(0.8)), Span(1, 4, 5, pytest.approx(0.6))]


@pytest.mark.parametrize(
    ("vocabulary", "separator", "expected"),
    [
        ("-|ab", "|", [("ab", 0.5, 2.0), ("a", 3.0, 3.5)]),
        (["", "_c", "a", "b"], "_", [("ab", 0.5, 2.0), ("ca", 2.0, 3.5)]),
        ("-xab", "", [("a", 0.5, 1.5), ("b", 1.5, 2.0), ("x", 2.0, 2.5), ("a", 3.0, 3.5)]),
    ],
)
def test_words_group_spans_and_count_seconds(vocabulary, separator, expected):
    alignment = forced_align(peaked([0, 2, 2, 3, 1, 0, 2], 4), [2, 3, 1, 2])
    confidence = pytest.approx(math.exp(5) / (math.exp(5) + 3))
    words = alignment.words(vocabulary, separator=separator, frame_seconds=0.5)
    assert words == [Word(*word, confidence) for word in expected]


def test_words_refuse_a_vocabulary_that_is_too_small():
    with pytest.raises(ValueError, match="vocabulary has 2 tokens, but a label is 2"):
        forced_align(peaked([2], 3), [2]).words("ab")


def test_real_speech_spells_its_transcript(speech):
    for i, text in enumerate(speech["texts"]):
        alignment = forced_align(speech[f"logits_{i}"], speech[f"labels_{i}"])
        assert [span.label for span in alignment.spans] == speech[f"labels_{i}"].tolist()
        assert [word.text for word in alignment.words(speech["vocab"])] == text.upper().split()


def test_greedy_decoding_merges_repeats_then_drops_blanks():
    scores = peaked([[1, 1, 0, 1, 2, 2], [2, 2, 1, 0, 0, 1]], 3)
    scores[1, 4:] = np.nan
    assert greedy_decode(scores[0]).tolist() == [1, 1, 2]
    assert greedy_decode(scores[0].astype(ml_dtypes.bfloat16), blank=-1).tolist() == [1, 0, 1]
    readings = greedy_decode(scores, [0, 4], batch_first=True, threads=2)
    assert [reading.tolist() for reading in readings] == [[], [2, 1]]


def test_greedy_decoding_refuses_bad_lengths_and_nan():
    scores = np.zeros((3, 2, 4))
    with pytest.raises(ValueError, match="input_lengths: utterance 1 has length 4"):
        greedy_decode(scores, [3, 4])
    scores[2, 1, 3] = np.nan
    with pytest.raises(ValueError, match="utterance 1 has NaN in frame 2"):
        greedy_decode(scores)
