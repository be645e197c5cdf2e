"""pyctcdecode's interface on `ctc_op.BeamDecoder`. docs/pyctcdecode.md lists the differences."""

from __future__ import annotations

import functools
import json
import math
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ctc_op._core.arrays import as_array
from ctc_op._core.inputs import as_scores
from ctc_op._core.library import lib
from ctc_op._stored import opened, stored
from ctc_op._warnings import warn
from ctc_op.decoding import BeamDecoder, Hypothesis, LanguageModel
from ctc_op.decoding.limits import as_number, as_weight
from ctc_op.decoding.threads import map_on_threads
from ctc_op.vocabulary import Vocabulary
from ctc_op.vocabulary.pyctcdecode_labels import labels_of, tokens_of
from ctc_op.vocabulary.resolver import Resolver

__all__ = ["BeamSearchDecoderCTC", "build_ctcdecoder"]

_MODEL_NAME = r"[^.].*\.(arpa|bin|binary)"  # pyctcdecode takes no other
_ATTRS = {"alpha": float, "beta": float, "unk_score_offset": float, "score_boundary": bool}
_KINDS = {list: "a list", bool: "true or false", float: "a number"}
WordFrames = list[tuple[str, tuple[int, int]]]
Beam = tuple[str, WordFrames, float, float]  # the text, its words, the logit score, the whole score


class _Weights(NamedTuple):
    """Release 892438c's pickles name this class."""

    alpha: float = 0.5
    beta: float = 1.5
    unk_score_offset: float = -10.0
    score_boundary: bool = True

    def as_options(self) -> dict[str, Any]:
        alpha = as_weight(self.alpha, "alpha", least=0)
        # Shared out so that an unknown word of six letters costs what it does in pyctcdecode.
        penalty = -alpha * as_weight(self.unk_score_offset, "unk_score_offset") * math.log(10)
        return {
            "lm_weight": alpha,
            "word_bonus": as_weight(self.beta, "beta"),
            "unknown_word_penalty": penalty * 0.7,
            "unknown_letter_penalty": penalty * 0.05,
            "sentence_boundaries": self.score_boundary,
        }


class BeamSearchDecoderCTC:
    """Make one with `build_ctcdecoder`, `load_from_dir` or `load_from_hf_hub`."""

    def __init__(
        self, labels: list[str], is_bpe: bool, model: LanguageModel | None, weights: Iterable[Any]
    ) -> None:
        self._labels, self._is_bpe = list(labels), bool(is_bpe)
        self._model, self._weights = model, _Weights(*weights)
        self._last: tuple[Any, BeamDecoder] | None = None
        self._search(100, -10.0, -5.0, None, 10.0)  # to refuse bad settings now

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
        weights = _read_json(folder / "attrs.json", **_ATTRS)
        names = [n for n in os.listdir(folder) if re.fullmatch(rf"(?i){_MODEL_NAME}(\.gz)?", n)]
        if len(names) != 1:
            raise ValueError(f"{folder} must hold one .arpa, .bin or .binary file, but has {names}")
        return cls(labels, is_bpe, LanguageModel(folder / names[0]), weights)

    @classmethod
    def load_from_hf_hub(
        cls, model_id: str, cache_dir: str | Path | None = None, **kwargs: Any
    ) -> BeamSearchDecoderCTC:
        """From a repository on Hugging Face. `kwargs` go to huggingface_hub's snapshot_download."""
        from huggingface_hub import snapshot_download

        kwargs.setdefault("allow_patterns", ["alphabet.json", "language_model/*"])
        return cls.load_from_dir(snapshot_download(model_id, cache_dir=cache_dir, **kwargs))

    def save_to_dir(self, filepath: str | os.PathLike[str]) -> None:
        """Save it, with a copy of its model, so that pyctcdecode can load it too."""
        if (folder := Path(filepath, "language_model")).exists():
            raise FileExistsError(f"{folder} exists; remove it, or save to another folder")
        os.makedirs(filepath, exist_ok=True)
        # All is written aside first, so that a full disk leaves no part of a decoder.
        with tempfile.TemporaryDirectory(prefix=".", dir=filepath) as aside:
            alphabet = {"labels": self._labels, "is_bpe": self._is_bpe}
            Path(aside, "alphabet.json").write_text(json.dumps(alphabet))
            if self._model:
                _save_model(self._model, self._weights, Path(aside, folder.name))
            for name in os.listdir(aside):
                os.replace(Path(aside, name), Path(filepath, name))

    def __getstate__(self) -> dict[str, Any]:
        weights = tuple(self._weights)
        return stored(labels=self._labels, is_bpe=self._is_bpe, model=self._model, weights=weights)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Release 9d810ec's pickles call the constructor instead."""
        if "format" in state:
            BeamSearchDecoderCTC.__init__(self, **opened(state, "BeamSearchDecoderCTC"))
        else:  # the attributes that release 892438c had
            labels, is_bpe = state["_labels"], state["_separator"] != " "
            BeamSearchDecoderCTC.__init__(self, labels, is_bpe, state["_model"], state["_weights"])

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
        return next(search(logits))[0]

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
        return [(beam[0], None, *beam[1:]) for beam in search(logits)]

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
        return _on_threads(lambda logits: next(search(logits))[0], logits_list)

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
    ) -> list[list[Beam]]:
        """`decode_beams` for each utterance, without the None. `pool` may be None."""
        search = self._search(beam_width, beam_prune_logp, token_min_logp, hotwords, hotword_weight)
        return _on_threads(lambda logits: list(search(logits)), logits_list)

    def _search(
        self, width: int, prune: float, least: float, hotwords: Iterable[str] | None, weight: float
    ) -> Callable[[ArrayLike], Iterator[Beam]]:
        """A function from logits to beams. The last decoder is reused if its settings are these."""
        if isinstance(hotwords, str):
            raise TypeError(f"hotwords must be a list of words, not {hotwords!r}")
        words = " ".join(() if hotwords is None else hotwords).split()
        settings, last = (width, prune, least, words, weight, self._weights), self._last
        if not last or last[0] != settings:
            tokens = tokens_of(self._labels, self._is_bpe)
            spelled = _spellable(words, tokens) if words else []
            decoder = BeamDecoder._as_stored(
                language_model=self._model,
                hotwords=dict.fromkeys(spelled, as_weight(weight, "hotword_weight")),
                beam_width=width,
                beam_threshold=-as_number(prune, "beam_prune_logp", -math.inf, 0),
                class_threshold=-as_number(least, "token_min_logp", -math.inf, 0),
                **tokens,
                **(self._weights.as_options() if self._model else {}),
            )
            self._last = last = settings, decoder
        return functools.partial(_beams, last[1], len(self._labels), width, prune)


def build_ctcdecoder(
    labels: Iterable[str] | Vocabulary,
    kenlm_model_path: str | os.PathLike[str] | None = None,
    unigrams: Collection[str] | None = None,
    alpha: float = 0.5,
    beta: float = 1.5,
    unk_score_offset: float = -10.0,
    lm_score_boundary: bool = True,
) -> BeamSearchDecoderCTC:
    """A decoder for these labels. `unigrams` is not needed: the model's own words are used.

    The blank is "", <pad> or [PAD], or else "_" among letters, or else a further class at the end.
    Words are divided by " " or else "|", or by the prefixes of SentencePiece or WordPiece. A
    `Vocabulary` brings its own blank and separator.
    """
    labels, is_bpe = labels_of(labels)
    model = None if kenlm_model_path is None else LanguageModel(kenlm_model_path)
    if model:  # A decoder that is loaded only warns of a model that cannot help. A new one refuses.
        BeamDecoder(language_model=model, **tokens_of(labels, is_bpe))
    weights = alpha, beta, unk_score_offset, lm_score_boundary
    return BeamSearchDecoderCTC(labels, is_bpe, model, weights)


def _spellable(hotwords: list[str], tokens: dict[str, Any]) -> list[str]:
    resolver = Resolver(tokens["vocabulary"], tokens["blank"], tokens["separator"])
    speller, spelled = resolver.speller(resolver.provisional()), []
    for word in hotwords:
        try:
            spelled.append(speller.write(word))
        except ValueError as error:
            warn(f"hotwords: {error}, so it is left out")
    return spelled


def _beams(
    decoder: BeamDecoder, classes: int, width: int, prune: float, logits: ArrayLike
) -> Iterator[Beam]:
    """Best first. Hypotheses with the same text make one beam, with their probabilities summed."""
    scores = as_array(logits, "logits")
    scores = as_scores(scores.astype(np.float64) if scores.dtype.kind in "iu" else scores)
    if scores.ndim != 2 or scores.shape[1] != classes:
        raise ValueError(
            f"logits must be [T, {classes}] for these labels and the blank, "
            f"but its shape is {scores.shape}"
        )
    by_text: dict[str, list[Hypothesis]] = {}
    for found in decoder.decode(scores, n_best=width):
        by_text.setdefault(found.text, []).append(found)
    beams = []
    for same in by_text.values():
        total = float(np.logaddexp.reduce([found.ctc_score for found in same]))
        beams.append((same[0].score - same[0].ctc_score + total, total, same[0]))
    beams.sort(key=lambda beam: -beam[0])
    for lm_score, logit_score, best in beams:
        if lm_score >= beams[0][0] + prune:
            frames = [(word.text, (int(word.start), int(word.end))) for word in best.words]
            yield best.text, frames, logit_score, lm_score


def _on_threads(decode: Callable[[Any], Any], utterances: Iterable[Any]) -> list[Any]:
    results = map_on_threads(decode, utterances, lib.ctc_op_default_threads(), caller_works=True)
    for n, result in enumerate(results):
        if isinstance(result, ValueError):
            raise ValueError(f"logits_list[{n}]: {result}".replace("logits: utterance 0", "it"))
        if isinstance(result, Exception):
            raise result
    return results


def _refuse_state(state: Any) -> None:
    if state is not None:
        raise ValueError("lm_start_state is not supported; BeamDecoder.stream decodes in chunks")


def _save_model(model: LanguageModel, weights: _Weights, folder: Path) -> None:
    model._check_file()
    folder.mkdir()
    attrs = {name: kind(getattr(weights, name)) for name, kind in _ATTRS.items()}
    (folder / "attrs.json").write_text(json.dumps(attrs))
    words = sorted(word for word in model._words()[1:] if word.lower() not in ("<s>", "</s>"))
    (folder / "unigrams.txt").write_text("".join(f"{word}\n" for word in words), "utf-8", "replace")
    name = os.path.basename(model.path)
    shutil.copyfile(model.path, folder / (name if re.fullmatch(_MODEL_NAME, name) else "model.bin"))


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
