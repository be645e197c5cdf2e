"""The native decoder that a `BeamDecoder` and its streams share: making it, and reading results."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ctc_op._core.library import ffi, lib
from ctc_op.decoding.binding import call_interruptibly, string_of
from ctc_op.decoding.hypothesis import Hypothesis
from ctc_op.decoding.model import LanguageModel
from ctc_op.decoding.pattern import automaton_of
from ctc_op.decoding.units import tokens_in_model
from ctc_op.text import letters
from ctc_op.text.vocabulary import Vocabulary
from ctc_op.transcript.words import Word

_SIZE, _BYTES = map(ffi.typeof, ["size_t*", "char*"])


class Handle:
    """`terms` and `numbers` are arguments of `BeamDecoder`, which has checked and spelled them."""

    def __init__(
        self, vocabulary: Vocabulary, terms: Mapping[str, Any], numbers: Mapping[str, Any]
    ) -> None:
        self.vocabulary = vocabulary
        self.model: LanguageModel | None = terms["language_model"]
        self.model_path = self.model.path if self.model else None
        self._space = "" if not vocabulary.separator and vocabulary.is_unspaced else " "
        kept = []

        def address(kind: str, values: Iterable[Any]) -> int:
            kept.append(ffi.new(kind, list(values)))
            return int(ffi.cast("uintptr_t", kept[-1]))

        def strings(texts: Iterable[str | bytes]) -> tuple[Any, int, int]:
            encoded = [t.encode(errors="replace") if isinstance(t, str) else t for t in texts]
            kept.append(joined := ffi.new("char[]", b"".join(encoded)))
            return joined, address("int64_t[]", map(len, encoded)), len(encoded)

        options = ffi.new("ctc_op_decoder_options*", numbers)
        options.pieces = strings(vocabulary.pieces)
        options.begins_word = address("uint8_t[]", vocabulary.begins_word)
        options.byte_kinds = address("uint8_t[]", _byte_kinds(vocabulary))
        options.model = self.model._handle if self.model else ffi.NULL
        options.model_tokens = strings(tokens_in_model(self.model, vocabulary, terms["lm_unit"]))
        options.hotwords = strings(terms["hotwords"])
        options.hotword_bonuses = address("double[]", terms["hotwords"].values())
        options.lexicon = strings(terms["lexicon"] or ())
        if terms["pattern"] is not None:
            sizes, arrays = automaton_of(terms["pattern"], vocabulary)
            options.pattern = *sizes, *(address("int32_t[]", array) for array in arrays)
        decoder = call_interruptibly(lib.ctc_op_decoder_new, options)
        self.pointer = ffi.gc(decoder, lib.ctc_op_decoder_free)

    def hypotheses(self, decoded: Any, utterances: int) -> list[list[Hypothesis]]:
        """Those of each utterance, from a `ctc_op_decoded`, which they take over."""
        decoded, count = ffi.gc(decoded, lib.ctc_op_decoded_free), ffi.new(_SIZE)
        listed = lib.ctc_op_hypotheses(decoded, count)
        hypotheses: list[list[Hypothesis]] = [[] for _ in range(utterances)]
        for index in range(count[0]):
            found = listed[index]
            labels = np.empty(found.label_count, np.int64)
            ffi.memmove(labels, ffi.cast(_BYTES, found.labels), labels.nbytes)
            words = functools.partial(self._words, decoded, index, found)
            rest = found.score, found.ctc_score, words, found.frames, self._space
            hypotheses[found.utterance].append(Hypothesis(string_of(found.text), labels, *rest))
        return hypotheses

    def _words(self, decoded: Any, index: int, found: Any) -> list[Word]:
        words, count = ffi.new("ctc_op_word[]", found.label_count), ffi.new(_SIZE)
        call_interruptibly(lib.ctc_op_words, self.pointer, decoded, index, words, count)
        return [word_of(word, found.text) for word in words[0 : count[0]]]


def word_of(word: Any, text: Any) -> Word:
    """A `ctc_op_word` of this `ctc_op_string`."""
    spelled = ffi.unpack(text.bytes + word.text_start, word.text_end - word.text_start)
    return Word(spelled.decode(errors="replace"), word.start, word.end, word.confidence)


def _byte_kinds(vocabulary: Vocabulary) -> bytes:
    """The `ctc_op_byte_kind` of each byte of the pieces."""
    blank = vocabulary.apparent_blank
    texts = [
        "x" * len(piece)
        if c == blank or vocabulary.is_special(c)
        else piece.decode(errors="surrogateescape")
        for c, piece in enumerate(vocabulary.pieces)
    ]
    characters = set("".join(texts))
    # An apostrophe belongs to its word, and so does a hyphen where there is no other mark.
    marks = set(filter(letters.is_silent, characters)) - set(letters.APOSTROPHES)
    marks = set() if marks == {"-"} else marks
    kinds = {}
    for character in characters:
        kind = lib.CTC_OP_PUNCTUATION if character in marks else lib.CTC_OP_LETTER
        kind = kind if letters.without_optional_marks(character) else lib.CTC_OP_OPTIONAL_MARK
        kinds[ord(character)] = chr(kind) * len(character.encode(errors="surrogateescape"))
    return "".join(texts).translate(kinds).encode()
