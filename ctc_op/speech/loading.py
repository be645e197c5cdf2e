"""Loading a Hugging Face CTC model, and checking that its files fit one another."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

_ONLY_FOR_TRAINING = re.compile(r"masked_spec_embed$")  # Many checkpoints leave this weight out.
_ENCODER_LAYER = re.compile(r"encoder\.layers\.\d")
_OUTPUT_LAYER = re.compile(r"_head\.")


@dataclass(frozen=True)
class Model:
    """A model in float32 on the CPU, with what its files say about its input and its classes.

    Attributes:
        module: the network, as Transformers loads it.
        extractor: turns samples into the network's input.
        tokens: each class's token, or None if the tokenizer has none for it.
        blank: the class that the model's own loss takes for the blank, if it names one.
        delimiter: the token between words, "" if each token is a word, or None if it is not stated.
    """

    module: Any
    extractor: Any
    tokens: list[str | None]
    blank: int | None
    delimiter: str | None

    @property
    def rate(self) -> int:
        return int(self.extractor.sampling_rate)

    def frames_of(self, features: int) -> int:
        """The number of output frames for an input of this length, as the model's loss counts."""
        for name in ("_get_feat_extract_output_lengths", "_get_subsampling_output_length"):
            if hasattr(self.module, name):
                return int(getattr(self.module, name)(torch.tensor([features]))[0])
        raise ValueError(f"{type(self.module).__name__} does not say how long its frames are")

    def samples_per_frame(self) -> int:
        # The configuration's `inputs_to_logits_ratio` leaves out wav2vec2's adapter layers and any
        # filter bank, and some models lack it. So measure the two ratios directly: the feature
        # extractor's outputs per second of sound, and the network's inputs per output frame.
        one, two = (self.input_length(self.extract([np.zeros(n * self.rate)])) for n in (1, 2))
        many = 10**9  # an input so long that the padding at its edges is negligible
        return round(self.rate / (two - one) * many / self.frames_of(many))

    def extract(self, pieces: list[Any]) -> Any:
        """The network's input for pieces of sound of equal length."""
        return self.extractor(pieces, sampling_rate=self.rate, return_tensors="pt")

    def input_length(self, inputs: Any) -> int:
        # OmniASR's input has an axis of channels before that of time.
        return int(inputs[self.extractor.model_input_names[0]].squeeze(1).shape[1])


def load(name: str, language: str | None) -> Model:
    if name.startswith((".", "/")) and not Path(name).is_dir():
        raise ValueError(f"cannot load the model {name}: there is no such folder")
    library: Any = transformers
    try:
        tokenizer = library.AutoTokenizer.from_pretrained(name)
        extractor = library.AutoFeatureExtractor.from_pretrained(name)
        if language is not None:
            _set_language(tokenizer, language)
        module, report = library.AutoModelForCTC.from_pretrained(name, output_loading_info=True)
        if language is not None:
            module.load_adapter(language)
    except Exception as error:  # Each missing or damaged file has an exception of its own.
        raise ValueError(f"cannot load the model {name}: {first_line(error)}") from None
    _check_weights(name, report)

    tokens = _tokens(name, tokenizer, module.config.vocab_size)
    blank = getattr(module.config, "blank_token_id", module.config.pad_token_id)
    if language is not None and tokenizer.pad_token in tokens:
        # The configuration's blank is for the default language only, so ask the tokenizer.
        blank = tokens.index(tokenizer.pad_token)
    if blank is not None and blank not in range(len(tokens)):
        raise ValueError(f"the blank of {name}, class {blank}, is not one of its classes")
    return Model(module.float().eval(), extractor, tokens, blank, _delimiter(tokenizer, tokens))


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def _set_language(tokenizer: Any, language: str) -> None:
    """Choose one vocabulary of the many that an MMS model has."""
    if getattr(tokenizer, "target_lang", None) is None:
        raise ValueError("it has no adapters for languages, so leave the language out")
    if language not in tokenizer.vocab:
        alike = [code for code in tokenizer.vocab if code.startswith(language[:2].lower())]
        examples = ", ".join((alike or list(tokenizer.vocab))[:12])
        raise ValueError(f"it has no language {language!r}; it has such codes as {examples}")
    tokenizer.set_target_lang(language)


def _check_weights(name: str, report: dict[str, Any]) -> None:
    """Refuse a checkpoint that does not match the model's configuration.

    Transformers would accept it: it fills missing weights with random numbers, and drops the
    weights that it has no use for.
    """
    missing = sorted(key for key in report["missing_keys"] if not _ONLY_FOR_TRAINING.search(key))
    if any(map(_OUTPUT_LAYER.search, missing)):
        raise ValueError(f"the model {name} has no CTC layer; choose one that is fine-tuned")
    if missing:
        raise ValueError(f"the model {name} lacks {len(missing)} weights, such as {missing[0]}")
    if unused := sorted(filter(_ENCODER_LAYER.search, report["unexpected_keys"])):
        raise ValueError(f"the config.json of {name} leaves out weights such as {unused[0]}")


def _tokens(name: str, tokenizer: Any, classes: int) -> list[str | None]:
    # If the tokenizer has a vocabulary for each language, `get_vocab` mixes in the added tokens of
    # another language. So only its ids are used, and their tokens are looked up again.
    known = sorted({*range(tokenizer.vocab_size), *tokenizer.get_vocab().values()})
    token_of = dict(zip(known, tokenizer.convert_ids_to_tokens(known), strict=True))
    tokens = [token_of.get(label) for label in range(classes)]

    # Some mismatch in size is normal. The tokenizer often has special tokens beyond the model's
    # last class. And the model may have classes without a token: a blank, or padding of the output
    # layer to a multiple of 8 or 64.
    special = {*tokenizer.all_special_tokens, None}
    has_surplus = any(token_of[c] not in special for c in range(classes, tokenizer.vocab_size))
    if has_surplus or tokens.count(None) > (63 if classes % 64 == 0 else 8):
        raise ValueError(
            f"the tokenizer of {name} does not fit the model: it has {len(known)} tokens, "
            f"and the model has {classes} classes"
        )
    return tokens


def _delimiter(tokenizer: Any, tokens: list[str | None]) -> str | None:
    # Transformers 5 loads a saved delimiter into `special_tokens_map`, and leaves the attribute
    # `word_delimiter_token` at its default. So the map is tried first.
    saved = tokenizer.special_tokens_map.get("word_delimiter_token")
    for delimiter in (saved, getattr(tokenizer, "word_delimiter_token", None)):
        if delimiter is not None and delimiter in tokens:
            return str(delimiter)
    writes_phonemes = hasattr(tokenizer, "phone_delimiter_token")
    return "" if writes_phonemes else None
