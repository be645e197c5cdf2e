"""Turns text as people type it into a model's letters and labels. No other module does this."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Integral
from typing import NamedTuple

from ctc_op._cached import cached_property
from ctc_op.vocabulary.letters import (
    APOSTROPHES,
    Alphabet,
    is_attached,
    is_punctuation,
    is_silent,
    is_spoken_symbol,
    without_optional_diacritics,
)
from ctc_op.vocabulary.pieces import Pieces
from ctc_op.vocabulary.scripts import has_unspaced, word_starts
from ctc_op.vocabulary.separator import BYTE_LEVEL, SENTENCEPIECE, WORDPIECE
from ctc_op.vocabulary.tokeniser import Tokeniser
from ctc_op.vocabulary.tokens import BYTE_TOKEN, is_unknown

Encode = Callable[[str], Iterable[int]]

_LETTERS_PER_SIGN = 5  # a spoken digit or symbol takes about as long as this many letters
_NUMBER_OR_LATIN = re.compile(r"\d+(?:[.,]\d+)*|[A-Za-z]+")


class Part(NamedTuple):
    """A word, or a piece of one between punctuation.

    "ill-disposed" has two parts, and a dash has none.
    """

    text: str
    labels: tuple[int, ...]  # none if the vocabulary cannot spell it

    @property
    def letters(self) -> int:
        """An estimate of how long the part takes to say, in letters."""
        if self.labels:
            return len(self.text)
        return sum(1 if character.isalpha() else _LETTERS_PER_SIGN for character in self.text)


class Speller:
    """Turns text into one model's labels. `encode` is the optional tokenizer of `align_text`.

    Attributes:
        alphabet: the characters that it can write.
        space: the class to put between words, or None if there is none or subword affixes show the
            word boundaries.
        marks_words: whether any token shows where words end. A vocabulary of phonemes has none.
        silent: the classes besides the blank that are not speech: separators and punctuation.
        optional: the classes of diacritics that a word may have or lack, as in Arabic and Hebrew.
    """

    def __init__(
        self, pieces: Pieces, classes: int, blank: int, encode: Encode | None = None
    ) -> None:
        self.pieces, self._classes, self._blank, self._encode = pieces, classes, blank, encode
        tokens = pieces.tokens.texts
        usable = [c for c in range(min(classes, len(pieces))) if not self._spells_nothing(c)]
        texts = {c: pieces.joined([c]) for c in usable}
        # A token such as <0x41> is only for a character that has no token of its own.
        whole = [c for c in usable if not BYTE_TOKEN.fullmatch(tokens[c] or "")]
        characters = set("".join(pieces[c].text.decode(errors="ignore") for c in whole))
        single_bytes = {pieces[c].text[0] for c in usable if len(pieces[c].text) == 1}
        self.alphabet = Alphabet(characters, single_bytes)
        self._exact_alphabet = Alphabet(characters, single_bytes, bytes_write_anything=True)
        self._tokeniser = Tokeniser(pieces, [*whole, *usable])
        has_affixes = any(any(pieces[c][1:]) and pieces[c].text for c in usable)
        self.space = None if has_affixes else self._tokeniser.space
        self.marks_words = has_affixes or self.space is not None
        self._starts_with_space = has_affixes and pieces.separator == SENTENCEPIECE
        self._special = {
            token: c
            for c, token in enumerate(tokens[:classes])
            if pieces[c].is_special and c != blank
        }

        self.silent = [c for c in usable if all(map(is_silent, texts[c]))]
        self.optional = [
            c for c in usable if texts[c] and not without_optional_diacritics(texts[c])
        ]
        self._silent = set(self.silent)
        self._breaks = {c for c in self.silent if texts[c] not in set(APOSTROPHES)}
        # WordPiece tokenizers split a word at an apostrophe. So for them an apostrophe counts as
        # part of a word only if some token has one together with letters.
        is_inner = any("'" in texts[c] for c in usable if c not in self._silent)
        self._inner_apostrophes = APOSTROPHES if is_inner or pieces.separator != WORDPIECE else ""
        self.parts = functools.lru_cache(maxsize=2**16)(self._parts)

    def _spells_nothing(self, label: int) -> bool:
        texts = self.pieces.tokens.texts
        has_token = label < len(texts) and texts[label] is not None
        return label == self._blank or not has_token or self.pieces[label].is_special

    def write(self, phrase: str) -> str:
        """A hotword or a lexicon's entry as the model would write it, with single spaces.

        Punctuation that the model lacks divides words. Any other character that it cannot write,
        even in another case or without accents, is a ValueError.
        """
        return " ".join(self._written_words(phrase, self.alphabet))

    def _written_words(self, phrase: str, alphabet: Alphabet) -> list[str]:
        kept = (" " if is_punctuation(c) and not alphabet.has(c) else c for c in phrase)
        words: list[str] = []
        for word in (phrase if phrase.isalnum() else "".join(kept)).split():
            if (folded := alphabet.fold(word)) is None:
                cased = alphabet.usual_case(word)
                missing = next((c for c in cased if alphabet.fold(c) is None), word)
                raise ValueError(f"{phrase!r} has {missing!r}, which the vocabulary lacks")
            words += [folded] if self.pieces.separator else self._split_into_tokens(folded)
        return list(filter(None, words))

    def can_write(self, word: str) -> bool:
        """Whether the decoder could write exactly this as one word."""
        return self.alphabet.has(word) if self.pieces.separator else self._tokeniser.has_token(word)

    def encode(self, text: str) -> list[int]:
        """See `Vocabulary.encode`."""
        labels: list[int] = []
        for typed in text.split():
            follows_space = True
            for word, spelled in self._spelled_words(typed):
                last = labels[-1] if labels else None
                touches_special = not follows_space and any(
                    self.pieces[c].is_special for c in (labels[-1], spelled[0])
                )
                if not touches_special:
                    labels += self._space_between(last, spelled[0], word)
                labels += spelled
                follows_space = False
        return labels

    def _spelled_words(self, typed: str) -> Iterator[tuple[str, list[int]]]:
        """The words and special tokens of a text that has no spaces, each with its labels."""
        for run in self._special_token.split(typed):
            if run in self._special:
                yield run, [self._special[run]]
                continue
            for word in self._written_words(run, self._exact_alphabet):
                if labels := self._exact_labels(word):
                    yield word, labels
                    continue
                # Many tokenizers of subwords make each punctuation mark a word of its own.
                for part in "".join(f" {c} " if is_silent(c) else c for c in word).split():
                    if not (labels := self._exact_labels(part)):
                        raise ValueError(f"the vocabulary's tokens cannot make up {word!r}")
                    yield part, labels

    @cached_property
    def _special_token(self) -> re.Pattern[str]:
        longest_first = sorted(filter(None, self._special), key=len, reverse=True)
        return re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")

    def _exact_labels(self, word: str) -> list[int]:
        """Labels that write exactly this word, or none if there are no such labels."""
        labels = self._tokeniser.labels(word, is_exact=True)
        # Check that the labels decode to the word. Spaces that subword affixes add are allowed only
        # if the word has characters of an unspaced script, such as Chinese.
        written = self.pieces.text(labels).replace(" ", "" if has_unspaced(word) else " ")
        return labels if written == word else []

    def _space_between(self, last: int | None, first: int, word: str) -> list[int]:
        """The separator, if one is needed, to put between the label `last` and the word.

        `first` is the word's first label, and `last` is None at the start of the text.
        """
        pieces, space = self.pieces, self._tokeniser.space
        if last is not None and space is not None and self._special_needs_space(last, first):
            return [space]
        if pieces[first].begins_word:
            return []
        if last is None:  # SentencePiece's models are trained with a space before the first word.
            return [space] if self._starts_with_space and space is not None else []
        if pieces[last].ends_word:
            return []
        if space is not None:
            return [space]
        if has_unspaced(pieces.joined([last])[-1:] + word[0]):
            return []
        raise ValueError(f"the vocabulary has no token for the space before {word!r}")

    def _special_needs_space(self, last: int, first: int) -> bool:
        """Whether a separator belongs between these labels because one is a special token.

        Decoding sets a special token apart even without a separator, but the labels that models are
        trained on have one.
        """
        before, after = self.pieces[last], self.pieces[first]
        if after.is_special:
            return self.space is not None
        return before.is_special and not after.begins_word

    def words(self, text: str) -> Iterator[tuple[int, str]]:
        """Each word's offset and text. Words end at spaces, and also within unspaced scripts."""
        split = self._split_by_script if self.pieces.separator else self._split_into_tokens
        for match in re.finditer(r"\S+", text):
            offset = match.start()
            for word in split(match[0]):
                yield offset, word
                offset += len(word)

    def _split_by_script(self, run: str) -> list[str]:
        """Split unspaced text wherever a word can end, but never inside a single token."""
        if not has_unspaced(run):
            return [run]
        edges, words, first = [0, *word_starts(run), len(run)], [], 0
        while first + 1 < len(edges):
            ends = range(min(len(edges) - 1, first + self._tokeniser.longest), first + 1, -1)
            longer = (end for end in ends if self._is_one_token(run[edges[first] : edges[end]]))
            last = next(longer, first + 1)
            words.append(run[edges[first] : edges[last]])
            first = last
        return words

    def _is_one_token(self, word: str) -> bool:
        return self._tokeniser.has_token(_without_silent_edges(word))

    def _split_into_tokens(self, run: str) -> list[str]:
        """Split text into its longest matching tokens, for separator="", where each is a word.

        A number or a Latin word stays whole if no token matches at its start.
        """
        words, start = [], 0
        while start < len(run):
            ends = range(min(len(run), start + self._tokeniser.longest), start, -1)
            folded = ((end, self.alphabet.fold(run[start:end])) for end in ends)
            end = next((end for end, token in folded if token and self.can_write(token)), None)
            if end is None:
                whole = _NUMBER_OR_LATIN.match(run, start)
                end = whole.end() if whole else start + 1
            # Accents, and the vowels and finals of decomposed Hangul, belong to what came before.
            while end < len(run) and (is_attached(run[end]) or "\u1160" <= run[end] <= "\u11ff"):
                end += 1
            words.append(run[start:end])
            start = end
        return words

    def parts_of_labels(self, labels: Sequence[int]) -> Iterator[tuple[int, Part]]:
        """Yield `(index of its first label, part)` for each part that the labels write."""
        parts_of = functools.cache(self._parts_of_word)
        for _, positions in self.pieces.words(labels):
            first = positions[0]
            for offset, part in parts_of(tuple(labels[first : positions[-1] + 1])):
                yield first + offset, part

    def _parts_of_word(self, labels: tuple[int, ...]) -> list[tuple[int, Part]]:
        breaks = [i for i, label in enumerate(labels) if label in self._breaks]
        parts = []
        for before, after in itertools.pairwise([-1, *breaks, len(labels)]):
            offset, part = self._part_of_labels(labels[before + 1 : after])
            if part.labels:
                parts.append((before + 1 + offset, part))
        return parts

    def _part_of_labels(self, labels: tuple[int, ...]) -> tuple[int, Part]:
        spoken = () if any(map(self._spells_nothing, labels)) else self._spoken(labels)
        text = _without_silent_edges(self.pieces.joined(spoken))
        return labels.index(spoken[0]) if spoken else 0, Part(text, spoken)

    def _parts(self, word: str, follows_space: bool = True) -> tuple[Part, ...]:
        if word.isalpha() and word.isascii():
            return (Part(word, self._spell(word, follows_space)),)
        if follows_space and self._is_whole_token(word):
            return (Part(word, tuple(self._tokeniser.labels(word)[-1:])),)
        parts: list[Part] = []
        for kind, group in itertools.groupby(word, self._kind):
            run = "".join(group).strip(APOSTROPHES)
            if kind == "break" or all(is_attached(c) or c in APOSTROPHES for c in run):
                continue
            part = Part(run, self._spell(run, follows_space))
            if parts and not part.labels and not parts[-1].labels:
                part = Part(parts.pop().text + run, ())
            parts.append(part)
        return tuple(parts)

    def _is_whole_token(self, word: str) -> bool:
        """Whether the word is a token that must keep its punctuation, like the phoneme "a:"."""
        has_punctuation = all if self.marks_words else any
        is_token = self._tokeniser.has_token(word) and not has_unspaced(word)
        return is_token and has_punctuation(map(is_silent, word))

    def is_romanised(self, text: str) -> bool:
        """Whether a part with this text is spelled in Latin letters in place of its own."""
        if text.isascii() or self.alphabet.fold(text) is not None:
            return False
        return self.alphabet.romanised(text) is not None

    def _kind(self, character: str) -> str:
        if character.isalnum() or character in self._inner_apostrophes or is_attached(character):
            return "word"
        if character in self.alphabet.characters and not is_silent(character):
            return "word"
        return "symbol" if is_spoken_symbol(character) else "break"

    def _spell(self, run: str, follows_space: bool) -> tuple[int, ...]:
        if labels := self._spell_in_own_script(run, follows_space):
            return labels
        romanised = self.alphabet.romanised(run)
        return self._spell_in_own_script(romanised, follows_space) if romanised else ()

    def _spell_in_own_script(self, run: str, follows_space: bool) -> tuple[int, ...]:
        if self._encode is None:
            # Prefer the form without optional diacritics, since the aligner lets the model add
            # them.
            forms = (self.alphabet.fold(form) for form in (without_optional_diacritics(run), run))
            spellings = (self._tokeniser.labels(form, follows_space) for form in forms if form)
            return self._spoken(next(filter(None, spellings), []))
        folded = self.alphabet.fold(run)
        # The user's tokenizer may handle letters that are not in the alphabet, so try it anyway.
        if folded or run.isalpha():
            return self._spoken(self._encoded(self._encode, folded or run))
        return ()

    def _spoken(self, labels: Sequence[int]) -> tuple[int, ...]:
        """Strip separators and punctuation from both ends, as the aligner makes them optional."""
        if self._silent.isdisjoint(labels):
            return tuple(labels)
        spoken = [i for i, label in enumerate(labels) if label not in self._silent]
        return tuple(labels[spoken[0] : spoken[-1] + 1]) if spoken else ()

    def _encoded(self, encode: Encode, word: str) -> list[int]:
        """The labels that the user's function gives, or none if it cannot spell the word."""
        tokens = self.pieces.tokens.texts
        try:
            # A byte-level tokenizer gives a word its prefix only if it sees the space.
            found = encode(" " + word if self.pieces.separator == BYTE_LEVEL else word)
        except KeyError:
            return []
        labels = list(found) if isinstance(found, Iterable) else [None]
        if not all(isinstance(label, Integral) for label in labels):
            raise TypeError(f"encode must return classes, but for {word!r} it returned {found!r}")
        spelled = []
        for label in map(int, labels):
            if not 0 <= label < max(self._classes, len(tokens)):
                raise ValueError(
                    f"encode gave {label} for {word!r}, but the scores have {self._classes} classes"
                )
            token = tokens[label] if label < len(tokens) else None
            if not self._spells_nothing(label):
                spelled.append(label)
            # An unknown token means that the word cannot be spelled. Other special tokens, such as
            # [CLS], only surround the word, and are skipped.
            elif not token or is_unknown(token):
                return []
        return spelled


def _without_silent_edges(text: str) -> str:
    return text.strip("".join(filter(is_silent, text)))
