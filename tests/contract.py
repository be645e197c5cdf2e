"""What every input gets, as tables that any front end or device can run.

A front end is a function from a `Problem` to `(costs, gradients)`, time first.
"""

import functools
import math
import zlib
from dataclasses import dataclass, field, replace

import numpy as np

from ctc_op.reference import ctc_ref

inf, nan = math.inf, math.nan


@dataclass
class Problem:
    scores: np.ndarray  # [T, N, A]
    labels: np.ndarray  # padded [N, S]
    frame_counts: np.ndarray
    label_counts: np.ndarray
    blank: int = 0
    from_logits: bool = True
    zero_infinity: bool = False
    delay_penalty: float = 0.0
    unnormalized: bool = True  # since most problems give random scores as log-probabilities

    @property
    def flat_labels(self):
        rows = [row[:count] for row, count in zip(self.labels, self.label_counts, strict=True)]
        return np.concatenate([self.labels.ravel()[:0], *rows])

    def astype(self, dtype):
        return replace(self, scores=self.scores.astype(dtype))

    def only(self, n):
        """Utterance n as a batch of its own, without padding."""
        frames, labels = self.frame_counts[n : n + 1], self.label_counts[n : n + 1]
        return replace(
            self,
            scores=self.scores[: frames[0], n : n + 1].copy(),
            labels=self.labels[n : n + 1, : labels[0]],
            frame_counts=frames,
            label_counts=labels,
        )

    @functools.cached_property
    def reference(self):
        costs, gradients = ctc_ref(
            self.scores,
            self.labels,
            self.frame_counts,
            self.label_counts,
            blank=self.blank,
            length_unit="frames",
            from_logits=self.from_logits,
            delay_penalty=self.delay_penalty,
        )
        return np.where(self.zero_infinity & (costs == inf), 0, costs), gradients


def single(rows, labels, **options):
    """One utterance."""
    scores = np.array(rows, np.float32)[:, None]
    padded = np.array(labels, np.int64)[None]
    return Problem(scores, padded, np.array([len(scores)]), np.array([len(labels)]), **options)


def random_problem(frames, labels, classes, utterances, *, ragged=True, seed=0, **options):
    """Normal scores and feasible labels, a fifth of them repeats. Utterance 0 is the longest."""
    rng = np.random.default_rng([seed, frames, labels, classes, utterances])
    others = np.delete(np.arange(classes), options.get("blank", 0))
    padded = rng.choice(others, (utterances, labels))
    for i in range(1, labels):
        padded[:, i] = np.where(rng.random(utterances) < 0.2, padded[:, i - 1], padded[:, i])
    frame_counts, label_counts = np.full(utterances, frames), np.full(utterances, labels)
    if ragged:
        frame_counts[1:] = rng.integers(0, frames + 1, utterances - 1)
        label_counts[1:] = rng.integers(0, labels + 1, utterances - 1)
    needed = np.cumsum(1 + (np.diff(padded, prepend=-1) == 0), axis=1)
    label_counts = np.minimum(label_counts, (needed <= frame_counts[:, None]).sum(axis=1))
    scores = rng.standard_normal((frames, utterances, classes), np.float32)
    return Problem(scores, padded, frame_counts, label_counts, **options)


def an_alignment(labels, frames, rng, blank=0):
    """A random path of this many frames that spells `labels`."""
    states = np.full(2 * len(labels) + 1, blank)
    states[1::2] = labels
    durations = np.arange(len(states)) % 2
    durations[2:-1:2] = np.diff(labels) == 0
    durations += rng.multinomial(frames - durations.sum(), np.full(len(states), 1 / len(states)))
    return np.repeat(states, durations)


def assert_accurate(problem, costs, gradients=None, tolerance=None):
    """The promised accuracy for the problem's dtype, against the float64 reference."""
    true_costs, true_gradients = problem.reference
    is_double = problem.scores.dtype == np.float64
    assert costs.dtype == (np.float64 if is_double else np.float32)
    finite = np.isfinite(true_costs)
    np.testing.assert_array_equal(costs[~finite], true_costs[~finite])
    size, frames = np.abs(true_costs[finite]), problem.frame_counts[finite]
    allowed = 1e-9 * np.maximum(size, 1) if is_double else 1e-6 * size + 1e-7 * frames
    error = np.abs(costs[finite] - true_costs[finite])
    assert (error <= allowed).all(), f"loss errors {error}, allowed {allowed}"
    assert not (problem.from_logits and not problem.delay_penalty and (costs < 0).any())
    if gradients is None:
        return

    assert gradients.dtype == problem.scores.dtype
    assert gradients.shape == problem.scores.shape
    if tolerance is None:
        tolerance = 1e-9 if is_double else 1e-5 if len(gradients) <= 5000 else 3e-5
    ulp = {"float16": 2.0**-10, "bfloat16": 2.0**-7}.get(gradients.dtype.name, 0)
    gradients = gradients.astype(np.float64)
    np.testing.assert_array_equal(np.isnan(gradients), np.isnan(true_gradients))
    gradients, true_gradients = np.nan_to_num(gradients), np.nan_to_num(true_gradients)
    binade = np.ldexp(0.5, np.frexp(true_gradients)[1]) * (true_gradients != 0)
    excess = np.abs(gradients - true_gradients) - ulp * binade
    assert excess.max(initial=0) <= tolerance, f"gradient error {excess.max()}"
    assert np.abs(gradients).max(initial=0) <= 1
    is_padding = np.arange(len(gradients))[:, None] >= problem.frame_counts
    assert not gradients[is_padding | (true_costs == inf)].any()


def assert_same_bits(actual, expected):
    for a, b in zip(actual, expected, strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        assert a.tobytes() == b.tobytes()


@dataclass
class Answer:
    """A problem and what it must give. What is not stated here is the reference's."""

    problem: Problem
    costs: list | None = None
    rows: list | None = None  # the first utterance's gradient
    infeasible: list = field(default_factory=list)
    tolerance: float | None = None

    def check(self, costs, gradients):
        assert_accurate(self.problem, costs, gradients, self.tolerance)
        if self.costs is not None:
            np.testing.assert_allclose(costs, self.costs, rtol=1e-6, atol=2e-7)
        if self.rows is not None:
            np.testing.assert_allclose(gradients[:, 0], self.rows, atol=2e-7)


TWO_FRAMES = np.array([[0.1, 0.6, 0.1, 0.1, 0.1], [0.1, 0.1, 0.6, 0.1, 0.1]])
TWO_FRAMES_LOG_SOFTMAX = TWO_FRAMES - np.log(np.exp(TWO_FRAMES).sum(axis=1, keepdims=True))
_TWO_FRAMES_GRADIENT = np.where(TWO_FRAMES > 0.5, -0.7081249, 0.1770312)


def _spoiled(value, where, classes=7, **options):
    """Three utterances, with `value` put at scores[where] of the middle one."""
    problem = random_problem(20, 4, classes, 3, ragged=False, **options)
    problem.labels[1] = [1, 2, 2, 3]
    problem.scores[:, 1][where] = value
    return problem


def _with_junk_in_the_padding():
    problem = random_problem(12, 4, 6, 4, ragged=False)
    problem.frame_counts[:], problem.label_counts[:] = [12, 9, 7, 0], [1, 2, 3, 0]
    problem.scores[9:, 1], problem.scores[7:, 2], problem.scores[:, 3] = nan, inf, -inf
    problem.labels[0, 1:], problem.labels[1, 2:], problem.labels[2, 3:] = -1, -100, 0
    problem.labels[3] = 2**31 - 1
    return problem


def _empty(frames, utterances):
    nothing = np.zeros(utterances, np.int64)
    scores = np.zeros((frames, utterances, 3), np.float32)
    return Problem(scores, np.zeros((utterances, 0), np.int64), nothing, nothing)


def _identical_frames(frames, count, spread, seed):
    row = spread * np.random.default_rng(seed).standard_normal(29)
    return Answer(single(np.tile(row, (frames, 1)), 1 + np.arange(count) % 28))


def _no_path(problem, utterance=0):
    return Answer(problem, infeasible=[utterance])


_third = math.log(1 / 3)

ANSWERS = {
    "two frames": Answer(single(TWO_FRAMES, [1, 2]), [2.4628584], _TWO_FRAMES_GRADIENT),
    "two frames, log-softmax as logits": Answer(
        single(TWO_FRAMES_LOG_SOFTMAX, [1, 2]), [2.4628584], _TWO_FRAMES_GRADIENT
    ),
    "two frames, log-probabilities": Answer(
        single(TWO_FRAMES_LOG_SOFTMAX, [1, 2], from_logits=False), [2.4628584]
    ),
    "no labels": Answer(single(np.zeros((3, 3)), []), [3.295837], [[-2 / 3, 1 / 3, 1 / 3]] * 3),
    "only the blank class": Answer(single(np.zeros((3, 1)), []), [0], [[0]] * 3),
    "no frames and no labels": Answer(_empty(0, 2), [0, 0]),
    "empty batch": Answer(_empty(4, 0), []),
    "below float32's smallest": Answer(single([[0, -200]], [1]), [200], [[1, -1]]),
    "never negative": Answer(single([[0, 17]] * 2, [1]), [0]),
    "masked class": Answer(single([[0, 0, -inf]] * 2, [1]), [0.287682], [[1 / 6, -1 / 6, 0]] * 2),
    "masked blank": Answer(single([[-inf, 0, 0]] * 2, [1]), [math.log(4)], [[0, -0.5, 0.5]] * 2),
    "forced through -1e4": Answer(single([[0, -1e4]] * 2, [1]), [1e4 - math.log(2)]),
    "forced through -1e9": Answer(single([[0, -1e9]] * 2, [1]), [1e9]),
    "forced twice through -1e4": Answer(_spoiled(-1e4, np.s_[:, 2])),
    "forced twice through -1e9": Answer(_spoiled(-1e9, np.s_[:, 2])),
    "forced through -1e9, many classes": Answer(_spoiled(-1e9, np.s_[:, 2], classes=70)),
    "forced through -3e6": Answer(_spoiled(-3e6, np.s_[:, 1])),
    "a frame all -1e9": Answer(_spoiled(-1e9, 5)),
    "-1e10 is -inf": _no_path(single([[0, -1e10]], [1])),
    "-1e10 is -inf beside a low peak": _no_path(single([[-9e9, -1e10]], [1])),
    "1e10 below the peak is -inf": _no_path(single([[2e10, 0]], [1])),
    "float32's extremes": Answer(single([[-3.4e38, 3.4e38]], [1]), [0], [[0, 0]]),
    "a frame all float32's lowest": _no_path(_spoiled(-3.4e38, 5), 1),
    "log-probabilities": Answer(
        single([[_third] * 3] * 2, [1], from_logits=False), [-_third], [[-1 / 3, -2 / 3, 0]] * 2
    ),
    "unnormalised log-probabilities": Answer(
        single([[2] * 3] * 2, [1], from_logits=False), [_third - 4], [[-1 / 3, -2 / 3, 0]] * 2
    ),
    "a log-probability far below its peak": Answer(
        single([[2e10, -1]], [1], from_logits=False), [1], [[0, -1]]
    ),
    "junk in the padding": Answer(_with_junk_in_the_padding()),
    "too short": Answer(single(np.zeros((2, 3)), [1, 1]), [inf], np.zeros((2, 3)), [0]),
    "too short, zero_infinity": Answer(
        single(np.zeros((2, 3)), [1, 1], zero_infinity=True), [0], np.zeros((2, 3)), [0]
    ),
    "more labels than frames": _no_path(single(np.zeros((2, 3)), [1, 2] * 40)),
    "labels but no frames": _no_path(single(np.zeros((0, 3)), [1])),
    "every path masked": _no_path(_spoiled(-inf, np.s_[:, 2]), 1),
    "every path masked, zero_infinity": _no_path(
        _spoiled(-inf, np.s_[:, 2], zero_infinity=True), 1
    ),
    "a frame all -inf": _no_path(_spoiled(-inf, 5), 1),
    "a frame all -inf, log-probabilities": _no_path(_spoiled(-inf, 5, from_logits=False), 1),
    "NaN on a label": Answer(_spoiled(nan, np.s_[5, 2])),
    "NaN on another class": Answer(_spoiled(nan, np.s_[19, 69], classes=70)),
    "NaN in log-probabilities": Answer(_spoiled(nan, np.s_[0, 6], from_logits=False)),
    "NaN, zero_infinity": Answer(_spoiled(nan, 3, zero_infinity=True)),
    "NaN and too short": Answer(single([[0, nan, 0]], [1, 2]), [nan]),
    "+inf": Answer(_spoiled(inf, np.s_[5, 6])),
    "+inf in log-probabilities": Answer(_spoiled(inf, np.s_[5, 6], from_logits=False)),
    "blank in the middle": Answer(random_problem(30, 8, 7, 3, blank=3)),
    "blank last": Answer(random_problem(30, 8, 40, 3, blank=-1)),
    "1,000 identical frames": _identical_frames(1000, 1, 1e-6, 6),
    "5,000 identical frames": _identical_frames(5000, 1, 1e-6, 6),
    "5,000 identical frames, 30 labels": _identical_frames(5000, 30, 1e-2, 3),
    "640 labels": Answer(random_problem(900, 640, 9, 1)),
}


def _masked(value):
    def mask(scores, labels, rng):
        hidden = rng.random(scores.shape) < 0.3
        hidden[np.arange(len(scores)), an_alignment(labels, len(scores), rng)] = False
        return np.where(hidden, value, scores)

    return mask


def _confident(scores, labels, rng):
    scores[np.arange(len(scores)), an_alignment(labels, len(scores), rng)] += 20
    return scores


def _blank(scores):
    return np.arange(scores.shape[1]) == 0


# From normal [T, A] scores and their labels to scores of each kind; and its gradient's tolerance.
KINDS = {
    "normal": (lambda x, y, rng: x, None),
    "times 10": (lambda x, y, rng: x * 10, None),
    "dominant blank": (lambda x, y, rng: x + 12 * _blank(x), None),
    "dominant blank, no noise": (lambda x, y, rng: 0 * x + 12 * _blank(x), None),
    "all equal": (lambda x, y, rng: 0 * x + 0.3, None),
    "confident and right": (_confident, None),
    "confident and wrong": (lambda x, y, rng: _confident(x, rng.permutation(y)[1:], rng), None),
    "offset 1e4": (lambda x, y, rng: x * 10 + 1e4, None),
    "offset -1e6": (lambda x, y, rng: x - 1e6, None),
    "-inf masks": (_masked(-inf), None),
    "-1e9 masks": (_masked(-1e9), None),
    "times 100": (lambda x, y, rng: x * 100, 1e-4),
    "times 1e4": (lambda x, y, rng: x * 1e4, 1e-3),
}


@functools.cache
def of_kind(kind, frames, labels, classes):
    """The Answer for one utterance with scores of a kind in KINDS."""
    transform, tolerance = KINDS[kind]
    problem = random_problem(frames, labels, classes, 1)
    rng = np.random.default_rng(zlib.crc32(kind.encode()))
    problem.scores[:, 0] = transform(problem.scores[:, 0], problem.flat_labels, rng)
    return Answer(problem, tolerance=tolerance)


def _wrong(field_name, index, value):
    problem = random_problem(10, 3, 5, 2, ragged=False)
    values = getattr(problem, field_name).astype(np.int64 if type(value) is int else type(value))
    values[index] = value
    return replace(problem, **{field_name: values})


# A problem that must be a ValueError, the field whose argument it names, and the rest as a pattern.
REFUSALS = {
    "negative label": (_wrong("labels", (1, 2), -7), "labels", "utterance 1 has -7 .*negative"),
    "live -1": (_wrong("labels", (1, 0), -1), "labels", "utterance 1 has -1 .*padding"),
    "live -100": (_wrong("labels", (0, 2), -100), "labels", "utterance 0 has -100 .*padding"),
    "label at A": (_wrong("labels", (1, 1), 5), "labels", "utterance 1 has 5 .*5 classes"),
    "blank as a label": (_wrong("labels", (1, 1), 0), "labels", "utterance 1 has 0 .*the blank"),
    "fractional label": (_wrong("labels", (1, 1), 1.5), "labels", r"utterance 1 has 1\.5 .*whole"),
    "NaN label": (_wrong("labels", (1, 1), nan), "labels", "utterance 1 has nan"),
    "label that wraps": (_wrong("labels", (1, 1), 2**32 + 1), "labels", "1 has 4294967297"),
    "negative frames": (
        _wrong("frame_counts", 1, -1),
        "frame_counts",
        "utterance 1 .*-1.*negative",
    ),
    "too many frames": (_wrong("frame_counts", 1, 11), "frame_counts", "utterance 1 .*11.* 10"),
    "frames that wrap": (_wrong("frame_counts", 0, 2**32 + 5), "frame_counts", "0 .*4294967301"),
    "fractional frames": (_wrong("frame_counts", 1, 7.5), "frame_counts", r"utterance 1 has 7\.5"),
    "negative labels": (
        _wrong("label_counts", 1, -2),
        "label_counts",
        "utterance 1 .*-2.*negative",
    ),
    "too many labels": (_wrong("label_counts", 1, 4), "label_counts", "utterance 1 .*4.* 3"),
    "labels that wrap": (_wrong("label_counts", 1, 2**32 + 1), "label_counts", "1 .*4294967297"),
    "blank at A": (replace(_wrong("labels", 0, 1), blank=5), "blank", "is 5.* 5 classes"),
    "blank below -1": (replace(_wrong("labels", 0, 1), blank=-2), "blank", "is -2"),
}
