"""From a typed text to the lattice that is searched, with the greedy reading's help."""

from __future__ import annotations

import functools
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from ctc_op._core.arrays import Array, as_numbers
from ctc_op._warnings import warn
from ctc_op.alignment.forced import label_runs
from ctc_op.alignment.search import Costs, Lattice
from ctc_op.transcript.sentences import ends_sentence, is_abbreviation, line_breaks
from ctc_op.vocabulary.letters import likeness, width
from ctc_op.vocabulary.spelling import Part, Speller

_SKIP_COST_PER_CHARACTER = 0.1
# Texts and recordings mostly part ways between sentences. These nats settle the close calls, such
# as which of two sentences that begin alike was spoken.
_BETWEEN_SENTENCES, _BETWEEN_WORDS, _INSIDE_WORD = 0.0, 2.0, 6.0
# With these, a path skips only where the text cannot fit, and then as little as it can.
_FORCED_SKIP, _FORCED_SKIP_PER_LABEL = 1e5, 50.0
NO_FRAMES = np.empty(0, np.int64)
_BLOCK_SCORES = 2**22


@dataclass(slots=True)
class Item:
    """A part of a word, in the lattice and then in time."""

    part: Part
    word: int  # its index
    boundary_cost: float  # of the place before it; 0 between sentences
    frames: Array = field(default_factory=lambda: NO_FRAMES)  # none if it was skipped


class Heard:
    """What the model writes by itself: its likeliest class in each frame.

    Attributes:
        parts, starts: the parts of its words, and the frame where each begins.
        labels, frames: the labels of those parts, and the frame where each begins.
    """

    def __init__(self, scores: Array, blank: int, speller: Speller) -> None:
        blocks = np.array_split(scores, 1 + scores.size // _BLOCK_SCORES)
        path = np.concatenate([as_numbers(block).argmax(axis=1) for block in blocks])
        frames, _ = label_runs(path, blank)
        found = list(speller.parts_of_labels(path[frames].tolist()))
        self.parts, self.starts = [part for _, part in found], frames[[i for i, _ in found]]
        self.frames = frames[[j for i, part in found for j in range(i, i + len(part.labels))]]
        self.labels = path[self.frames]

    def has_most_of(self, parts: Iterable[Part], start: int, end: int) -> bool:
        """Whether it writes over half of these parts' letters, as whole parts, in those frames."""
        first, last = np.searchsorted(self.starts, [start, end])
        there = {likeness(part.text) for part in self.parts[first:last]}
        return sum(len(p.text) * (1 if likeness(p.text) in there else -1) for p in parts) > 0

    def respell(self, items: list[Item]) -> None:
        """Give each part that the model writes anywhere the labels that it writes it with.

        That settles what the text cannot: the tokens of a subword model, a letter's case and form,
        and optional diacritics. If the model has several ways, and writes the part as often as the
        text has it, they go in order. Otherwise the speller's way stays if it is one of them.
        """
        key = functools.cache(likeness)
        written, typed = defaultdict(list), defaultdict(list)
        for part in self.parts:
            written[key(part.text)].append(part.labels)
        for item in items:
            if (name := key(item.part.text)) in written:
                typed[name].append(item)
        for name, alike in typed.items():
            ways = written[name]
            if len(ways) != len(alike):
                counts = Counter(ways)
                usual = max(counts, key=counts.__getitem__)
                ways = [i.part.labels if i.part.labels in counts else usual for i in alike]
            for item, labels in zip(alike, ways, strict=True):
                if labels != item.part.labels:
                    item.part = Part(item.part.text, labels)


def make_items(text: str, words: list[tuple[int, str]], speller: Speller) -> list[Item]:
    """The parts of all `words`, which are their offsets and texts."""
    spells_abbreviations = speller.alphabet.has(".")  # Any other model hears "Mr." as MISTER.

    @functools.cache
    def parts_of(word: str, follows_space: bool) -> list[Part]:
        return [
            Part(part.text, ()) if not spells_abbreviations and is_abbreviation(part.text) else part
            for part in speller.parts(word, follows_space)
        ]

    @functools.cache
    def cost_between(before: str, letter: str) -> float:
        is_end = line_breaks(before) or ends_sentence(before, letter)
        return _BETWEEN_SENTENCES if is_end else _BETWEEN_WORDS

    items: list[Item] = []
    for index, (offset, word) in enumerate(words):
        follows_space = not text[offset - 1 : offset].strip()
        for i, part in enumerate(parts_of(word, follows_space)):
            cost = _INSIDE_WORD if i else _BETWEEN_SENTENCES
            if items and not i:
                cost = cost_between(text[words[items[-1].word][0] : offset], word[0])
            items.append(Item(part, index, cost))
    foreign = [i.part.text for i in items if not i.part.labels and i.part.text.isalpha()]
    if sum(map(len, foreign)) > max(20, sum(len(item.part.text) for item in items) / 2):
        warn(
            f"the vocabulary cannot spell most of the text, starting with {foreign[0][:20]!r}, "
            "so its times are guesses; is the model for this language?"
        )
    return items


def make_lattice(items: list[Item], blank: int, all_spoken: bool = False) -> Lattice:
    spellings = [item.part.labels or (blank,) for item in items]
    labels = np.fromiter(itertools.chain.from_iterable(spellings), np.int32)
    sizes = np.fromiter(map(len, spellings), np.int64)
    boundary_costs = np.full(len(labels) + 1, np.inf, np.float32)
    boundary_costs[sizes.cumsum() - sizes] = [item.boundary_cost for item in items]
    boundary_costs[-1] = _BETWEEN_SENTENCES

    # The defaults suit letters. With longer tokens a sentence has fewer frames of speech, which
    # would not pay for the skips and gaps around it. So those cost less, down to a half.
    spelled = "".join(item.part.text for item in items if item.part.labels)
    letters_per_label = width(spelled) / max(1, int(np.count_nonzero(labels != blank)))
    costs, divisor = Costs(), min(max(1.0, math.sqrt(letters_per_label)), 2.0)
    costs = costs._replace(skip=costs.skip / divisor, gap=costs.gap / divisor)
    if all_spoken:
        skip_costs = np.full(len(labels), _FORCED_SKIP_PER_LABEL)
        return Lattice(labels, boundary_costs, skip_costs, costs._replace(skip=_FORCED_SKIP))
    characters = np.array([len(item.part.text) for item in items])
    skip_costs = np.repeat(_SKIP_COST_PER_CHARACTER * characters / sizes, sizes)
    return Lattice(labels, boundary_costs, skip_costs, costs)
