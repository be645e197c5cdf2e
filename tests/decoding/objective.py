"""The decoder's objective, by its definition in docs/decoding.md."""

import collections
import itertools

import numpy as np

from tests.decoding.models import LN_10, word_scores
from tests.enumeration import collapse

MARKS = ".,«"


def all_readings(log_probs, blank=0):
    """ln P of every sequence of labels that has a path."""
    frames, classes = log_probs.shape
    paths = np.array(list(itertools.product(range(classes), repeat=frames)))
    scores = log_probs[np.arange(frames), paths].sum(axis=1)
    readings = collections.defaultdict(list)
    for path, score in zip(paths.tolist(), scores.tolist(), strict=True):
        if score > -np.inf:
            readings[tuple(collapse(path, blank))].append(score)
    return {labels: np.logaddexp.reduce(scores) for labels, scores in readings.items()}


def text_of(labels, vocabulary, separator="|"):
    tokens = [vocabulary[label] for label in labels]
    if separator == "##":
        return " ".join(tokens).replace(" ##", "").removeprefix("##")
    return " ".join("".join(tokens).replace(separator, " ").split())


def listed_form(word, listed, marks=MARKS):
    """What a written word stands for among `listed`, or None."""
    opening = len(word) - len(word.lstrip(marks))
    ends = range(len(word), len(word.rstrip(marks)) - 1, -1)
    forms = (word[start:end] for end in ends for start in (0, opening))
    return next((form for form in forms if form in listed), None)


def letters_of(word):
    return sum(character not in MARKS for character in word)


def token_terms(tokens, text, ngrams, *, lm_weight, word_bonus, unknown_word_penalty, **_):
    """All of the objective but its CTC term, for a model that scores `tokens`."""
    unknown = sum((token,) not in ngrams[0] for token in tokens)
    total = lm_weight * sum(word_scores(ngrams, tokens)) - unknown_word_penalty * unknown
    return total + word_bonus * sum(letters_of(word) > 0 for word in text.split())


def word_terms(
    text,
    ngrams,
    *,
    lm_weight,
    word_bonus,
    unknown_word_penalty,
    unknown_letter_penalty,
    sentence_boundaries=True,
    hotwords=None,
):
    """All of the objective but its CTC term. `hotwords` maps each to its bonus."""
    written, hotwords = text.split(), hotwords or {}
    hot = " ".join(hotwords).split()
    total = word_bonus * sum(letters_of(word) > 0 for word in written)
    words = [listed_form(w, hot) for w in written if letters_of(w) or listed_form(w, hot)]
    for phrase, bonus in hotwords.items():
        wanted = phrase.split()
        total += bonus * sum(words[i : i + len(wanted)] == wanted for i in range(len(words)))
    if ngrams is None:
        return total
    known = [word for (word,) in ngrams[0]]
    written = [word for word in written if letters_of(word) or listed_form(word, known)]
    scores = word_scores(ngrams, [listed_form(w, known) for w in written], sentence_boundaries)
    for word, score in itertools.zip_longest(written, scores):
        if word is None or listed_form(word, known):
            total += lm_weight * score
        elif listed_form(word, hot):
            total += lm_weight * max(score, -7 * LN_10)
        else:
            total += lm_weight * score - unknown_word_penalty
            total -= unknown_letter_penalty * letters_of(word)
    return total
