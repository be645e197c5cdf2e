"""The native decoder behind a `BeamDecoder` and its streams: making it, and reading its results."""

from __future__ import annotations

import copy
import functools
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ctc_op._core.call import Call, Resources
from ctc_op._core.inputs import Batch
from ctc_op._core.library import ffi, lib
from ctc_op.decoding import characters, word_lists
from ctc_op.decoding.binding import call, call_interruptibly, string_of
from ctc_op.decoding.hypothesis import Hypothesis
from ctc_op.decoding.matching import Match, Unit, Unscored, match
from ctc_op.decoding.model import LanguageModel
from ctc_op.decoding.pattern import automaton_of
from ctc_op.decoding.words import timed_words
from ctc_op.transcript.words import Word
from ctc_op.vocabulary.pieces import Piece
from ctc_op.vocabulary.resolver import Resolver, Roles
from ctc_op.vocabulary.spelling import Speller

_SIZE, _BYTES, _DECODED = map(ffi.typeof, ["size_t*", "char*", "ctc_op_decoded**"])
_SPANS = ffi.typeof("ctc_op_span[]")

# The default word bonus offsets this share of the weighted language model cost of an average word.
# With a share of 0 the search drops unclear words, and with 1 it splits and inserts words.
_REFUNDED_SHARE = 0.5


class Terms(NamedTuple):
    """The arguments of `BeamDecoder` that depend on how the vocabulary spells."""

    language_model: LanguageModel | None
    lm_unit: Unit | None
    hotwords: list[str] | dict[str, float]
    hotword_bonus: float
    lexicon: list[str] | None
    pattern: str | re.Pattern[str] | None


class Handle:
    """A native decoder, for one choice of the blank and the separator.

    `numbers` are the other arguments of `BeamDecoder`. A word bonus of None becomes the default.

    Attributes:
        word_cost: as in `Match`, or 0 without a model.
    """

    def __init__(
        self, speller: Speller, terms: Terms, numbers: Mapping[str, Any], strict: bool
    ) -> None:
        if terms.lm_unit not in (None, "word", "token"):
            raise ValueError(f"lm_unit must be 'word', 'token' or None, not {terms.lm_unit!r}")
        self.speller, self.pieces, self.model = speller, speller.pieces, terms.language_model
        self.model_path = self.model.path if self.model else None
        self._space = "" if self.pieces.is_spaced_out else " "
        self._buffers: list[Any] = []  # what `_options` points to
        self._options = options = ffi.new("ctc_op_decoder_options*")
        is_closed = numbers["unknown_word_penalty"] == math.inf

        self._describe_vocabulary(
            is_closed or terms.lexicon is not None or terms.pattern is not None
        )
        self.word_cost, unscored = 0.0, Unscored()
        if self.model:
            matched = match(self.model, speller, terms.lm_unit, strict)
            self._describe_model(self.model, matched)
            self.word_cost = matched.word_cost
            # With unknown_word_penalty=inf, every word that the model lacks must be forbidden, so
            # no kind of character is exempt from scoring.
            if not is_closed:
                unscored = matched.unscored
        self._describe_characters(unscored)
        bonuses = word_lists.hotword_bonuses(terms.hotwords, terms.hotword_bonus, speller)
        options.hotwords = self._strings(bonuses)
        options.hotword_bonuses = self._array("double[]", bonuses.values())
        if terms.lexicon is not None:
            options.lexicon = self._strings(
                word_lists.lexicon_words(terms.lexicon, bonuses, speller)
            )
        if terms.pattern is not None:
            sizes, arrays = automaton_of(terms.pattern, self.pieces)
            options.pattern = *sizes, *(self._array("int32_t[]", array) for array in arrays)

        self.numbers = dict(numbers)
        if numbers["word_bonus"] is None:
            bonus = _REFUNDED_SHARE * numbers["lm_weight"] * self.word_cost
            self.numbers["word_bonus"] = round(bonus, 3)
        self.pointer = self._new_decoder()

    def with_numbers(self, changes: Mapping[str, float]) -> Handle:
        """A copy with some numeric settings changed, without spelling the word lists again."""
        other = copy.copy(self)
        other.numbers = {**self.numbers, **changes}
        other.pointer = other._new_decoder()
        return other

    def decode(self, batch: Batch, n_best: int, resources: Resources) -> list[list[Hypothesis]]:
        decoded, run = ffi.new(_DECODED), Call(batch, resources).run
        call(run, lib.ctc_op_decode, self.pointer, n_best, decoded, model_path=self.model_path)
        return self.hypotheses(decoded[0], batch.scores.shape[1])

    def hypotheses(self, decoded: Any, utterances: int) -> list[list[Hypothesis]]:
        """The hypotheses of each utterance in a `ctc_op_decoded`.

        They take ownership of `decoded`, which is freed once none of them needs it for its words.
        """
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
        count = found.label_count
        if not count:
            return []
        spans = ffi.new(_SPANS, count)
        call_interruptibly(lib.ctc_op_spans, decoded, index, spans)
        labels = ffi.unpack(ffi.cast("int64_t*", found.labels), count)
        return timed_words(self.pieces.words(labels), spans, count)

    def _describe_vocabulary(self, is_constrained: bool) -> None:
        """Give the native decoder each class's text and word-boundary flags.

        Constraints do not check special tokens. So under a constraint their text is made empty, or
        the output could violate it.
        """
        options = self._options
        options.pieces = self._strings(
            b"" if piece.is_special and is_constrained else piece.text for piece in self.pieces
        )
        options.piece_flags = self._array("uint8_t[]", map(_flags_of, self.pieces))

    def _describe_characters(self, unscored: Unscored) -> None:
        table = self._options.characters
        starts, flags = characters.flag_runs(self.speller, unscored)
        table.runs = len(starts)
        table.run_starts = self._array("int32_t[]", starts.tolist())
        table.run_flags = self._array("uint8_t[]", flags.tolist())

    def _describe_model(self, model: LanguageModel, matched: Match) -> None:
        options = self._options
        options.model, options.model_tokens = model._handle, self._strings(matched.tokens)
        if not matched.tokens:
            options.word_index = model._index(matched.capitals)
        if matched.capitals is not None:
            forms = characters.in_upper_case(self.speller, matched.capitals)
            options.characters.recased = self._array("int32_t[]", forms)
            options.characters.in_model_case = self._strings(forms.values())

    def _new_decoder(self) -> Any:
        options = ffi.new("ctc_op_decoder_options*", self._options[0])
        for name, value in self.numbers.items():
            setattr(options, name, value)
        return ffi.gc(call_interruptibly(lib.ctc_op_decoder_new, options), lib.ctc_op_decoder_free)

    def _array(self, kind: str, values: Iterable[Any]) -> int:
        """The address of a C array of these values."""
        self._buffers.append(array := ffi.new(kind, list(values)))
        return int(ffi.cast("uintptr_t", array))

    def _strings(self, texts: Iterable[str | bytes]) -> tuple[Any, int, int]:
        """The fields of a `ctc_op_strings`."""
        coded = [t.encode(errors="surrogateescape") if isinstance(t, str) else t for t in texts]
        self._buffers.append(joined := ffi.new("char[]", b"".join(coded)))
        return joined, self._array("int64_t[]", map(len, coded)), len(coded)


def _flags_of(piece: Piece) -> int:
    begins, ends = (
        lib.CTC_OP_BEGINS_WORD * piece.begins_word,
        lib.CTC_OP_ENDS_WORD * piece.ends_word,
    )
    return int(begins | ends | lib.CTC_OP_SPECIAL * piece.is_special)


class Handles:
    """A decoder's `Handle`s, one for each choice of the blank and the separator (`Roles`).

    If the tokens leave that choice in doubt, it depends on the scores being decoded. Nearly always
    only the first handle is needed. It is made at once, so that bad arguments are refused early.
    """

    def __init__(
        self, resolver: Resolver, terms: Terms, numbers: Mapping[str, Any], strict: bool
    ) -> None:
        self.resolver, self.terms, self._strict = resolver, terms, strict
        self.first_roles = resolver.provisional()
        first = Handle(resolver.speller(self.first_roles), terms, numbers, strict)
        self.numbers, self.model_path = first.numbers, first.model_path
        self._by_roles = {self.first_roles: first}

    def for_roles(self, roles: Roles) -> Handle:
        if (handle := self._by_roles.get(roles)) is not None:
            return handle
        if self.resolver.spells_alike(roles, self.first_roles):
            handle = self._by_roles[self.first_roles]
        else:
            handle = Handle(self.resolver.speller(roles), self.terms, self.numbers, self._strict)
        return self._by_roles.setdefault(roles, handle)

    def with_numbers(self, changes: Mapping[str, float]) -> Handles:
        other = copy.copy(self)
        first = self._by_roles[self.first_roles].with_numbers(changes)
        other.numbers, other._by_roles = first.numbers, {self.first_roles: first}
        return other
