"""Times for a text as it was typed, which may leave speech out and hold words that nobody said."""

from __future__ import annotations

import dataclasses
import itertools
import math

import numpy as np
from numpy.typing import ArrayLike

from ctc_op._core.call import check
from ctc_op._core.inputs import Names, as_scores, make_batch
from ctc_op._core.views import view_of
from ctc_op._pairing import batch_for
from ctc_op._warnings import warn
from ctc_op.alignment.search import IN_GAP, IN_LABEL, Costs, Item, Path, best_path
from ctc_op.alignment.wildcards import place_wildcards
from ctc_op.text.letters import width
from ctc_op.text.sentences import ends_sentence, is_abbreviation, line_breaks
from ctc_op.text.spelling import Encode, Part, Speller
from ctc_op.text.transcript import TextAlignment
from ctc_op.text.vocabulary import Vocabulary, VocabularyLike
from ctc_op.text.words import TextWord, seconds_per_frame

_SKIP_COST_PER_CHARACTER = 0.1
# Texts and recordings mostly part ways between sentences. These nats settle the close calls, such
# as which of two sentences that begin alike was spoken.
_BETWEEN_SENTENCES, _BETWEEN_WORDS, _INSIDE_WORD = 0.0, 2.0, 6.0


def align_text(
    logits: ArrayLike,
    text: str,
    vocabulary: VocabularyLike,
    *,
    blank: int | None = None,
    separator: str | None = None,
    frame_seconds: float | None = None,
    from_logits: bool = True,
    encode: Encode | None = None,
) -> TextAlignment:
    """When each word of `text` is said, which are not, and what speech the text leaves out.

    Args:
        logits: [T, A]. This, `blank` and `from_logits` are as in `forced_align`.
        text: as typed, with its case, punctuation, accents and digits.
        vocabulary: each class's token, or a mapping from token to class as `get_vocab()` gives.
        separator: as in `Alignment.words`. With "", for scripts without spaces, each token of the
            text is a word. Otherwise the words are those of `text.split()`.
        frame_seconds: how long a frame lasts; 0.02 for wav2vec2. By default times are frames.
        encode: the tokenizer of a subword model, as a function from a word to its classes. It gets
            each word in the vocabulary's case, without punctuation. By default a word is spelled
            with the longest tokens that fit.
    """
    scores = as_scores(logits)
    if scores.ndim != 2:
        raise ValueError(f"logits must be one utterance, [T, A], but its shape is {scores.shape}")
    if not isinstance(text, str):
        raise TypeError(f"text must be a string, not a {type(text).__name__}")
    seconds = seconds_per_frame(frame_seconds)
    tokens = Vocabulary(vocabulary, separator, blank)
    check(batch := batch_for(tokens, scores, from_logits=from_logits))
    view, options, blank = view_of(scores), batch.options, batch.options.blank

    if (mark := tokens.subword_mark) and (tokens.advice_on_separator() or not tokens.separator):
        raise ValueError(  # Most tokens would be out of reach, and the times merely poor.
            f"separator is {separator!r}, but the vocabulary marks words with {mark!r}; "
            f"pass separator={mark!r}"
        )
    speller = Speller(tokens, scores.shape[1], encode)
    pieces = list(speller.words(text))
    items = _items(text, pieces, speller)
    spellings = [item.part.labels or (blank,) for item in items]  # The blank is the wildcard.
    places = np.cumsum([0, *map(len, spellings)])
    tolls, distances = np.full(places[-1] + 1, np.inf), np.zeros(places[-1] + 1)
    tolls[places] = [*(item.toll for item in items), _BETWEEN_SENTENCES]
    distances[places[1:]] = [_SKIP_COST_PER_CHARACTER * len(item.part.text) for item in items]
    labels = np.fromiter(itertools.chain.from_iterable(spellings), np.int32)
    batch = make_batch(view, labels, None, None, options, Names(labels="text"))
    path = best_path(batch, tolls, distances.cumsum(), speller.silent, _costs(items))

    on_labels = np.flatnonzero(path.states == IN_LABEL)
    edges = np.searchsorted(path.places[on_labels], places)
    for item, (first, last) in zip(items, itertools.pairwise(edges), strict=True):
        item.frames = on_labels[first:last]
    place_wildcards(items, places, path)
    classes = np.where(path.states == IN_LABEL, np.append(labels, blank)[path.places], blank)
    found = _result(text, pieces, items, path, seconds)
    return dataclasses.replace(found, frame_seconds=frame_seconds, path=classes)


def _items(text: str, pieces: list[tuple[int, str]], speller: Speller) -> list[Item]:
    items: list[Item] = []
    for index, (offset, piece) in enumerate(pieces):
        if not (parts := speller.parts(piece)):
            continue
        if not speller.alphabet.has("."):  # Such a model hears "Mr." as MISTER.
            parts = tuple(Part(p.text, ()) if is_abbreviation(p.text) else p for p in parts)
        toll = _BETWEEN_SENTENCES
        if items:
            before = text[pieces[items[-1].word][0] : offset]
            if not (line_breaks(before) or ends_sentence(before, piece)):
                toll = _BETWEEN_WORDS
        items += [Item(part, index, _INSIDE_WORD if i else toll) for i, part in enumerate(parts)]
    foreign = [i.part.text for i in items if not i.part.labels and i.part.text.isalpha()]
    if sum(map(len, foreign)) > max(20, sum(len(item.part.text) for item in items) / 2):
        warn(
            f"the vocabulary cannot spell most of the text, starting with {foreign[0][:20]!r}, "
            "so its times are guesses; is the model for this language?",
            UserWarning,
        )
    return items


def _costs(items: list[Item]) -> Costs:
    """The defaults suit letters. With longer tokens a sentence has fewer frames of speech, which
    would not pay for the skips and gaps around it. So those cost less, down to a half.
    """
    spelled = [item.part for item in items if item.part.labels]
    labels = sum(len(part.labels) for part in spelled)
    letters_per_label = width("".join(part.text for part in spelled)) / max(1, labels)
    costs, divisor = Costs(), min(max(1.0, math.sqrt(letters_per_label)), 2.0)
    return costs._replace(skip=costs.skip / divisor, gap=costs.gap / divisor)


def _result(
    text: str, pieces: list[tuple[int, str]], items: list[Item], path: Path, seconds: float
) -> TextAlignment:
    words = [TextWord(piece, offset, None, None, 0.0) for offset, piece in pieces]
    unspoken, starts = [], []
    for index, group in itertools.groupby(items, lambda item: item.word):
        frames = np.concatenate([item.frames for item in group])
        if not len(frames):
            unspoken.append(words[index])
            continue
        start, end = int(frames[0]), int(frames[-1]) + 1
        confidence = float(path.probabilities[frames].mean())
        words[index] = words[index]._replace(
            start=start * seconds, end=end * seconds, confidence=confidence
        )
        starts.append(start)
        path.states[start:end] = IN_LABEL  # A gap between a word's parts belongs to the word.

    uncovered = np.flatnonzero(path.is_speech & (path.states == IN_GAP))
    stretches = np.split(uncovered, np.unique(np.searchsorted(uncovered, starts)))
    untranscribed = [(int(s[0]) * seconds, int(s[-1] + 1) * seconds) for s in stretches if len(s)]
    return TextAlignment(text, words, unspoken, untranscribed, len(path.states) * seconds)
