"""Times for a text as it was typed, which may leave speech out and hold words that nobody said.

The modules share these terms:

unit       a word, or a part of one between punctuation, which is spoken or skipped as a whole
wildcard   a unit without labels, such as a number that the model cannot spell; it fits any speech
place      a position in the text's labels: place i is just before label i
gap        a state of the search that takes speech which the text does not cover
skip       a move of the search that jumps over units which were not spoken
cut        a place and a frame that the path must go through; cuts divide the search into pieces
deficit    how many nats less likely a class is than its frame's likeliest class
aside      a speaker's label, a direction such as [music], or punctuation that stands alone

Each stage takes values and returns new ones:

greedy.py      the greedy transcript, which is the likeliest class of each frame
units.py       the text as a list of units, each with its labels or as a wildcard
lattice.py     those units as the lattice that is searched
placement.py   the frames of each unit, from:
  anchors.py     cuts at runs of labels that the text shares with the greedy transcript
  probes.py      further cuts where anchors are far apart, by searching short stretches of speech
  search.py      the best path between two cuts
  windows.py     a good path between two cuts that are still far apart, with matches.py
  skips.py       a second search around each skip
revision.py    the units that need another search, such as a number that was said in words
wildcards.py   the frames of the units that could not be spelled
result.py      the TextAlignment, with confidence.py and numbers.py for its lines
"""

from __future__ import annotations

import itertools

from numpy.typing import ArrayLike

from ctc_op._core.call import check
from ctc_op._core.inputs import one_utterance
from ctc_op._core.library import lib
from ctc_op._core.padding import without_padding
from ctc_op.alignment.text.anchors import may_be_spoken
from ctc_op.alignment.text.greedy import greedy_transcript
from ctc_op.alignment.text.lattice import make_lattice
from ctc_op.alignment.text.placement import place
from ctc_op.alignment.text.result import build_result
from ctc_op.alignment.text.revision import (
    find_asides,
    misfits_as_wildcards,
    outside,
    unheard,
    with_longer_neighbours,
)
from ctc_op.alignment.text.search import Search
from ctc_op.alignment.text.units import check_script, spell
from ctc_op.alignment.text.wildcards import place_wildcards
from ctc_op.transcript.text_alignment import TextAlignment
from ctc_op.transcript.words import seconds_per_frame
from ctc_op.vocabulary.scores import batch_for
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

    A word's times are those of its first and last label. For speech, `TextAlignment.refined` moves
    them to where the word's sound begins and ends.

    Args:
        logits: [T, A]. This and `from_logits` are as in `forced_align`.
        text: as typed, with its case, punctuation, accents and digits.
        vocabulary: a `Vocabulary`, or the tokens to make one of.
        blank: as for `Vocabulary`.
        separator: as for `Vocabulary`. Where the tokens leave either in doubt, the logits decide.
        frame_seconds: how long a frame lasts; 0.02 for wav2vec2. By default times are frames.
        encode: a function from a word to its classes, used instead of the built-in speller. Where
            possible, words are first converted to the vocabulary's case and accents. Punctuation
            is removed, except apostrophes inside a word. Numbers that the vocabulary cannot write
            are not passed to it.
        all_spoken: whether the text is known to be said in full. Then every word that can be said
            gets a time, however badly the model hears it.
    """
    scores = without_padding(one_utterance(logits))
    if not isinstance(text, str):
        raise TypeError(f"text must be a string, not a {type(text).__name__}")
    check_size(len(scores), text)
    seconds_per_frame(frame_seconds)  # Raises for an invalid value now, before the search.
    resolver = resolver_of(vocabulary, blank, separator)
    if resolver.separator == "" and (affix := subword_affix(resolver.tokens.ordinary, 0.1)):
        # With this separator most subword tokens could never be used. The search would not fail,
        # but would silently give poor times.
        raise ValueError(
            f"separator is '', but the vocabulary marks words with {affix!r}; "
            f"pass separator={affix!r}"
        )
    batch, roles = batch_for(resolver, scores, from_logits=from_logits)
    check(batch)
    speller, blank = resolver.speller(roles, encode), roles.blank

    greedy = greedy_transcript(scores, blank, speller)
    spelled = spell(text, speller, greedy, as_model_writes=encode is None)
    search, units = Search(batch, speller.silent, speller.optional), spelled.units
    is_near = may_be_spoken(make_lattice(units, blank), greedy.labels, len(scores)) | all_spoken

    # An aside is usually not spoken, and would take frames from the words around it. So the first
    # search leaves the asides out. A second search includes any that the greedy transcript has
    # between those words.
    asides = find_asides(spelled, speller)
    is_expected = outside(asides, units)
    check_script(list(itertools.compress(units, is_expected.tolist())))
    placed = place(units, is_near & is_expected, search, greedy, all_spoken)
    silent_asides = unheard(asides, placed, greedy)
    is_expected = outside(silent_asides, units)
    revised = with_longer_neighbours(misfits_as_wildcards(placed, speller), placed, greedy)
    if len(silent_asides) < len(asides) or revised != units:
        placed = place(revised, is_near & is_expected, search, greedy, all_spoken)

    del search  # Its buffers are as long as the recording.
    placed = place_wildcards(placed, all_spoken)
    return build_result(spelled, placed, is_expected, greedy, frame_seconds)


def check_size(frames: int, text: str) -> None:
    """Refuse a recording or a text that is past the limits."""
    for name, size, unit, limit in [
        ("the recording", frames, "frames", lib.CTC_OP_MAX_FRAMES),
        ("the text", len(text), "characters", _MOST_CHARACTERS),
    ]:
        if size > limit:
            raise ValueError(f"{name} has {size} {unit}; the limit is {limit}. Align it in parts")
