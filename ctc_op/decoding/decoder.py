"""Prefix beam search, with or without a language model."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, overload

import numpy as np
from numpy.typing import ArrayLike

from ctc_op._core.arrays import ManyUtterances, OneUtterance
from ctc_op._core.call import Call, with_threads
from ctc_op._core.inputs import as_scores
from ctc_op._core.library import ffi, lib
from ctc_op._pairing import batch_for
from ctc_op.decoding import settings
from ctc_op.decoding.binding import call
from ctc_op.decoding.handle import Handle
from ctc_op.decoding.hypothesis import Hypothesis
from ctc_op.decoding.model import LanguageModel
from ctc_op.decoding.settings import Hotwords, as_count, as_threshold, as_weight
from ctc_op.decoding.stream import Stream
from ctc_op.decoding.units import Unit
from ctc_op.text.vocabulary import Vocabulary, VocabularyLike

if TYPE_CHECKING:
    from typing_extensions import Unpack

_DECODED = ffi.typeof("ctc_op_decoded**")


class _Keywords(TypedDict, total=False):
    batch_first: bool
    from_logits: bool
    n_best: int
    threads: int | None


class BeamDecoder:
    """Searches for the labels with the highest

        score = ln P_ctc(labels) + lm_weight * ln P_lm(words) + word_bonus * len(words)
                - the penalties of unknown words + the bonuses of hotwords

    by prefix beam search: see Hannun, Maas, Jurafsky and Ng, "First-Pass Large Vocabulary
    Continuous Speech Recognition using Bi-Directional Recurrent DNNs", 2014.

    A decoder never changes. Threads can share it, and it can be pickled.

    Args:
        vocabulary: each class's token, or a mapping from token to class as `get_vocab()` gives.
        language_model: a `LanguageModel`, the path of one, or None.
        blank: the blank's class; -1 is the last. By default it is worked out.
        separator: what marks the start of a word. By default it is worked out.
        lm_unit: "word", or "token" for a model of tokens or letters. By default it is worked out.
        lm_weight: pyctcdecode's `alpha`.
        word_bonus: pyctcdecode's `beta`. By default 0.5 with a model, and 0 without.
        unknown_word_penalty: what a word that the model lacks costs, beyond its score as <unk>.
            With inf, only the model's words and the hotwords are written.
        unknown_letter_penalty: what each of its letters costs, so that gluing words does not pay.
        sentence_boundaries: whether the model scores an utterance from <s> to </s>.
        hotwords: words and phrases to favour, which the model need not know; or a mapping from
            each to its bonus.
        hotword_bonus: what each letter of a hotword earns, unless `hotwords` is a mapping.
        lexicon: the only words that may be written.
        pattern: a regular expression that the whole text must match. It needs ctc-op[pattern].
        beam_width: the most prefixes that are kept after a frame, up to 2^20.
        beam_threshold: prefixes this many nats below the best are dropped. With inf, nothing but
            the width limits the search.
        class_threshold: classes this many nats below a frame's likeliest allowed class are not
            tried. By default it is 0.6 of `beam_threshold`, or all of it if there are hotwords.
    """

    def __init__(
        self,
        vocabulary: VocabularyLike,
        language_model: LanguageModel | str | os.PathLike[str] | None = None,
        *,
        blank: int | None = None,
        separator: str | None = None,
        lm_unit: Unit | None = None,
        lm_weight: float = 0.7,
        word_bonus: float | None = None,
        unknown_word_penalty: float = 4.0,
        unknown_letter_penalty: float = 0.75,
        sentence_boundaries: bool = True,
        hotwords: Hotwords = (),
        hotword_bonus: float = 1.25,
        lexicon: Iterable[str] | None = None,
        pattern: str | re.Pattern[str] | None = None,
        beam_width: int = 32,
        beam_threshold: float = 9.0,
        class_threshold: float | None = None,
    ) -> None:
        tokens = Vocabulary(vocabulary, separator, blank)
        if word_bonus is None:
            word_bonus = 0 if language_model is None else 0.5
        bonuses = settings.hotword_bonuses(hotwords, hotword_bonus, tokens)
        beam_threshold = as_threshold(beam_threshold, "beam_threshold")
        if class_threshold is None:
            class_threshold = beam_threshold * (1 if bonuses else 0.6)
        if unknown_word_penalty != math.inf:
            unknown_word_penalty = as_weight(unknown_word_penalty, "unknown_word_penalty")
        elif language_model is None:
            raise ValueError("unknown_word_penalty=inf needs a model; without one, pass lexicon=")
        self._numbers = {
            "lm_weight": as_weight(lm_weight, "lm_weight", least=0),
            "word_bonus": as_weight(word_bonus, "word_bonus"),
            "unknown_word_penalty": unknown_word_penalty,
            "unknown_letter_penalty": as_weight(unknown_letter_penalty, "unknown_letter_penalty"),
            "sentence_boundaries": bool(sentence_boundaries),
            "beam_width": as_count(beam_width, "beam_width"),
            "beam_threshold": beam_threshold,
            "class_threshold": as_threshold(class_threshold, "class_threshold"),
        }
        if isinstance(language_model, str | os.PathLike):
            language_model = LanguageModel(language_model)
        elif not isinstance(language_model, LanguageModel | None):
            kind = type(language_model).__name__
            raise TypeError(f"language_model must be a LanguageModel or a path, not a {kind}")
        self._terms = {
            "language_model": language_model,
            "lm_unit": lm_unit,
            "hotwords": bonuses,
            "lexicon": None if lexicon is None else settings.lexicon_words(lexicon, tokens),
            "pattern": pattern,
        }
        self._handle = Handle(tokens, self._terms, self._numbers)

    @overload
    def decode(
        self,
        logits: OneUtterance,
        input_lengths: ArrayLike | None = ...,
        **options: Unpack[_Keywords],
    ) -> list[Hypothesis]: ...
    @overload
    def decode(
        self,
        logits: ManyUtterances,
        input_lengths: ArrayLike | None = ...,
        **options: Unpack[_Keywords],
    ) -> list[list[Hypothesis]]: ...
    @overload
    def decode(
        self, logits: ArrayLike, input_lengths: ArrayLike | None = ..., **options: Unpack[_Keywords]
    ) -> list[Any]: ...
    def decode(
        self,
        logits: ArrayLike,
        input_lengths: ArrayLike | None = None,
        *,
        batch_first: bool = False,
        from_logits: bool = True,
        n_best: int = 1,
        threads: int | None = None,
    ) -> list[Any]:
        """The best hypotheses, best first: a list for [T, A] logits, and N such lists for a batch.

        A list has up to `n_best` of them, and no more than the beam is wide. It is empty if nothing
        that the constraints allow fits the frames. With `batch_first`, `logits` may be a list of
        utterances of different lengths. The other arguments are those of `ctc_loss`.
        """
        if isinstance(logits, (list, tuple)):
            if not logits and batch_first:
                return []
            if logits and np.ndim(logits[0]) == 2:
                logits, input_lengths = _stacked(logits, input_lengths, batch_first)
        handle, scores = self._handle, as_scores(logits)
        batch = batch_for(handle.vocabulary, scores, input_lengths, batch_first, from_logits)
        decoded, run = ffi.new(_DECODED), Call(batch, with_threads(threads)).run
        arguments = handle.pointer, as_count(n_best, "n_best"), decoded
        call(run, lib.ctc_op_decode, *arguments, model_path=handle.model_path)
        found = handle.hypotheses(decoded[0], batch.scores.shape[1])
        return found if scores.ndim == 3 else found[0]

    def stream(self, *, from_logits: bool = True) -> Stream:
        """Begin an utterance that arrives in chunks. A decoder can have many streams at once."""
        return Stream(self._handle, from_logits)

    def __getstate__(self) -> dict[str, Any]:
        """The constructor's arguments."""
        tokens = self._handle.vocabulary
        given = {"vocabulary": tokens.given, "blank": tokens.blank, "separator": tokens.separator}
        return {**given, **self._terms, **self._numbers}

    def __setstate__(self, state: dict[str, Any]) -> None:
        BeamDecoder.__init__(self, **state.get("_native", state))  # see ctc_op/_released.py

    def __repr__(self) -> str:
        numbers = ", ".join(f"{name}={value}" for name, value in self._numbers.items())
        tokens, model = len(self._handle.vocabulary), self._handle.model
        return f"BeamDecoder({tokens} tokens, {model}, {numbers})"


def _stacked(rows: Sequence[Any], input_lengths: Any, batch_first: bool) -> tuple[Any, Any]:
    """A list of [T, A] scores as one array with its lengths, if they differ in length."""
    shapes = [np.shape(row) for row in rows]
    if len(set(shapes)) == 1:
        return rows, input_lengths
    if not batch_first or input_lengths is not None:
        raise ValueError(
            "logits is a list of different lengths: for utterances, pass batch_first=True and no "
            "input_lengths"
        )
    for n, shape in enumerate(shapes):
        if shape[1:] != shapes[0][1:]:
            raise ValueError(f"logits: utterance {n} has shape {shape}, not [T, {shapes[0][1]}]")
    arrays = [as_scores(row) for row in rows]
    # The padding is never touched, so the system gives it no memory.
    padded = np.zeros((len(rows), *max(shapes)), np.result_type(*{a.dtype for a in arrays}))
    for row, array in zip(padded, arrays, strict=True):
        row[: len(array)] = array
    return padded, [len(array) for array in arrays]
