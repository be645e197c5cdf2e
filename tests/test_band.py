"""The band leaves hopeless states out. These inputs tempt it to leave out one that matters.

Scores are multiples of 1/8, so that paths often tie and their sums are exact.
"""

import functools
from dataclasses import replace

import numpy as np
import pytest

import ctc_op
from tests.contract import Problem, an_alignment, assert_accurate, assert_same_bits, single
from tests.core.test_curvature import by_differences, product
from tests.enumeration import log_softmax
from tests.front_ends import call, through_numpy

CLASSES = 30
RARE = CLASSES - 1  # a class that `text` never writes


def text(rng, count):
    return rng.integers(1, RARE, count)


def heard(rng, labels, confidence=10, classes=CLASSES):
    """A model's logits for these labels, at three frames to a label."""
    path = an_alignment(labels, 3 * len(labels), rng)
    logits = confidence * np.eye(classes)[path] + rng.standard_normal((len(path), classes))
    return np.round(8 * logits) / 8


def trained(rng, confidence=10, count=260, classes=CLASSES):
    labels = text(rng, count)
    return single(heard(rng, labels, confidence, classes), labels)


def only_blanks(rng):
    """Early in training, the cheapest path so far is the one that has written nothing."""
    problem = trained(rng, 2)
    problem.scores[..., 0] += 9
    return problem


def edited(rng, edit):
    labels = text(rng, 330)
    return single(heard(rng, labels), edit(labels, text(rng, 330)))


def said_twice(rng, first, second):
    """The text has a passage once. A path that sits out its first reading may win in the end."""
    start, passage, rest = text(rng, 20), text(rng, 50), text(rng, 160)
    readings = heard(rng, passage, first), heard(rng, passage, second)
    logits = np.concatenate([heard(rng, start), *readings, heard(rng, rest)])
    return single(logits, [*start, *passage, *rest])


def rare_label_comes_late(rng, others, own, **options):
    """Frame 300 favours the 20th label, which the paths that looked best passed long before."""
    labels = text(rng, 260)
    labels[20] = RARE
    scores = heard(rng, labels)
    if options:
        scores = np.round(8 * log_softmax(scores)) / 8
    scores[300], scores[300, RARE] = others, own
    return single(scores, labels, **options)


def as_log_probabilities(rng, shift):
    problem = trained(rng)
    scores = np.round(8 * log_softmax(problem.scores)) / 8 + shift
    return replace(problem, scores=scores.astype(np.float32), from_logits=False)


def masked(rng, share):
    problem = trained(rng, 14)
    is_masked = rng.random(problem.scores.shape) < share
    problem.scores[..., 1:][is_masked[..., 1:]] = -np.inf
    return problem


def with_silence(rng):
    labels, silence = text(rng, 200), np.zeros((400, 1)) + 12 * np.eye(CLASSES)[0]
    silence += np.round(8 * rng.standard_normal(silence.shape)) / 8
    return single(np.concatenate([heard(rng, labels), silence, silence[::-1]]), labels)


def mirrored(problem):
    return replace(problem, scores=problem.scores[::-1].copy(), labels=problem.labels[:, ::-1])


CASES = {
    **{f"confidence {c}": functools.partial(trained, confidence=c) for c in (0, 3, 5, 10, 60)},
    "only blanks": only_blanks,
    "checkpoints": lambda rng: trained(rng, 7, count=900),
    "long rows": lambda rng: trained(rng, 14, classes=200),
    "silence": with_silence,
    "another text": lambda rng: edited(rng, lambda own, other: other),
    "a wrong passage": lambda rng: edited(rng, lambda a, b: np.r_[a[:90], b[:40], a[130:]]),
    "a passage not written": lambda rng: edited(rng, lambda a, _: np.r_[a[:80], a[140:]]),
    "a passage not spoken": lambda rng: edited(rng, lambda a, b: np.r_[a[:80], b[:60], a[80:]]),
    "a text that repeats": lambda rng: single(heard(rng, [1, 2, 3] * 90), [1, 2, 3] * 80),
    "said twice, then better": lambda rng: said_twice(rng, 10, 30),
    "said twice alike": lambda rng: said_twice(rng, 12, 12),
    "some masks": lambda rng: masked(rng, 0.03),
    "a mask that only a late path passes": lambda rng: rare_label_comes_late(rng, -np.inf, 0),
    "a late gain": lambda rng: rare_label_comes_late(rng, -5, 4000, from_logits=False),
    "log-probabilities": lambda rng: as_log_probabilities(rng, 0),
    "a little too large": lambda rng: as_log_probabilities(rng, 0.125),
    "too small": lambda rng: as_log_probabilities(rng, -0.5),
    "logits given as log-probabilities": lambda rng: replace(trained(rng), from_logits=False),
}
# The later half of an utterance runs backwards, so each trap is also set for it.
NAMES = [*CASES, *(f"mirrored: {name}" for name in CASES if "late" in name or "twice" in name)]
NAMES.append("mirrored: silence")


@functools.cache
def case(name):
    if name.startswith("mirrored: "):
        return mirrored(case(name.removeprefix("mirrored: ")))
    return CASES[name](np.random.default_rng(0))


@functools.cache
def best_path(name):
    """Viterbi over every state. In a tie, a path comes from the nearest state."""
    scores, labels = case(name).scores[:, 0].astype(float), case(name).labels[0]
    classes = np.zeros(2 * len(labels) + 1, int)
    classes[1::2] = labels
    skip = np.r_[0, 0, np.where(classes[2:] != classes[:-2], 0, -np.inf)]
    best, moves = np.r_[0, np.full(len(classes) - 1, -np.inf)], []
    for row in scores:
        below = np.r_[-np.inf, -np.inf, best]
        choices = np.stack([best, below[1:-1], below[:-2] + skip])
        moves.append(choices.argmax(axis=0))
        best = choices.max(axis=0) + row[classes]
    states = [len(classes) - 1 - (best[-2] > best[-1])]
    for move in moves[:0:-1]:
        states.append(states[-1] - move[states[-1]])
    return classes[states[::-1]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", NAMES)
def test_the_path_is_that_of_the_whole_lattice_ties_included(name, dtype, instruction_set):
    [alignment] = call(ctc_op.forced_align, case(name).astype(dtype))
    np.testing.assert_array_equal(alignment.path, best_path(name))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", NAMES)
def test_the_loss_and_gradient_keep_their_accuracy(name, dtype, instruction_set):
    problem = case(name).astype(dtype)
    problem.reference = case(name).reference  # the same numbers in either dtype
    assert_accurate(problem, *through_numpy(problem))


@pytest.mark.parametrize("name", NAMES)
def test_threads_and_a_longer_neighbour_change_no_bit(name, instruction_set):
    """The neighbour decides which frames are replayed, and a replay must drop the same states."""
    problem = case(name)
    (frames, _, classes), count = problem.scores.shape, problem.labels.shape[1]
    scores, labels = np.zeros((3000, 2, classes), np.float32), np.ones((2, 1000), int)
    scores[:frames, :1], labels[0, :count] = problem.scores, problem.labels
    lengths = np.array([frames, 3000]), np.array([count, 1000])
    batch = Problem(scores, labels, *lengths, from_logits=problem.from_logits)
    costs, gradients = through_numpy(batch, threads=2)
    assert_same_bits((costs[:1], gradients[:frames, :1]), through_numpy(problem, threads=1))
    assert_same_bits([call(ctc_op.ctc_loss, problem)], [costs[:1]])


@pytest.mark.parametrize("penalty", [-1.0, 0.01, 1.0])
def test_a_delay_penalty_may_outweigh_a_confident_model(penalty, instruction_set):
    problem = replace(case("confidence 10"), delay_penalty=penalty)
    assert_accurate(problem, *through_numpy(problem))


@pytest.mark.parametrize("name", ["checkpoints", "said twice, then better"])
def test_the_second_derivative_follows_the_band(name, rng):
    direction = rng.standard_normal(case(name).scores.shape)
    truth = by_differences(case(name), direction)
    np.testing.assert_allclose(product(case(name), direction), truth, atol=2e-5)


@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_late_frame_may_still_leave_no_answer(value, rng, instruction_set):
    problem = replace(trained(rng), zero_infinity=True)
    problem.scores[300, 0, :RARE] = value
    assert_accurate(problem, *through_numpy(problem))


def test_real_speech_keeps_its_accuracy_with_a_clip_missing_from_its_text(speech, instruction_set):
    logits = np.concatenate([speech[f"logits_{i}"] for i in range(5)])
    problem = single(logits, np.concatenate([speech[f"labels_{i}"] for i in (0, 2, 3, 4)]))
    assert_accurate(problem, *through_numpy(problem))
