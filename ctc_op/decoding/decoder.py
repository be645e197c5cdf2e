"""Prefix beam search, with or without a language model."""

from __future__ import annotations

import copy
import math
import os
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, overload

import numpy as np
from numpy.typing import ArrayLike

from ctc_op._core.arrays import ManyUtterances, OneUtterance
from ctc_op._core.call import with_threads
from ctc_op._core.inputs import as_scores
from ctc_op._stored import opened, stored
from ctc_op.decoding import tuning, word_lists
from ctc_op.decoding.handle import Handles, Terms
from ctc_op.decoding.hypothesis import Hypothesis
from ctc_op.decoding.limits import as_count, as_threshold, as_weight
from ctc_op.decoding.matching import Unit
from ctc_op.decoding.model import LanguageModel
from ctc_op.decoding.stream import Stream
from ctc_op.decoding.word_lists import Hotwords
from ctc_op.vocabulary.scores import batch_for
from ctc_op.vocabulary.vocabulary import Vocabulary, VocabularyLike, resolver_of

if TYPE_CHECKING:
    from typing_extensions import Unpack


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
        vocabulary: a `Vocabulary`, or the tokens to make one of.
        language_model: a `LanguageModel`, the path of one, or None.
        blank: as for `Vocabulary`.
        separator: as for `Vocabulary`. If the tokens leave the blank or the separator in doubt, the
            scores decide.
        lm_unit: "word", or "token" for a model of tokens or letters. By default it is worked out.
        lm_weight: pyctcdecode's `alpha`. `tuned` finds the best for your data.
        word_bonus: pyctcdecode's `beta`. By default it offsets half of the weighted language model
            cost of an average word, and is 0 without a model.
        unknown_word_penalty: what a word that the model lacks costs, beyond its score as `<unk>`.
            With inf, only the model's words and the hotwords are written.
        unknown_letter_penalty: a further cost for each letter of an unknown word, so that the
            search does not gain by joining several words into one unknown word.
        sentence_boundaries: whether the model scores an utterance from `<s>` to `</s>`.
        hotwords: words and phrases to favour, which the model need not know; or a mapping from
            each to its bonus.
        hotword_bonus: what each letter of a hotword earns, unless `hotwords` is a mapping.
        lexicon: the only words that may be written, with the hotwords. Each may also be
            capitalised, or joined to others by hyphens.
        pattern: a regular expression that the whole text must match. It needs ctc-op[pattern].
        beam_width: the most prefixes that are kept after a frame, up to 2^20. Hotwords and
            constraints add a small reserve.
        beam_threshold: prefixes this many nats below the best are dropped. With inf, nothing but
            the width limits the search.
        class_threshold: classes this many nats below a frame's likeliest allowed class are not
            tried. By default it is 0.6 of `beam_threshold`, or all of it if there are hotwords.
    """

    __module__ = "ctc_op"
    _strict = True  # False for a decoder that an earlier release stored; see `refuse`

    def __init__(
        self,
        vocabulary: VocabularyLike,
        language_model: LanguageModel | str | os.PathLike[str] | None = None,
        *,
        blank: int | None = None,
        separator: str | None = None,
        lm_unit: Unit | None = None,
        lm_weight: float = 0.5,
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
        if isinstance(language_model, str | os.PathLike):
            language_model = LanguageModel(language_model)
        elif not isinstance(language_model, LanguageModel | None):
            kind = type(language_model).__name__
            raise TypeError(f"language_model must be a LanguageModel or a path, not a {kind}")
        terms = Terms(
            language_model,
            lm_unit,
            word_lists.checked_hotwords(hotwords),
            as_weight(hotword_bonus, "hotword_bonus"),
            None if lexicon is None else word_lists.checked_phrases(lexicon, "lexicon"),
            pattern,
        )
        beam_threshold = as_threshold(beam_threshold, "beam_threshold")
        if class_threshold is None:
            class_threshold = beam_threshold * (1 if terms.hotwords else 0.6)
        if unknown_word_penalty != math.inf:
            unknown_word_penalty = as_weight(unknown_word_penalty, "unknown_word_penalty")
        elif language_model is None:
            raise ValueError("unknown_word_penalty=inf needs a model; without one, pass lexicon=")
        numbers = {
            "lm_weight": as_weight(lm_weight, "lm_weight", least=0),
            "word_bonus": None if word_bonus is None else as_weight(word_bonus, "word_bonus"),
            "unknown_word_penalty": unknown_word_penalty,
            "unknown_letter_penalty": as_weight(unknown_letter_penalty, "unknown_letter_penalty"),
            "sentence_boundaries": bool(sentence_boundaries),
            "beam_width": as_count(beam_width, "beam_width"),
            "beam_threshold": beam_threshold,
            "class_threshold": as_threshold(class_threshold, "class_threshold"),
        }
        resolver = resolver_of(vocabulary, blank, separator, strict=self._strict)
        self._handles = Handles(resolver, terms, numbers, self._strict)

    @property
    def lm_weight(self) -> float:
        """As it was given, or as `tuned` chose it."""
        return float(self._handles.numbers["lm_weight"])

    @property
    def word_bonus(self) -> float:
        """As it was given, or as the default or `tuned` chose it."""
        return float(self._handles.numbers["word_bonus"])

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

        Each list has up to `n_best` hypotheses, and no more than `beam_width`. It is empty if
        nothing that the constraints allow fits the frames. With `batch_first`, `logits` may be a
        list of utterances of different lengths. `logits` may also hold probabilities. The other
        arguments are those of `ctc_loss`.
        """
        if isinstance(logits, (list, tuple)):
            if not logits and batch_first:
                return []
            if logits and np.ndim(logits[0]) == 2:
                logits, input_lengths = _stacked(logits, input_lengths, batch_first)
        scores, handles = as_scores(logits), self._handles
        batch, roles = batch_for(handles.resolver, scores, input_lengths, batch_first, from_logits)
        n_best, resources = as_count(n_best, "n_best"), with_threads(threads)
        found = handles.for_roles(roles).decode(batch, n_best, resources)
        return found if scores.ndim == 3 else found[0]

    def stream(self, *, from_logits: bool = True) -> Stream:
        """Begin an utterance that arrives in chunks. A decoder can have many streams at once."""
        return Stream(self._handles, from_logits)

    def tuned(
        self,
        logits: Iterable[ArrayLike],
        texts: Iterable[str],
        *,
        from_logits: bool = True,
        threads: int | None = None,
        progress: bool = True,
    ) -> BeamDecoder:
        """A new decoder, with the `lm_weight` and `word_bonus` that make the fewest word errors on
        a development set. The other settings stay as they are.

        It decodes the set at most 150 times, and the result is never worse on it than this decoder.

        Args:
            logits: the [T, A] scores of each utterance.
            texts: what is said in each, as typed. Letter case and punctuation do not count. In a
                script without spaces, each character counts as a word.
            from_logits: as for `decode`.
            threads: as for `decode`.
            progress: whether to show on stderr how far it has got.
        """
        utterances, references = tuning.development_set(logits, texts)
        scores, lengths = _stacked(utterances, None, batch_first=True)
        handles, resources = self._handles, with_threads(threads)
        batch, roles = batch_for(handles.resolver, as_scores(scores), lengths, True, from_logits)
        weights = tuning.best_weights(
            handles.for_roles(roles), batch, references, resources, progress
        )
        decoder = copy.copy(self)
        decoder._handles = handles.with_numbers(weights._asdict())
        return decoder

    @classmethod
    def _as_stored(cls, **arguments: Any) -> BeamDecoder:
        """Build a decoder from the arguments that an earlier release stored.

        Arguments that were accepted then but are refused today cause only a warning.
        """
        decoder = cls.__new__(cls)
        decoder._strict = False
        BeamDecoder.__init__(decoder, **arguments)
        return decoder

    def __copy__(self) -> BeamDecoder:
        """A decoder never changes, so its copy can share the native one."""
        decoder = object.__new__(type(self))
        vars(decoder).update(vars(self))
        return decoder

    def __getstate__(self) -> dict[str, Any]:
        """The constructor's arguments, and `strict`: whether today's checks apply to them."""
        handles = self._handles
        said = handles.resolver.arguments()
        arguments = {
            # Only a Vocabulary can state the number of classes.
            "vocabulary": said["tokens"] if said["classes"] is None else Vocabulary(**said),
            "blank": said["blank"],
            "separator": said["separator"],
            **handles.terms._asdict(),
            **handles.numbers,
        }
        if isinstance(pattern := handles.terms.pattern, re.Pattern):
            arguments |= {"pattern": pattern.pattern, "pattern_flags": pattern.flags}
        return stored(strict=self._strict, **arguments)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "format" in state:
            arguments = opened(state, "BeamDecoder")
        else:  # Release 9d810ec pickled the bare arguments, and 892438c a `NativeDecoder`.
            arguments = state["_native"].arguments if "_native" in state else dict(state)
        self._strict = arguments.pop("strict", False)
        if "pattern_flags" in arguments:
            arguments["pattern"] = re.compile(arguments["pattern"], arguments.pop("pattern_flags"))
        BeamDecoder.__init__(self, **arguments)

    def __repr__(self) -> str:
        handles = self._handles
        numbers = ", ".join(f"{name}={value}" for name, value in handles.numbers.items())
        tokens, model = len(handles.resolver.tokens), handles.terms.language_model
        return f"BeamDecoder({tokens} tokens, {model}, {numbers})"


def _stacked(rows: Sequence[Any], input_lengths: Any, batch_first: bool) -> tuple[Any, Any]:
    """Pad a list of [T, A] scores into one [N, T, A] array, and return it with their lengths.

    If all have the same shape, `rows` and `input_lengths` are returned unchanged.
    """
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
