"""The decoder's objective, by its definition in docs/decoding.md."""

import collections
import itertools
import re

import numpy as np

from tests.decoding.models import LN_10, word_scores
from tests.enumeration import collapse

PUNCTUATION = ".,«。"


def all_sequences(log_probs, blank=0):
    """ln P of every sequence of labels that has a path."""
    frames, classes = log_probs.shape
    paths = np.array(list(itertools.product(range(classes), repeat=frames)))
    scores = log_probs[np.arange(frames), paths].sum(axis=1)
    sequences = collections.defaultdict(list)
    for path, score in zip(paths.tolist(), scores.tolist(), strict=True):
        if score > -np.inf:
            sequences[tuple(collapse(path, blank))].append(score)
    return {labels: np.logaddexp.reduce(scores) for labels, scores in sequences.items()}


def text_of(labels, vocabulary, separator="|"):
    tokens = [vocabulary[label] for label in labels]
    if separator == "##":
        return " ".join(tokens).replace(" ##", "").removeprefix("##")
    if separator == "@@":
        return " ".join(tokens).replace("@@ ", "").removesuffix("@@")
    return " ".join("".join(tokens).replace(separator, " ").split())


def listed_form(word, listed, punctuation=PUNCTUATION):
    """What a written word stands for among `listed`, or None."""
    opening = len(word) - len(word.lstrip(punctuation))
    ends = range(len(word), len(word.rstrip(punctuation)) - 1, -1)
    forms = (word[start:end] for end in ends for start in (0, opening))
    return next((form for form in forms if form in listed), None)


def letters_of(word):
    return sum(character not in PUNCTUATION for character in word)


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


def shortest_words(text):
    """Each of 中 and 国 is a word, and so is each run of As, with the full stops next to them."""
    return re.findall("。*(?:[中国]|A+)。*|。+", text)


def divisions(text, listed):
    """Each way to divide a text into words, where only listed words join several shortest ones."""

    def ways(parts):
        if not parts:
            yield []
        for end in range(1, len(parts) + 1):
            if end == 1 or listed_form("".join(parts[:end]), listed):
                yield from (["".join(parts[:end]), *rest] for rest in ways(parts[end:]))

    for runs in itertools.product(*(ways(shortest_words(run)) for run in text.split())):
        yield list(itertools.chain(*runs))


def unspaced_terms(text, ngrams, lexicon, hotwords, **weights):
    """`word_terms` of the best division into words. A hotword counts in any division."""
    phrases = {" ".join(shortest_words(word)): bonus for word, bonus in hotwords.items()}
    free = dict.fromkeys(weights, 0)
    bonuses = word_terms(" ".join(shortest_words(text)), None, hotwords=phrases, **free)
    known = [*hotwords, *(word for (word,) in ngrams[0])] if ngrams else []
    listed = [*lexicon, *hotwords] if lexicon else known
    scores = [
        word_terms(" ".join(words), ngrams, hotwords=dict.fromkeys(hotwords, 0), **weights)
        for words in divisions(text, listed)
        if not lexicon or all(listed_form(word, listed) for word in words)
    ]
    return bonuses + max(scores, default=-np.inf)
