"""Prefix beam search, with or without a language model."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypedDict, overload

import numpy as np
from numpy.typing import ArrayLike

from ctc_op._core.arrays import ManyUtterances, OneUtterance
from ctc_op._core.call import with_threads
from ctc_op._core.inputs import as_scores
from ctc_op._core.library import ffi, lib
from ctc_op._pairing import batch_for
from ctc_op._warnings import warn
from ctc_op.decoding import settings
from ctc_op.decoding.binding import call, call_with_scores, string_of
from ctc_op.decoding.hypothesis import Hypothesis
from ctc_op.decoding.model import LanguageModel
from ctc_op.decoding.settings import Hotwords, as_count, as_threshold, as_weight
from ctc_op.text.vocabulary import Vocabulary, VocabularyLike
from ctc_op.text.words import Word

if TYPE_CHECKING:
    from typing_extensions import Unpack

_READINGS = ffi.typeof("ctc_op_readings**")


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
        lm_weight: pyctcdecode's `alpha`.
        word_bonus: pyctcdecode's `beta`. By default 0.5 with a model, and 0 without.
        unknown_word_penalty: what a word that the model lacks costs, beyond its score as <unk>.
        unknown_letter_penalty: what each of its letters costs, so that gluing words does not pay.
        sentence_boundaries: whether the model scores an utterance from <s> to </s>.
        hotwords: words and phrases to favour, which the model need not know; or a mapping from
            each to its bonus.
        hotword_bonus: what each letter of a hotword earns, unless `hotwords` is a mapping.
        beam_width: the most prefixes that are kept after a frame, up to 2^20.
        beam_threshold: prefixes this many nats below the best are dropped. With inf, nothing but
            the width limits the search.
        class_threshold: classes this many nats below a frame's likeliest are not tried. By
            default it is 0.6 of `beam_threshold`, or all of it if there are hotwords.
    """

    def __init__(
        self,
        vocabulary: VocabularyLike,
        language_model: LanguageModel | str | os.PathLike[str] | None = None,
        *,
        blank: int | None = None,
        separator: str | None = None,
        lm_weight: float = 0.7,
        word_bonus: float | None = None,
        unknown_word_penalty: float = 4.0,
        unknown_letter_penalty: float = 0.75,
        sentence_boundaries: bool = True,
        hotwords: Hotwords | None = (),
        hotword_bonus: float = 1.25,
        beam_width: int = 32,
        beam_threshold: float = 9.0,
        class_threshold: float | None = None,
    ) -> None:
        tokens = Vocabulary(vocabulary, separator, blank)
        if word_bonus is None:
            word_bonus = 0 if language_model is None else settings.WORD_BONUS
        letter_bonus = as_weight(hotword_bonus, "hotword_bonus")
        bonuses = settings.hotword_bonuses(
            () if hotwords is None else hotwords, letter_bonus, tokens
        )
        beam_threshold = as_threshold(beam_threshold, "beam_threshold")
        if class_threshold is None:
            class_threshold = beam_threshold * (1 if bonuses else settings.CLASS_SHARE)
        self._numbers = {
            "lm_weight": as_weight(lm_weight, "lm_weight", least=0),
            "word_bonus": as_weight(word_bonus, "word_bonus"),
            "unknown_word_penalty": as_weight(unknown_word_penalty, "unknown_word_penalty"),
            "unknown_letter_penalty": as_weight(unknown_letter_penalty, "unknown_letter_penalty"),
            "sentence_boundaries": bool(sentence_boundaries),
            "beam_width": as_count(beam_width, "beam_width"),
            "beam_threshold": beam_threshold,
            "class_threshold": as_threshold(class_threshold, "class_threshold"),
        }
        model = _as_model(language_model)
        if model:
            settings.warn_unless_model_fits(model._sample, model.path, tokens)
        elif bonuses and (advice := tokens.advice_on_separator()):
            warn(f"hotwords count only as whole words, but no word can end. {advice}")
        self._vocabulary, self._model, self._bonuses = tokens, model, bonuses
        self._model_path = model.path if model else None
        self._space = "" if not tokens.separator and tokens.is_unspaced else " "
        self._handle = _new_handle(tokens, model, bonuses, self._numbers)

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

        A list has from 1 to `n_best` of them, and no more than the beam is wide. The other
        arguments are those of `ctc_loss`. A NaN in a live frame is a ValueError.
        """
        scores = as_scores(logits)
        batch = batch_for(self._vocabulary, scores, input_lengths, batch_first, from_logits)
        readings = ffi.new(_READINGS)
        call_with_scores(
            lib.ctc_op_decode,
            batch,
            self._handle,
            as_count(n_best, "n_best"),
            readings,
            model_path=self._model_path,
            resources=with_threads(threads),
        )
        found = self._hypotheses(readings[0], batch.all_frame_counts().tolist())
        return found if scores.ndim == 3 else found[0]

    def stream(self, *, from_logits: bool = True) -> Stream:
        """Begin an utterance that arrives in chunks. A decoder can have many streams at once."""
        return Stream(self, from_logits)

    def __getstate__(self) -> dict[str, Any]:
        """The constructor's arguments."""
        tokens = self._vocabulary
        given = {"vocabulary": tokens.given, "blank": tokens.blank, "separator": tokens.separator}
        return {**given, "language_model": self._model, "hotwords": self._bonuses, **self._numbers}

    def __setstate__(self, state: dict[str, Any]) -> None:
        BeamDecoder.__init__(self, **state.get("_native", state))  # see ctc_op/_released.py

    def __repr__(self) -> str:
        numbers = ", ".join(f"{name}={value}" for name, value in self._numbers.items())
        return f"BeamDecoder({len(self._vocabulary)} tokens, {self._model}, {numbers})"

    def _hypotheses(self, readings: Any, frame_counts: Sequence[int]) -> list[list[Hypothesis]]:
        """Those of each utterance, from a `ctc_op_readings`, which they take over."""
        readings, count = ffi.gc(readings, lib.ctc_op_readings_free), ffi.new("size_t*")
        listed = lib.ctc_op_hypotheses(readings, count)
        hypotheses: list[list[Hypothesis]] = [[] for _ in frame_counts]
        for index in range(count[0]):
            found = listed[index]
            labels = np.empty(found.label_count, np.int64)
            ffi.memmove(labels, ffi.cast("char*", found.labels), labels.nbytes)
            words = functools.partial(self._words, readings, index, found)
            rest = found.score, found.ctc_score, words, frame_counts[found.utterance], self._space
            hypotheses[found.utterance].append(Hypothesis(string_of(found.text), labels, *rest))
        return hypotheses

    def _words(self, readings: Any, index: int, found: Any) -> list[Word]:
        words = ffi.new("ctc_op_word[]", found.label_count)
        count = call(lib.ctc_op_words, self._handle, readings, index, words)
        text = ffi.unpack(found.text.bytes, found.text.size) if count else b""
        pieces = (text[word.text_start : word.text_end] for word in words[0:count])
        return [
            Word(piece.decode(errors="replace"), word.start, word.end, word.confidence)
            for piece, word in zip(pieces, words, strict=False)
        ]


class Stream:
    """One utterance, fed in chunks. `BeamDecoder.stream` makes these.

    However the frames are cut into chunks, the result is that of `BeamDecoder.decode`, to the bit.
    """

    def __init__(self, decoder: BeamDecoder, from_logits: bool) -> None:
        self._decoder, self._from_logits = decoder, from_logits
        self._handle = ffi.gc(call(lib.ctc_op_stream_new, decoder._handle), lib.ctc_op_stream_free)
        self._classes = 0  # until there are frames
        self._is_finished = False
        self._lock = threading.Lock()

    def feed(self, logits: ArrayLike, *, from_logits: bool | None = None) -> None:
        """Decode the next [T, A] frames. A chunk that is refused leaves the stream as it was.

        `from_logits` overrides the stream's.
        """
        scores = as_scores(logits)
        if scores.ndim != 2:
            raise ValueError(f"logits must be [T, A] for a stream, but its shape is {scores.shape}")
        from_logits = self._from_logits if from_logits is None else from_logits
        batch = batch_for(self._decoder._vocabulary, scores, from_logits=from_logits)
        with self._lock:
            if self._is_finished:
                raise ValueError("the stream is finished; start another with decoder.stream()")
            if scores.shape[1] != self._classes and lib.ctc_op_stream_frames(self._handle):
                raise ValueError(
                    f"logits has {scores.shape[1]} classes, but earlier chunks had {self._classes}"
                )
            self._classes = scores.shape[1]
            path = self._decoder._model_path
            call_with_scores(lib.ctc_op_stream_feed, batch, self._handle, model_path=path)

    @property
    def frames(self) -> int:
        """How many frames it has taken. After Ctrl-C, this tells whether it took the chunk."""
        with self._lock:
            return int(lib.ctc_op_stream_frames(self._handle))

    @property
    def text(self) -> str:
        """The best text so far. Later frames may change it, and its last word may be unfinished."""
        text = ffi.new("ctc_op_string*")
        with self._lock:
            self._call(lib.ctc_op_stream_text, text)
            return string_of(text)

    def finish(self, n_best: int = 1) -> list[Hypothesis]:
        """End the utterance, and return its best hypotheses, best first."""
        n_best = as_count(n_best, "n_best")
        with self._lock:
            readings = self._call(lib.ctc_op_stream_finish, n_best)
            self._is_finished = True
        return self._decoder._hypotheses(readings, [self.frames])[0]

    def __reduce__(self) -> NoReturn:
        raise TypeError("a stream cannot be copied or pickled; its decoder and hypotheses can")

    def _call(self, function: Any, argument: Any) -> Any:
        return call(function, self._handle, argument, model_path=self._decoder._model_path)


def _new_handle(
    vocabulary: Vocabulary,
    model: LanguageModel | None,
    bonuses: Mapping[str, float],
    numbers: Mapping[str, Any],
) -> Any:
    """A `ctc_op_decoder`. The caller keeps the model alive."""
    kept = []

    def address(kind: str, values: Iterable[Any]) -> int:
        kept.append(ffi.new(kind, list(values)))
        return int(ffi.cast("uintptr_t", kept[-1]))

    def strings(encoded: Sequence[bytes]) -> tuple[Any, int, int]:
        kept.append(joined := ffi.new("char[]", b"".join(encoded)))
        return joined, address("int64_t[]", map(len, encoded)), len(encoded)

    options = ffi.new("ctc_op_decoder_options*", numbers)
    options.texts = strings(vocabulary.pieces)
    options.begins_word = address("uint8_t[]", vocabulary.begins_word)
    options.hotwords = strings([hotword.encode() for hotword in bonuses])
    options.hotword_bonuses = address("double[]", bonuses.values())
    decoder = model._new_decoder(options) if model else call(lib.ctc_op_decoder_new, options)
    return ffi.gc(decoder, lib.ctc_op_decoder_free)


def _as_model(given: Any) -> LanguageModel | None:
    if given is None or isinstance(given, LanguageModel):
        return given
    if not isinstance(given, str | os.PathLike):
        raise TypeError(
            f"language_model must be a LanguageModel or a path, not a {type(given).__name__}"
        )
    return LanguageModel(given)
