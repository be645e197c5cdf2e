"""The probability of every output, by trying every path."""

import itertools
from collections import defaultdict

import numpy as np

from tests.enumeration import collapse


def outputs_of(log_probs, blank=0):
    frames, classes = log_probs.shape
    outputs = defaultdict(float)
    for path in itertools.product(range(classes), repeat=frames):
        outputs[tuple(collapse(path, blank))] += np.exp(log_probs[range(frames), path].sum())
    return outputs


def log(probabilities):
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def small_scores(seed):
    """Up to five frames of four classes with some masked, a blank, and sequences of its labels."""
    rng = np.random.default_rng(seed)
    logits, blank = 3 * rng.standard_normal((seed % 6, 4)), seed % 4
    logits[:, 1:][rng.random((len(logits), 3)) < 0.1] = [-np.inf, -1e30][seed % 2]
    labels = [c for c in range(4) if c != blank]
    return logits, blank, [rng.choice(labels, rng.integers(6)).tolist() for _ in range(20)]
