import gzip
from types import SimpleNamespace

import numpy as np
import pytest

from ctc_op import LanguageModel


@pytest.fixture(scope="session")
def noisy(shared_data):
    """wav2vec2's output on 50 noisy sentences, and a trigram model of English."""
    with np.load(shared_data / "noisy_speech.npz") as data:
        return SimpleNamespace(
            clips=[data[f"logits_{n}"] for n in range(50)],
            model=LanguageModel(shared_data / "english.arpa.gz"),
            weights={"lm_weight": 0.7, "word_bonus": 0.5},  # which suit this pair
            **{name: data[name].tolist() for name in ("texts", "vocab", "hotwords")},
        )


@pytest.fixture(scope="session")
def printed(shared_data, tmp_path_factory):
    """The same sentences, read by OCR in subwords with punctuation, and the model in lower case."""
    path = tmp_path_factory.mktemp("model") / "lower.arpa"
    path.write_bytes(gzip.decompress((shared_data / "english.arpa.gz").read_bytes()).lower())
    with np.load(shared_data / "subword_ocr.npz") as data:
        return SimpleNamespace(
            clips=[data[f"logits_{n}"] for n in range(50)],
            model=LanguageModel(path),
            **{name: data[name].tolist() for name in ("texts", "vocab")},
        )
