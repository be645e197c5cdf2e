"""The decoders that benchmarks/decoding.py compares, each set up to give the best text of a clip.

The others run at beam 100 and with weights that suit the clips, unless a name says otherwise.
The narrow beams show what is left of the gap when both sides are tuned for speed.
"""

from __future__ import annotations

import functools
import importlib
import itertools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import fast_ctc_decode
import numpy as np
from flashlight.lib.text import decoder as flashlight
from flashlight.lib.text.decoder.kenlm import KenLM
from flashlight.lib.text.dictionary import Dictionary

import ctc_op

Decode = Callable[[np.ndarray], str]
Weights = tuple[float, float]  # of the language model, and the word bonus

WORD_START = "\N{LOWER ONE EIGHTH BLOCK}"
OURS, BEAM = "ctc-op, defaults", 100
_FOR_LETTERS = {"lm_weight": 0.7, "word_bonus": 0.5}  # which suit the spoken letters
DISTRIBUTIONS = ("pyctcdecode", "ctc-beam-decoder", "flashlight-text", "fast-ctc-decode", "kenlm")


def ours(vocabulary: list[str], arpa: Path | None, **options: Any) -> Decode:
    decoder = ctc_op.BeamDecoder(vocabulary, arpa, **options)
    return lambda clip: decoder.decode(clip, from_logits=False)[0].text


def _words_of(arpa: Path) -> list[str]:
    unigrams = arpa.read_text().partition("\\1-grams:\n")[2].partition("\n\n")[0]
    return [line.split()[1] for line in unigrams.splitlines() if "<" not in line]


def _spellable_words(vocabulary: list[str], arpa: Path) -> list[str]:
    return [word for word in _words_of(arpa) if set(word) <= set(vocabulary)]


def _ours_with_lexicon(vocabulary: list[str], arpa: Path, **options: Any) -> Decode:
    return ours(
        vocabulary, arpa, lexicon=_spellable_words(vocabulary, arpa), **_FOR_LETTERS, **options
    )


def _like_pyctcdecode(
    module: str, vocabulary: list[str], arpa: Path, weights: Weights = (0.7, 1.5)
) -> Decode:
    build, (alpha, beta) = importlib.import_module(module).build_ctcdecoder, weights
    decoder = build(vocabulary, str(arpa), unigrams=_words_of(arpa), alpha=alpha, beta=beta)
    return functools.partial(decoder.decode, beam_width=BEAM)


def _subwords(word: str, classes: dict[str, int]) -> list[int]:
    """As SentencePiece's BPE splits a word: the merges that it learnt first come first."""
    pieces = [WORD_START, *word]
    while merges := [
        (classes[a + b], i)
        for i, (a, b) in enumerate(itertools.pairwise(pieces))
        if a + b in classes
    ]:
        _, i = min(merges)
        pieces[i : i + 2] = [pieces[i] + pieces[i + 1]]
    return [classes[piece] for piece in pieces]


def _flashlight_options(beam: int, lm_weight: float) -> dict[str, Any]:
    search = {"beam_size": beam, "beam_size_token": 10, "beam_threshold": 12, "log_add": False}
    return search | {
        "lm_weight": lm_weight,
        "sil_score": 0,
        "criterion_type": flashlight.CriterionType.CTC,
    }


def _flashlight(
    vocabulary: list[str], arpa: Path, weights: Weights | None = None, beam: int = BEAM
) -> Decode:
    """Its decoder with a lexicon, set up as torchaudio does."""
    words, classes = _spellable_words(vocabulary, arpa), {t: c for c, t in enumerate(vocabulary)}
    has_subwords = WORD_START in classes
    blank = classes.get("<pad>", len(classes))
    silence = blank if has_subwords else classes["|"]
    lm_weight, word_score = weights or (1 if has_subwords else 1.5, 0)
    model = KenLM(str(arpa), Dictionary([*words, "<unk>"]))
    trie, start = flashlight.Trie(max(len(classes), blank + 1), silence), model.start(False)
    for index, word in enumerate(words):
        labels = _subwords(word, classes) if has_subwords else [classes[c] for c in word + "|"]
        trie.insert(labels, index, model.score(start, index)[1])
    trie.smear(flashlight.SmearingMode.MAX)
    options = flashlight.LexiconDecoderOptions(
        word_score=word_score, unk_score=-math.inf, **_flashlight_options(beam, lm_weight)
    )
    decoder = flashlight.LexiconDecoder(options, trie, model, silence, blank, len(words), [], False)

    def decode(clip: np.ndarray) -> str:
        best = decoder.decode(clip.ctypes.data, *clip.shape)[0]
        return " ".join(words[index] for index in best.words if index >= 0)

    return decode


def _flashlight_on_tokens(vocabulary: list[str], arpa: Path, beam: int = BEAM) -> Decode:
    """Its decoder without a lexicon. The blank is last."""
    model, blank = KenLM(str(arpa), Dictionary([*vocabulary, "<blank>"])), len(vocabulary)
    options = flashlight.LexiconFreeDecoderOptions(**_flashlight_options(beam, lm_weight=1))
    decoder = flashlight.LexiconFreeDecoder(options, model, blank, blank, [])

    def decode(clip: np.ndarray) -> str:
        path = decoder.decode(clip.ctypes.data, *clip.shape)[0].tokens
        return "".join(vocabulary[c] for c, _ in itertools.groupby(path) if c != blank).replace(
            WORD_START, " "
        )

    return decode


def _fast_ctc_decode(vocabulary: list[str], _: Path) -> Decode:
    def decode(clip: np.ndarray) -> str:
        text, _ = fast_ctc_decode.beam_search(np.exp(clip), vocabulary, BEAM, math.exp(-5))
        return text.replace("|", " ")

    return decode


def _greedy(vocabulary: list[str], _: Path) -> Decode:
    tokens = [token.replace("|", " ") for token in vocabulary]
    return lambda clip: "".join(tokens[c] for c, _ in itertools.groupby(clip.argmax(1)) if c)


_beam_decoder = functools.partial(_like_pyctcdecode, "ctc_beam_decoder")
_pyctcdecode = functools.partial(_like_pyctcdecode, "pyctcdecode")

# Each peer, its default weights, and the weights of the model that are tried in tuning it.
# flashlight has no defaults, so these are torchaudio's. It scores in log10, and the others in nats.
TUNABLE: dict[str, tuple[Callable[..., Decode], Weights, list[float]]] = {
    "ctc-beam-decoder": (_beam_decoder, (0.5, 1.5), [0.1, 0.2, 0.35, 0.5, 0.7]),
    "flashlight-text": (_flashlight, (2, 0), [0.25, 0.5, 0.8, 1.2, 2]),
    "pyctcdecode": (_pyctcdecode, (0.5, 1.5), [0.1, 0.2, 0.35, 0.5, 0.7]),
}
BONUSES = [0, 1.5, 3, 4.5]

# For each race: the clips, the model, and the decoders, of which the first sets the pace.
RACES: dict[str, tuple[str, str, dict[str, Callable[[list[str], Path], Decode]]]] = {
    "Letters, a model of words": (
        "noisy_speech",
        "english",
        {
            OURS: ours,
            "ctc-op, weights 0.7 and 0.5": functools.partial(ours, **_FOR_LETTERS),
            "the same, beam 100": functools.partial(ours, beam_width=BEAM, **_FOR_LETTERS),
            "ctc-beam-decoder": _beam_decoder,
            "pyctcdecode": _pyctcdecode,
            "ctc-op, no model": lambda vocabulary, _: ours(vocabulary, None),
            "fast-ctc-decode, no model": _fast_ctc_decode,
            "greedy, in NumPy": _greedy,
        },
    ),
    "Letters, held to the model's words": (
        "noisy_speech",
        "english",
        {
            "ctc-op, lexicon=": _ours_with_lexicon,
            "flashlight-text": _flashlight,
            "ctc-op, beam 12": functools.partial(_ours_with_lexicon, beam_width=12),
            "flashlight-text, beam 25": functools.partial(_flashlight, beam=25),
        },
    ),
    "Subwords, a model of words": (
        "subword_ocr",
        "lower",
        {
            OURS: ours,
            "ctc-beam-decoder": _beam_decoder,
            "flashlight-text": _flashlight,
            "pyctcdecode": _pyctcdecode,
            "flashlight-text, beam 10": functools.partial(_flashlight, beam=10),
        },
    ),
    "Parakeet, each at its default weights": (
        "parakeet_speech",
        "lower",
        {
            OURS: ours,
            **{
                name: functools.partial(make, weights=defaults)
                for name, (make, defaults, _) in TUNABLE.items()
            },
            "ctc-op, no model": lambda vocabulary, _: ours(vocabulary, None),
        },
    ),
    "Subwords, a model of tokens": (
        "subword_ocr",
        "pieces",
        {
            OURS: ours,
            "flashlight-text": _flashlight_on_tokens,
            "flashlight-text, beam 25": functools.partial(_flashlight_on_tokens, beam=25),
        },
    ),
}
