"""pyctcdecode's interface on `ctc_op.BeamDecoder`. docs/decoding.md lists the differences."""

from __future__ import annotations

import functools
import itertools
import json
import math
import os
import re
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ctc_op._core.arrays import as_numbers
from ctc_op._core.diagnostics import warn
from ctc_op._core.inputs import as_scores
from ctc_op._core.library import lib
from ctc_op._core.probabilities import are_probabilities
from ctc_op.decoding import BeamDecoder, Hypothesis, LanguageModel
from ctc_op.decoding.settings import as_number, as_weight
from ctc_op.text.spelling import Speller
from ctc_op.text.vocabulary import WORDPIECE, Vocabulary

__all__ = ["BeamSearchDecoderCTC", "build_ctcdecoder"]

_MARK, _UNKNOWN = "\N{LOWER ONE EIGHTH BLOCK}", "\N{DOUBLE QUESTION MARK}"
_KINDS = {list: "a list", bool: "true or false", float: "a number"}
_Result = TypeVar("_Result")
WordFrames = list[tuple[str, tuple[int, int]]]


class _Weights(NamedTuple):
    """Named as in a folder's attrs.json."""

    alpha: float = 0.5
    beta: float = 1.5
    unk_score_offset: float = -10.0
    score_boundary: bool = True

    def as_options(self) -> dict[str, Any]:
        alpha = as_weight(self.alpha, "alpha", least=0)
        # An unknown word of six letters costs what it does in pyctcdecode.
        penalty = -alpha * as_weight(self.unk_score_offset, "unk_score_offset") * math.log(10)
        return {
            "lm_weight": alpha,
            "word_bonus": as_weight(self.beta, "beta"),
            "unknown_word_penalty": penalty * 0.7,
            "unknown_letter_penalty": penalty * 0.05,
            "sentence_boundaries": self.score_boundary,
        }


class _Beam(NamedTuple):
    """All the hypotheses with one text."""

    best: Hypothesis
    logit_score: float

    @property
    def lm_score(self) -> float:
        return self.best.score - self.best.ctc_score + self.logit_score

    @property
    def word_frames(self) -> WordFrames:
        return [(word.text, (int(word.start), int(word.end))) for word in self.best.words]


class BeamSearchDecoderCTC:
    """Make one with `build_ctcdecoder` or `load_from_dir`."""

    def __init__(
        self, labels: list[str], is_bpe: bool, model: LanguageModel | None, weights: _Weights
    ) -> None:
        self._labels = [label[:1] + label[1:].removesuffix(_MARK) for label in labels]
        self._separator = _MARK if is_bpe else " "
        self._model, self._weights = model, weights
        self._last: tuple[Any, BeamDecoder] | None = None
        self._decoder(100, -10.0, -5.0, None, 10.0)  # to refuse bad settings now

    @classmethod
    def load_from_dir(
        cls, filepath: str | os.PathLike[str], unigram_encoding: str | None = None
    ) -> BeamSearchDecoderCTC:
        """From a folder with alphabet.json and perhaps language_model/, as pyctcdecode saves it."""
        path = Path(filepath, "alphabet.json")
        labels, is_bpe = _read_json(path, labels=list, is_bpe=bool)
        if "" not in labels:
            raise ValueError(f'{path}: "labels" must be a list that has the blank, ""')
        if not (folder := Path(filepath, "language_model")).exists():
            return cls(labels, is_bpe, None, _Weights())
        kinds = {name: type(default) for name, default in _Weights()._asdict().items()}
        weights = _Weights(*_read_json(folder / "attrs.json", **kinds))
        models = [path for path in sorted(folder.iterdir()) if _is_model(path.name)]
        if len(models) != 1:
            names = [path.name for path in models]
            raise ValueError(f"{folder} must hold one .arpa, .bin or .binary file, but has {names}")
        return cls(labels, is_bpe, LanguageModel(models[0]), weights)

    def reset_params(
        self,
        alpha: float | None = None,
        beta: float | None = None,
        unk_score_offset: float | None = None,
        lm_score_boundary: bool | None = None,
    ) -> None:
        """Change the model's weights without reading it again."""
        given = zip((alpha, beta, unk_score_offset, lm_score_boundary), self._weights, strict=True)
        weights = _Weights._make(old if new is None else new for new, old in given)
        weights.as_options()  # to refuse bad ones now
        self._weights = weights

    def cleanup(self) -> None:
        """Does nothing: the model is freed with the last decoder that has it."""

    def decode(
        self,
        logits: ArrayLike,
        beam_width: int = 100,
        beam_prune_logp: float = -10.0,
        token_min_logp: float = -5.0,
        hotwords: Iterable[str] | None = None,
        hotword_weight: float = 10.0,
        lm_start_state: None = None,
    ) -> str:
        """The best text of [T, A] logits, log-probabilities or probabilities."""
        _refuse_state(lm_start_state)
        search = self._search(beam_width, beam_prune_logp, token_min_logp, hotwords, hotword_weight)
        return search(logits)[0].best.text

    def decode_beams(
        self,
        logits: ArrayLike,
        beam_width: int = 100,
        beam_prune_logp: float = -10.0,
        token_min_logp: float = -5.0,
        prune_history: bool = False,
        hotwords: Iterable[str] | None = None,
        hotword_weight: float = 10.0,
        lm_start_state: None = None,
    ) -> list[tuple[str, None, WordFrames, float, float]]:
        """Best first: the text, None, each word's frames, the logit score and the whole score."""
        _refuse_state(lm_start_state)
        search = self._search(beam_width, beam_prune_logp, token_min_logp, hotwords, hotword_weight)
        return [
            (b.best.text, None, b.word_frames, b.logit_score, b.lm_score) for b in search(logits)
        ]

    def decode_batch(
        self,
        pool: Any,
        logits_list: Iterable[ArrayLike],
        beam_width: int = 100,
        beam_prune_logp: float = -10.0,
        token_min_logp: float = -5.0,
        hotwords: Iterable[str] | None = None,
        hotword_weight: float = 10.0,
    ) -> list[str]:
        """`decode` for each utterance. Threads do the work, so `pool` may be None."""
        search = self._search(beam_width, beam_prune_logp, token_min_logp, hotwords, hotword_weight)
        return _on_threads(lambda logits: search(logits)[0].best.text, logits_list)

    def decode_beams_batch(
        self,
        pool: Any,
        logits_list: Iterable[ArrayLike],
        beam_width: int = 100,
        beam_prune_logp: float = -10.0,
        token_min_logp: float = -5.0,
        prune_history: bool = False,
        hotwords: Iterable[str] | None = None,
        hotword_weight: float = 10.0,
    ) -> list[list[tuple[str, WordFrames, float, float]]]:
        """`decode_beams` for each utterance, without the None. `pool` may be None."""
        search = self._search(beam_width, beam_prune_logp, token_min_logp, hotwords, hotword_weight)
        return _on_threads(
            lambda x: [(b.best.text, b.word_frames, b.logit_score, b.lm_score) for b in search(x)],
            logits_list,
        )

    def _search(self, width: int, prune: float, *rest: Any) -> Callable[[ArrayLike], list[_Beam]]:
        decoder = self._decoder(width, prune, *rest)
        return functools.partial(_beams, decoder, len(self._labels), width, prune)

    def _decoder(
        self, width: int, prune: float, least: float, hotwords: Iterable[str] | None, weight: float
    ) -> BeamDecoder:
        """The one for these settings, which are most often those of the call before."""
        if isinstance(hotwords, str):
            raise TypeError(f"hotwords must be a list of words, not {hotwords!r}")
        words = " ".join(() if hotwords is None else hotwords).split()
        settings, last = (width, prune, least, words, weight, self._weights), self._last
        if last and last[0] == settings:
            return last[1]
        decoder = BeamDecoder(
            self._labels,
            self._model,
            blank=self._labels.index(""),
            separator=self._separator,
            hotwords=dict.fromkeys(self._spellable(words), as_weight(weight, "hotword_weight")),
            beam_width=width,
            beam_threshold=-as_number(prune, "beam_prune_logp", -math.inf, 0),
            class_threshold=-as_number(least, "token_min_logp", -math.inf, 0),
            **(self._weights.as_options() if self._model else {}),
        )
        self._last = settings, decoder
        return decoder

    def _spellable(self, words: list[str]) -> list[str]:
        if not words:
            return []
        speller, spelled = Speller(Vocabulary(self._labels, self._separator)), []
        for word in words:
            try:
                spelled.append(speller.write(word))
            except ValueError as error:
                warn(f"hotwords: {error}, so it is left out", UserWarning)
        return spelled


def build_ctcdecoder(
    labels: Iterable[str],
    kenlm_model_path: str | os.PathLike[str] | None = None,
    unigrams: Collection[str] | None = None,
    alpha: float = 0.5,
    beta: float = 1.5,
    unk_score_offset: float = -10.0,
    lm_score_boundary: bool = True,
) -> BeamSearchDecoderCTC:
    """A decoder for these labels. `unigrams` is not needed: the model's own words are used.

    The blank is "", <pad> or [PAD], or else "_" among letters, or else a further class at the end.
    Words are divided by " " or else "|", or by the marks of SentencePiece or WordPiece.
    """
    labels = list(labels)
    Vocabulary(labels)  # to refuse what is no string
    if len(set(labels)) < len(labels):
        twice = next(label for label in labels if labels.count(label) > 1)
        raise ValueError(f"labels has duplicate entries, such as {twice!r}")
    is_bpe = any(label.startswith((WORDPIECE, _MARK)) for label in labels)
    if is_bpe and any(" " in label for label in labels):
        raise ValueError("labels has subword marks, so no label may have a space")
    model = None if kenlm_model_path is None else LanguageModel(kenlm_model_path)
    weights = _Weights(alpha, beta, unk_score_offset, lm_score_boundary)
    return BeamSearchDecoderCTC(_normalized(labels, is_bpe), is_bpe, model, weights)


def _normalized(labels: list[str], is_bpe: bool) -> list[str]:
    """As in alphabet.json: the blank is "", and a space or SentencePiece's mark begins a word."""
    if any(label.startswith(WORDPIECE) for label in labels):
        labels = [_from_wordpiece(label) for label in labels]
    unknown = _MARK + _UNKNOWN if is_bpe else _UNKNOWN
    labels = [re.sub(r"(?i)^[<\[]pad[>\]]$", "", label) for label in labels]
    labels = [re.sub(r"(?i)^[<\[]unk[>\]]$", unknown, label) for label in labels]
    for usual, other in [] if is_bpe else [(" ", "|"), ("", "_")]:
        if usual not in labels:
            labels = [usual if label == other else label for label in labels]
    return labels if "" in labels else [*labels, ""]


def _from_wordpiece(label: str) -> str:
    if label.startswith(WORDPIECE):
        return label.removeprefix(WORDPIECE) or "#"  # a bare "##" must not become the blank
    is_kept = label in ("", _MARK) or re.fullmatch(r"[<\[].+[>\]]", label)
    return label if is_kept else _MARK + label


def _beams(
    decoder: BeamDecoder, classes: int, width: int, prune: float, logits: ArrayLike
) -> list[_Beam]:
    scores = as_scores(logits)
    if scores.ndim != 2 or scores.shape[1] != classes:
        raise ValueError(
            f"logits must be [T, {classes}] for these labels and the blank, "
            f"but its shape is {scores.shape}"
        )
    if are_probabilities(scores[:1]) and are_probabilities(scores):
        scores = np.log(np.maximum(as_numbers(scores), 1e-15, dtype=np.float64))
    beams: dict[str, _Beam] = {}
    for found in decoder.decode(scores, n_best=width):
        if beam := beams.get(found.text):
            total = float(np.logaddexp(beam.logit_score, found.ctc_score))
            beams[found.text] = _Beam(beam.best, total)
        else:
            beams[found.text] = _Beam(found, found.ctc_score)
    ranked = sorted(beams.values(), key=lambda beam: -beam.lm_score)
    least = ranked[0].lm_score + prune
    return [beam for beam in ranked if beam.lm_score >= least]


def _on_threads(decode: Callable[[Any], _Result], utterances: Iterable[Any]) -> list[_Result]:
    def decode_one(n: int, logits: Any) -> _Result:
        try:
            return decode(logits)
        except ValueError as error:
            cause = str(error).replace("logits: utterance 0", "it")
            raise ValueError(f"logits_list[{n}]: {cause}") from None

    with ThreadPoolExecutor(lib.ctc_op_default_threads()) as threads:
        return list(threads.map(decode_one, itertools.count(), utterances))


def _refuse_state(state: Any) -> None:
    if state is not None:
        raise ValueError("lm_start_state is not supported; BeamDecoder.stream decodes in chunks")


def _is_model(name: str) -> bool:
    return re.fullmatch(r"(?i)[^.].*\.(arpa|bin|binary)(\.gz)?", name) is not None


def _read_json(path: Path, **kinds: type) -> list[Any]:
    """The values of these keys, each of which must be of its kind."""
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not JSON: {error}") from None
    for key, kind in kinds.items():
        if not isinstance(content, dict) or key not in content:
            raise ValueError(f'{path} has no "{key}"')
        if not isinstance(value := content[key], kind if kind is list else (kind, int)):
            raise ValueError(f'{path}: "{key}" must be {_KINDS[kind]}, not {json.dumps(value)}')
    return [content[key] for key in kinds]
