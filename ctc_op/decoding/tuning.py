"""Finds the `lm_weight` and `word_bonus` that make the fewest errors on a development set."""

from __future__ import annotations

import functools
import itertools
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from ctc_op._core.arrays import Array
from ctc_op._core.call import Resources
from ctc_op._core.inputs import Batch, as_scores
from ctc_op.decoding.handle import Handle
from ctc_op.decoding.word_errors import edit_distance, words_to_compare

MOST_DECODINGS = 150

# The initial grid search. A word's cost grows with `lm_weight`, and so does the bonus that offsets
# it, so the good settings lie along a line through the origin. The grid therefore gives the bonus
# as a share of an average word's weighted cost.
_WEIGHTS = (0.1, 0.2, 0.35, 0.5, 0.7, 1.0, 1.4, 2.0)
_SHARES = (-0.5, 0.0, 0.25, 0.5, 0.75, 1.0, 1.5, 2.25)
_LEAST_WORD_COST = 4.0  # nats; with a cheaper model the shares alone would span too few bonuses
_BONUSES_ALONE = (-8.0, -4.0, -2.0, -1.0, 0.0, 1.0, 2.0, 4.0, 8.0)  # with no weight on the model
# A local search then refines the best setting with each of these step sizes in turn, for as long as
# the errors fall.
_STEPS = ((1.4, 1.0), (1.2, 0.5), (1.1, 0.25))  # (factor for the weight, step for the bonus)


class Weights(NamedTuple):
    lm_weight: float
    word_bonus: float


def development_set(logits: Any, texts: Any) -> tuple[list[Array], list[str]]:
    if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
        raise TypeError(f"texts must be a list of strings, not a {type(texts).__name__}")
    utterances, texts = [as_scores(scores) for scores in _utterances(logits)], list(texts)
    for n, scores in enumerate(utterances):
        if scores.ndim != 2:
            raise ValueError(f"logits: utterance {n} has shape {scores.shape}, not [T, A]")
    if others := [text for text in texts if not isinstance(text, str)]:
        raise TypeError(f"texts must be strings, but one is {others[0]!r}")
    if len(utterances) != len(texts):
        raise ValueError(f"logits has {len(utterances)} utterances, but texts has {len(texts)}")
    if not any(character.isalnum() for text in texts for character in text):
        raise ValueError("texts has no words to tune on")
    return utterances, texts


def _utterances(logits: Any) -> Iterable[Any]:
    """An array of three axes is refused, since nothing says which of them counts the utterances."""
    is_array = getattr(logits, "ndim", 1) > 1
    if is_array or isinstance(logits, str) or not isinstance(logits, Iterable):
        raise TypeError("logits must be a list that has the [T, A] scores of each utterance")
    return logits


def best_weights(
    handle: Handle, batch: Batch, texts: Sequence[str], resources: Resources, progress: bool
) -> Weights:
    references = [words_to_compare(text, handle.speller.alphabet) for text in texts]

    @functools.cache  # Most settings give an utterance the same few texts.
    def errors_of(n: int, text: str) -> int:
        return edit_distance(references[n], words_to_compare(text, handle.speller.alphabet))

    def count_errors(weights: Weights) -> int:
        found = handle.with_numbers(weights._asdict()).decode(batch, 1, resources)
        return sum(errors_of(n, best[0].text if best else "") for n, best in enumerate(found))

    start = Weights(handle.numbers["lm_weight"], handle.numbers["word_bonus"])
    words = max(1, sum(map(len, references)))
    search = _Search(count_errors, start, words, is_shown=progress and sys.stderr is not None)
    try:
        if handle.model is None:
            search.try_all(start._replace(word_bonus=bonus) for bonus in _BONUSES_ALONE)
        else:
            cost = max(handle.word_cost, _LEAST_WORD_COST)
            search.try_all(Weights(w, share * w * cost) for w in _WEIGHTS for share in _SHARES)
            search.try_all(Weights(0.0, bonus) for bonus in _BONUSES_ALONE)
        for factor, step in _STEPS:
            search.descend(1 if handle.model is None else factor, step)
    finally:
        search.show(is_last=True)
    return search.best()


class _Search:
    """The settings that have been tried, with their errors."""

    def __init__(
        self, count_errors: Callable[[Weights], int], start: Weights, words: int, is_shown: bool
    ) -> None:
        self._count_errors, self._start, self._words = count_errors, start, words
        self._is_shown = is_shown
        self._errors = {start: count_errors(start)}

    def try_all(self, settings: Iterable[Weights]) -> None:
        for weight, bonus in settings:
            weights = Weights(round(weight, 3), round(bonus, 3))
            if weights not in self._errors and len(self._errors) < MOST_DECODINGS:
                self._errors[weights] = self._count_errors(weights)
                self.show()

    def descend(self, factor: float, step: float) -> None:
        """Try the best setting's neighbours, until none of them has fewer errors."""
        while True:
            weight, bonus = best = self.best()
            moves = itertools.product((1, 1 / factor, factor), (0, -step, step))
            self.try_all(Weights(weight * scale, bonus * scale + shift) for scale, shift in moves)
            if self._errors[self.best()] == self._errors[best]:
                return

    def best(self) -> Weights:
        """The setting with the fewest errors, preferring the starting one if it ties.

        A small development set gives many ties. Among those, the most central setting is chosen, as
        the likeliest to suit other data.
        """
        fewest = min(self._errors.values())
        if self._errors[self._start] == fewest:
            return self._start
        ties = [weights for weights, errors in self._errors.items() if errors == fewest]
        return min(ties, key=lambda weights: sum(_distance(weights, other) for other in ties))

    def show(self, is_last: bool = False) -> None:
        tried = len(self._errors)
        if not self._is_shown or not (is_last or tried % 10 == 0 or sys.stderr.isatty()):
            return  # A log gets only every tenth update.
        weight, bonus = best = self.best()
        before, now = (self._errors[weights] / self._words for weights in (self._start, best))
        line = (
            f"Tuning: {tried} of at most {MOST_DECODINGS} decodings; errors {before:.1%} before, "
            f"{now:.1%} with lm_weight={weight:g}, word_bonus={bonus:g}"
        )
        print(f"\r{line:<100}", end="\n" if is_last else "", file=sys.stderr, flush=True)


def _distance(a: Weights, b: Weights) -> float:
    """Roughly how much two settings differ in the score that they give a word, in nats."""
    return _LEAST_WORD_COST * abs(a.lm_weight - b.lm_weight) + abs(a.word_bonus - b.word_bonus)
