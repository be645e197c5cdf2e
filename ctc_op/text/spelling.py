"""The only speller: from text as people type it to a model's letters and labels."""

from __future__ import annotations

import functools
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Integral
from typing import NamedTuple

from ctc_op.text import letters
from ctc_op.text.letters import APOSTROPHES, is_attached, is_silent, without_optional_marks
from ctc_op.text.vocabulary import BYTE_LEVEL, WORDPIECE, Vocabulary

Encode = Callable[[str], Iterable[int]]

_LETTERS_PER_SIGN = 5  # roughly, when a digit or a symbol is said
_NUMBER_OR_LATIN = re.compile(r"\d+(?:[.,]\d+)*|[A-Za-z]+")


class Part(NamedTuple):
    """What is said without a break: "ill-disposed" has two parts, and a dash has none."""

    text: str
    labels: tuple[int, ...]  # none if the vocabulary cannot spell it

    @property
    def letters(self) -> int:
        """About how many letters its sound is worth."""
        if self.labels:
            return len(self.text)
        return sum(1 if character.isalpha() else _LETTERS_PER_SIGN for character in self.text)


class Speller:
    """Spells with the classes of one model. `classes` is how many its scores have, if known.

    Attributes:
        alphabet: the characters that it can write.
        silent: the classes besides the blank that are not speech: separators and punctuation.
        optional: the classes of marks that a word may have or lack, as in Arabic and Hebrew.
    """

    def __init__(
        self, vocabulary: Vocabulary, classes: int | None = None, encode: Encode | None = None
    ) -> None:
        self._vocabulary, self._encode = vocabulary, encode
        self._classes = len(vocabulary) if classes is None else classes
        self._blank = vocabulary.apparent_blank if classes is None else vocabulary.blank_of(classes)
        usable = [c for c in range(self._classes) if not self._spells_nothing(c)]
        pieces = {c: vocabulary.pieces[c] for c in usable}
        texts = {c: vocabulary.text([c]) for c in usable}
        whole = [c for c in usable if not vocabulary.is_byte(c)]
        self.alphabet = letters.Alphabet(
            set("".join(pieces[c].decode(errors="ignore") for c in whole)),
            {piece[0] for piece in pieces.values() if len(piece) == 1},
        )
        self.silent = [c for c in usable if all(map(is_silent, texts[c]))]
        self.optional = [c for c in usable if texts[c] and not without_optional_marks(texts[c])]
        self._silent = set(self.silent)
        self._breaks = {c for c in self.silent if texts[c] not in set(APOSTROPHES)}
        # The classes that begin a word and those that do not, by their piece. A byte comes last.
        self._labels: dict[bool, dict[bytes, int]] = {True: {}, False: {}}
        for c in [*whole, *usable]:
            self._labels[vocabulary.begins_word[c]].setdefault(pieces[c], c)
        self._longest = max(map(len, pieces.values()), default=0)
        self._has_subwords = any(self._labels[True]) or any(len(texts[c]) > 1 for c in whole)
        # WordPiece makes an apostrophe a word of its own, unless some token shows otherwise.
        is_inner = any("'" in texts[c] for c in usable if c not in self._silent)
        self._inner_marks = APOSTROPHES if is_inner or vocabulary.separator != WORDPIECE else ""
        self.parts = functools.cache(self._parts)

    def _spells_nothing(self, label: int) -> bool:
        return label == self._blank or self._vocabulary.is_special(label)

    def write(self, phrase: str) -> str:
        """A hotword or a lexicon's entry as the model would write it, with single spaces.

        Punctuation that the model lacks divides words. Any other character is a ValueError.
        """
        kept = (" " if self._is_lacking_break(c) else c for c in phrase)
        words: list[str] = []
        for word in (phrase if phrase.isalnum() else "".join(kept)).split():
            if (folded := self.alphabet.fold(word)) is None:
                cased = self.alphabet.usual_case(word)
                missing = next((c for c in cased if self.alphabet.fold(c) is None), word)
                raise ValueError(f"{phrase!r} has {missing!r}, which the vocabulary lacks")
            words += [folded] if self._vocabulary.separator else self._split(folded)
        return " ".join(filter(None, words))

    def _is_lacking_break(self, character: str) -> bool:
        is_break = is_silent(character) and character not in APOSTROPHES
        return is_break and not self.alphabet.has(character)

    def can_write(self, word: str) -> bool:
        """Whether the decoder could write exactly this as one word."""
        if self._vocabulary.separator:
            return self.alphabet.has(word)
        return word.encode(errors="replace") in self._labels[True]

    def words(self, text: str) -> Iterator[tuple[int, str]]:
        """The offset and text of each word: what lies between spaces, or each token of it."""
        for match in re.finditer(r"\S+", text):
            offset = match.start()
            for word in [match[0]] if self._vocabulary.separator else self._split(match[0]):
                yield offset, word
                offset += len(word)

    def heard(self, labels: Sequence[int]) -> Iterator[tuple[int, Part]]:
        """The parts that a model's own labels write, each after the index of its first label."""
        begins_word, breaks, count = self._vocabulary.begins_word, self._breaks, len(labels)
        cuts = [0]
        for i, label in enumerate(labels):
            if label in breaks or label >= len(begins_word):
                cuts += i, i + 1
            elif begins_word[label]:
                cuts.append(i)
        read = functools.cache(self._heard_part)
        for first, last in itertools.pairwise([*cuts, count]):
            offset, part = read(tuple(labels[first:last]))
            if part.labels:
                yield first + offset, part

    def _heard_part(self, labels: tuple[int, ...]) -> tuple[int, Part]:
        spoken = () if any(map(self._spells_nothing, labels)) else self._spoken(labels)
        text = self._vocabulary.text(spoken)
        text = text.strip("".join(filter(is_silent, text)))
        return labels.index(spoken[0]) if spoken else 0, Part(text, spoken)

    def _split(self, run: str) -> Iterator[str]:
        """The tokens of a script without spaces. A number or a Latin word stays whole."""
        start = 0
        while start < len(run):
            ends = range(min(len(run), start + self._longest), start, -1)
            folded = ((end, self.alphabet.fold(run[start:end])) for end in ends)
            end = next((end for end, token in folded if token and self.can_write(token)), None)
            if end is None:
                whole = _NUMBER_OR_LATIN.match(run, start)
                end = whole.end() if whole else start + 1
            # Accents, and the vowels and finals of decomposed Hangul, belong to what came before.
            while end < len(run) and (is_attached(run[end]) or "\u1160" <= run[end] <= "\u11ff"):
                end += 1
            yield run[start:end]
            start = end

    def _parts(self, word: str) -> tuple[Part, ...]:
        if word.isalpha() and word.isascii():
            return (Part(word, self._spell(word)),)
        parts: list[Part] = []
        for kind, group in itertools.groupby(word, self._kind):
            run = "".join(group).strip(APOSTROPHES)
            if kind == "break" or all(is_attached(c) or c in APOSTROPHES for c in run):
                continue
            part = Part(run, self._spell(run))
            if parts and not part.labels and not parts[-1].labels:
                part = Part(parts.pop().text + run, ())
            parts.append(part)
        return tuple(parts)

    def _kind(self, character: str) -> str:
        if character.isalnum() or character in self._inner_marks or is_attached(character):
            return "word"
        if character in self.alphabet.characters and not is_silent(character):
            return "word"
        return "symbol" if letters.is_spoken_symbol(character) else "break"

    def _spell(self, run: str) -> tuple[int, ...]:
        if self._encode is None:  # The search lets the model add the optional marks.
            forms = (self.alphabet.fold(form) for form in (without_optional_marks(run), run))
            return self._spoken(next(filter(None, map(self._tokenise, filter(None, forms))), []))
        folded = self.alphabet.fold(run)
        if folded or run.isalpha():  # A tokenizer may spell more than its alphabet shows.
            return self._spoken(self._encoded(self._encode, folded or run))
        return ()

    def _spoken(self, labels: Sequence[int]) -> tuple[int, ...]:
        """Without the separators at either end. A pause stands for those, so none is demanded."""
        if self._silent.isdisjoint(labels):
            return tuple(labels)
        spoken = [i for i, label in enumerate(labels) if label not in self._silent]
        return tuple(labels[spoken[0] : spoken[-1] + 1]) if spoken else ()

    def _tokenise(self, word: str) -> list[int]:
        """The fewest tokens that write the word, and of those the earliest in the vocabulary.

        Tokenizers list their common tokens first. There are none if it cannot be written.
        """
        if not self._has_subwords:
            labels = [self._labels[False].get(character.encode(), -1) for character in word]
            if -1 not in labels:
                return labels
        target = word.encode()
        best = [(0.0, 0, 0), *[(math.inf, 0, 0)] * len(target)]  # cost, last label, its start
        for start in range(len(target)):
            for end in range(start + 1, min(len(target), start + self._longest) + 1):
                for begins_word, by_piece in self._labels.items():
                    if (label := by_piece.get(target[start:end])) is not None:
                        is_misplaced = begins_word != (start == 0)
                        cost = best[start][0] + 1 + is_misplaced + label / self._classes / 8
                        best[end] = min(best[end], (cost, label, start))
        labels, end = [], len(target)
        while end and best[-1][0] < math.inf:
            _, label, end = best[end]
            labels.append(label)
        return labels[::-1]

    def _encoded(self, encode: Encode, word: str) -> list[int]:
        vocabulary = self._vocabulary
        try:
            # A tokenizer of bytes marks a word's start only if it sees the space.
            found = encode(" " + word if vocabulary.separator == BYTE_LEVEL else word)
        except KeyError:
            return []
        labels = list(found) if isinstance(found, Iterable) else [None]
        if not all(isinstance(label, Integral) for label in labels):
            raise TypeError(f"encode must return classes, but for {word!r} it returned {found!r}")
        spelled = []
        for label in map(int, labels):
            if not 0 <= label < max(self._classes, len(vocabulary)):
                raise ValueError(
                    f"encode gave {label} for {word!r}, but the scores have {self._classes} classes"
                )
            token = (vocabulary.tokens[label] if label < len(vocabulary) else None) or "<unk>"
            if not self._spells_nothing(label):
                spelled.append(label)
            elif re.fullmatch(r"(?i)\Wunk\w*\W", token):  # Others, such as [CLS], only wrap a word.
                return []
        return spelled
