"""Times for a text as it was typed, which may leave speech out and hold words that nobody said."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterator
from operator import attrgetter, itemgetter

import numpy as np
from numpy.typing import ArrayLike

from ctc_op._core.arrays import Array
from ctc_op._core.call import check
from ctc_op._core.library import lib
from ctc_op.alignment.anchors import find_cuts, may_be_spoken
from ctc_op.alignment.items import NO_FRAMES, Heard, Item, make_items, make_lattice
from ctc_op.alignment.lines import line_confidences
from ctc_op.alignment.search import IN_GAP, IN_LABEL, Lattice, Path, Search
from ctc_op.alignment.wildcards import place_wildcards
from ctc_op.transcript.sentences import asides
from ctc_op.transcript.text_alignment import TextAlignment
from ctc_op.transcript.words import TextWord, seconds_per_frame
from ctc_op.vocabulary.scores import batch_for, one_utterance
from ctc_op.vocabulary.separator import subword_affix
from ctc_op.vocabulary.spelling import Encode
from ctc_op.vocabulary.vocabulary import VocabularyLike, resolver_of

_MOST_CHARACTERS = 2**23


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
    all_spoken: bool = False,
) -> TextAlignment:
    """When each word of `text` is said, which are not, and what speech the text leaves out.

    Args:
        logits: [T, A]. This and `from_logits` are as in `forced_align`.
        text: as typed, with its case, punctuation, accents and digits.
        vocabulary: a `Vocabulary`, or the tokens to make one of.
        blank: as for `Vocabulary`.
        separator: as for `Vocabulary`. Where the tokens leave them in doubt, the logits
            decide.
        frame_seconds: how long a frame lasts; 0.02 for wav2vec2. By default times are frames.
        encode: a function from a word to its classes, to spell with in place of our own speller. It
            gets each word in the vocabulary's case, without punctuation.
        all_spoken: whether the text is known to be said in full. Then every word that can be said
            gets a time, however badly the model hears it.
    """
    scores = one_utterance(logits)
    if not isinstance(text, str):
        raise TypeError(f"text must be a string, not a {type(text).__name__}")
    check_size(len(scores), text)
    seconds = seconds_per_frame(frame_seconds)
    resolver = resolver_of(vocabulary, blank, separator)
    if resolver.separator == "" and (affix := subword_affix(resolver.tokens.ordinary, 0.1)):
        raise ValueError(  # Most tokens would be out of reach, and the times merely poor.
            f"separator is '', but the vocabulary marks words with {affix!r}; "
            f"pass separator={affix!r}"
        )
    batch, roles = batch_for(resolver, scores, from_logits=from_logits)
    check(batch)
    speller, blank = resolver.speller(roles, encode), roles.blank

    typed = list(speller.words(text))
    every_item, heard = make_items(text, typed, speller), Heard(scores, blank, speller)
    if encode is None:
        heard.respell(every_item)
    search = Search(batch, speller.silent, speller.optional)
    is_near = may_be_spoken(make_lattice(every_item, blank), heard.labels, len(scores)) | all_spoken

    # A speaker's label or a direction would take its neighbours' speech, so it is left out at
    # first. It comes back if the model clearly heard it where they leave room.
    left_out = list(_asides(text, typed, every_item))
    items = _without(every_item, left_out, is_near)
    lattice = _place(items, search, heard, blank, all_spoken)
    unheard = [span for span in left_out if not _is_heard(span, every_item, heard, len(scores))]
    if len(unheard) < len(left_out):
        items = _without(every_item, unheard, is_near)
        lattice = _place(items, search, heard, blank, all_spoken)

    path = search.path
    classes = np.append(lattice.labels, blank)[np.where(path.states == IN_LABEL, path.places, -1)]
    place_wildcards(items, lattice.boundaries, path, all_spoken)
    words, unspoken, gaps = _words_and_gaps(typed, _without(every_item, unheard), path, seconds)
    confidences = line_confidences(text, [offset for offset, _ in typed], items, path)
    duration = len(scores) * seconds
    return TextAlignment(
        text, words, unspoken, gaps, duration, frame_seconds, classes, confidences, _blank=blank
    )


def check_size(frames: int, text: str) -> None:
    """Refuse a recording or a text that is past the limits."""
    for name, size, unit, limit in [
        ("the recording", frames, "frames", lib.CTC_OP_MAX_FRAMES),
        ("the text", len(text), "characters", _MOST_CHARACTERS),
    ]:
        if size > limit:
            raise ValueError(f"{name} has {size} {unit}; the limit is {limit}. Align it in parts")


def _place(items: list[Item], search: Search, heard: Heard, blank: int, is_forced: bool) -> Lattice:
    """Give the items their frames."""
    lattice = make_lattice(items, blank, is_forced)
    search.run(lattice, find_cuts(lattice, heard.labels, heard.frames))
    if not is_forced:
        search.look_again_at_skips(lattice)
    frames, counts = search.path.frames_between(lattice.boundaries)
    for item, (first, last) in zip(items, itertools.pairwise(counts.tolist()), strict=True):
        item.frames = frames[first:last] if first < last else NO_FRAMES
    return lattice


def _asides(text: str, typed: list[tuple[int, str]], items: list[Item]) -> Iterator[range]:
    """Which items each speaker's label or direction has. A part of a word, as in a[i], is none."""
    for start, end in asides(text):
        words = [bisect.bisect(typed, at, key=itemgetter(0)) - 1 for at in (start, end - 1)]
        (offset, _), (last_offset, last_word) = typed[words[0]], typed[words[1]]
        if not any(map(str.isalnum, text[offset:start] + last_word[end - last_offset :])):
            first = bisect.bisect_left(items, words[0], key=attrgetter("word"))
            yield range(first, bisect.bisect(items, words[1], key=attrgetter("word")))


def _without(items: list[Item], spans: list[range], among: Array | bool = True) -> list[Item]:
    is_kept = np.full(len(items), among)
    is_kept[list(itertools.chain.from_iterable(spans))] = False
    return list(itertools.compress(items, is_kept.tolist()))


def _is_heard(span: range, items: list[Item], heard: Heard, frames: int) -> bool:
    """Whether the model writes these items between the nearest spelled words that have times."""

    def nearest(indices: range) -> Item | None:
        near = (items[i] for i in indices[:20])
        return next((item for item in near if item.part.labels and len(item.frames)), None)

    before, after = nearest(range(span.start - 1, -1, -1)), nearest(range(span.stop, len(items)))
    start, end = before.frames[-1] + 1 if before else 0, after.frames[0] if after else frames
    return bool(before or after or len(span) == len(items)) and heard.has_most_of(
        (items[i].part for i in span), start, end
    )


def _words_and_gaps(
    typed: list[tuple[int, str]], items: list[Item], path: Path, seconds: float
) -> tuple[list[TextWord], list[TextWord], list[tuple[float, float]]]:
    """All words, those that were not spoken, and the stretches of speech that none covers."""
    words = [TextWord(word, offset, None, None, 0.0) for offset, word in typed]
    unspoken, starts, probabilities = [], [], path.probabilities.tolist()
    for index, group in itertools.groupby(items, lambda item: item.word):
        if not (frames := [t for item in group for t in item.frames.tolist()]):
            unspoken.append(words[index])
            continue
        (offset, word), start, end = typed[index], frames[0], frames[-1] + 1
        confidence = sum(map(probabilities.__getitem__, frames)) / len(frames)
        words[index] = TextWord(word, offset, start * seconds, end * seconds, confidence)
        starts.append(start)
        path.states[start:end] = IN_LABEL  # A gap between a word's parts belongs to the word.

    uncovered = np.flatnonzero(path.is_speech & (path.states == IN_GAP))
    stretches = np.split(uncovered, np.unique(np.searchsorted(uncovered, starts)))
    gaps = [(int(s[0]) * seconds, int(s[-1] + 1) * seconds) for s in stretches if len(s)]
    return words, unspoken, gaps
