"""The classes that an utterance's paths can pass through: the blank and its own labels."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ctc_op._core.arrays import Array
from ctc_op._core.call import check
from ctc_op._core.inputs import Batch


class OwnClasses(NamedTuple):
    """All are int64. K is the most own classes that any utterance has."""

    classes: Array  # [N, K]: the blank, each label once, then the blank again to fill the row
    labels: Array  # [N, S], as places in those rows, and padded with 0
    label_counts: Array  # [N]

    def of(self, utterances: slice) -> OwnClasses:
        return OwnClasses(*(values[utterances] for values in self))


def own_classes(batch: Batch) -> OwnClasses:
    """For labels and lengths on the CPU. They are checked first, against the whole alphabet."""
    check(batch)
    _, utterances, alphabet = batch.scores.shape
    counts = batch.all_label_counts().astype(np.int64)
    utterance_of, live = batch.live_labels()

    # One sort finds the distinct labels of every utterance.
    pairs, pair_of = np.unique(utterance_of * alphabet + live, return_inverse=True)
    owners, distinct = np.divmod(pairs, alphabet)
    places = 1 + np.arange(len(pairs)) - np.searchsorted(owners, owners)
    blank = batch.options.blank % alphabet
    classes = np.full((utterances, 1 + places.max(initial=0)), blank, np.int64)
    classes[owners, places] = distinct
    is_live = np.arange(counts.max(initial=0)) < counts[:, None]
    labels = np.zeros(is_live.shape, np.int64)
    labels[is_live] = places[pair_of]
    return OwnClasses(classes, labels, counts)
