from types import SimpleNamespace

import numpy as np
import pytest

from ctc_op import LanguageModel


def load_clips(path, **more):
    with np.load(path) as data:
        lists = {n: data[n].tolist() for n in ("texts", "vocab", "hotwords", "kinds") if n in data}
        clips = [data[f"logits_{n}"] for n in range(len(lists["texts"]))]
    return SimpleNamespace(clips=clips, **lists, **more)


@pytest.fixture(scope="session")
def english(shared_data):
    """A trigram model in upper case."""
    return LanguageModel(shared_data / "english.arpa.gz")


@pytest.fixture(scope="session")
def noisy(shared_data, english):
    """wav2vec2's output on 50 noisy sentences, with the weights that suit it and the model."""
    weights = {"lm_weight": 0.7, "word_bonus": 0.5}
    return load_clips(shared_data / "noisy_speech.npz", model=english, weights=weights)


@pytest.fixture(scope="session")
def printed(shared_data, english):
    """The same sentences, read by OCR in lower-case subwords with punctuation."""
    return load_clips(shared_data / "subword_ocr.npz", model=english)


@pytest.fixture(scope="session")
def parakeet(shared_data, english):
    """Parakeet's output on the same sentences, in far more noise."""
    return load_clips(shared_data / "parakeet_speech.npz", model=english)


@pytest.fixture(scope="session")
def paddle_ocr(shared_data, english):
    """PaddleOCR's output on 30 lines of Chinese, Japanese, English and numbers."""
    return load_clips(shared_data / "paddle_ocr.npz", model=english)
