import gc
import weakref

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ctc_op import PrefixScorer, reference
from tests.enumeration import log_softmax
from tests.scoring.oracle import log, outputs_of, small_scores


@pytest.mark.parametrize("options", [{}, {"from_logits": False, "unnormalized": True}])
def test_scores_equal_the_enumeration_of_all_paths(instruction_set, options):
    for seed in range(18):
        logits, blank, prefixes = small_scores(seed)
        outputs = outputs_of(logits if options else log_softmax(logits), blank)
        labels = [c for c in range(4) if c != blank]

        def starting_with(prefix, outputs=outputs):
            return sum(p for output, p in outputs.items() if output[: len(prefix)] == prefix)

        scorer = PrefixScorer(logits, blank=blank - 4 * (blank == 3), **options)
        for some in prefixes[:7], prefixes, prefixes[::-3]:
            expected = [[starting_with((*prefix, c)) for c in labels] for prefix in some]
            assert_allclose(scorer.score(some, labels), log(expected), atol=1e-12)
            expected = [outputs.get(tuple(prefix), 0) for prefix in some]
            assert_allclose(scorer.complete(some), log(expected), atol=1e-12)


@pytest.mark.parametrize("scale", [1, 50])
def test_it_stays_accurate_over_thousands_of_frames(instruction_set, rng, scale):
    logits = (scale * rng.standard_normal((2501, 6))).astype(np.float32)
    labels = rng.integers(1, 6, 300).tolist()
    scorer, prefixes = PrefixScorer(logits), [[], labels[:1], labels[:-1], labels]
    complete = scorer.complete(prefixes)
    for prefix, score in zip(prefixes, complete, strict=True):
        [cost], _ = reference.ctc_ref(logits[:, None], prefix, [100], [len(prefix)])
        assert_allclose(-score, cost, rtol=1e-12)
    # An output that starts with a prefix either ends there or goes on with some label.
    parts = np.logaddexp(np.logaddexp.reduce(scorer.score(prefixes, range(1, 6)), 1), complete)
    assert_allclose(parts[0], 0, atol=1e-10)
    assert_allclose(parts[3], scorer.score([labels[:-1]], labels[-1:])[0, 0], rtol=1e-12)


def test_the_bits_do_not_depend_on_earlier_calls(instruction_set, rng):
    logits = rng.standard_normal((90, 40))
    scorer, beam = PrefixScorer(logits), [[]] * 11
    for _ in range(30):
        candidates = rng.integers(1, 40, (11, 5))
        found = scorer.score(beam, candidates)
        assert_array_equal(found[3:4], PrefixScorer(logits).score(beam[3:4], candidates[3]))
        beam = [[*beam[b], *candidates[b, : rng.integers(3)]] for b in rng.integers(11, size=11)]


@pytest.mark.parametrize(("width", "calls"), [(3, 1), (300, 1), (70, 70)])
def test_a_search_extends_the_last_steps_states_and_keeps_few(rng, monkeypatch, width, calls):
    scorer = PrefixScorer(rng.standard_normal((100, 5)))
    added, alive, run = [], weakref.WeakValueDictionary(), PrefixScorer._run

    def watched(self, plan, candidates):
        added.append(len(plan.new_labels))
        alive.update({id(state): state for state in plan.states})
        return run(self, plan, candidates)

    monkeypatch.setattr(PrefixScorer, "_run", watched)
    beam = rng.integers(1, 5, (width, 1))
    for _ in range(80):
        for some in np.array_split(beam, calls):
            scorer.score(some, [1, 2])
        scorer.complete(beam[:2])
        beam = np.hstack([beam[rng.integers(width, size=width)], rng.integers(1, 5, (width, 1))])
        assert len(alive) <= 4 * max(width, 32)
    assert max(added) <= width // calls


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, ">f8"])
def test_any_dtype_and_layout_is_read_and_copied(rng, dtype):
    logits = rng.standard_normal((7, 20)).astype(dtype).T
    expected = PrefixScorer(logits.astype(np.float64)).score([[1], [2, 2]], [2, 3])
    scorer = PrefixScorer(logits)
    logits[...] = 0
    del logits
    gc.collect()
    assert_array_equal(scorer.score([[1], [2, 2]], [2, 3]), expected)


def test_prefixes_may_have_any_form(rng):
    scorer = PrefixScorer(rng.standard_normal((9, 5)))
    forms = [
        np.array([[1.0, 2], [3, 4]]),
        [range(1, 3), np.array([3, 4], np.uint8)],
        [[np.array(1), 2], (3, np.int32(4))],
    ]
    expected = PrefixScorer(scorer._batch.scores.array()[:, 0]).score([[1, 2], [3, 4]], [1, 2])
    for prefixes in forms:
        assert_array_equal(scorer.score(prefixes, np.array([1.0, 2])), expected)
    assert scorer.score([], [1, 2]).shape == (0, 2)
    assert scorer.score([[]], []).shape == (1, 0)
    assert scorer.score(np.zeros((3, 0), int), [1]).shape == (3, 1)


@pytest.mark.parametrize(
    ("prefixes", "candidates", "message"),
    [
        ([[1], [2, 0]], [1], "prefixes: prefix 1 has 0 at position 1, which is the blank"),
        ([[1, 5]], [1], "prefix 0 has 5 at position 1, which is outside the 5 classes"),
        ([[-1]], [1], "which is negative"),
        ([[1.5]], [1], "not a whole number"),
        ([[2**70]], [1], "outside"),
        ([1, 2], [1], r"pass \[labels\]"),
        ([[[1]]], [1], "not a flat sequence"),
        ([[1, [1]]], [1], "prefixes cannot be read"),
        ([[1], [2]], [[1, 2], [3, 0]], "candidates: prefix 1 has 0 at position 1, .* the blank"),
        ([[1]], [5], "candidates: .* outside"),
        ([[1]], [-1], "candidates: .* negative"),
        ([[1]], [[1], [2]], r"candidates must be \[C\], or \[1, C\]"),
    ],
)
def test_bad_labels_are_refused_and_leave_nothing_behind(rng, prefixes, candidates, message):
    logits = rng.standard_normal((9, 5))
    scorer = PrefixScorer(logits)
    with pytest.raises(ValueError, match=message):
        scorer.score(prefixes, candidates)
    assert_array_equal(scorer.complete([[1], [2]]), PrefixScorer(logits).complete([[1], [2]]))
