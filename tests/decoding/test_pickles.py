"""What decoders, models, hypotheses and vocabularies store. tests/released has older formats."""

import io
import pickle
import re

import pytest

from ctc_op import BeamDecoder, LanguageModel, Vocabulary
from ctc_op.pyctcdecode import build_ctcdecoder
from tests.decoding.models import arpa_text, random_ngrams, write

TOKENS = list("_|ABC")


@pytest.fixture
def path(rng, tmp_path):
    return write(tmp_path, arpa_text(random_ngrams(rng, ["A", "AB", "CAB", "BA"], 3)))


@pytest.fixture
def logits(rng):
    return 3 * rng.standard_normal((80, 5))


def copied(value):
    """Through a pickle that may name nothing but the classes of documented modules."""

    class Unpickler(pickle.Unpickler):
        def find_class(self, module, name):
            assert module in ("ctc_op", "ctc_op.pyctcdecode")
            assert not name.startswith("_")
            return super().find_class(module, name)

    return Unpickler(io.BytesIO(pickle.dumps(value))).load()


@pytest.mark.parametrize(
    "vocabulary",
    [TOKENS, {"|": 1, "A": 2, "B": 3, "C": 4}, Vocabulary([b"_", *TOKENS[1:]], classes=5)],
)
@pytest.mark.parametrize(
    "options",
    [
        {"hotwords": ["CC"]},
        {"hotwords": {"CC": 2}, "lexicon": {"ab", "C"}},
        {"pattern": re.compile("a+ b", re.IGNORECASE)},
        {"lm_unit": "word", "lm_weight": 0.3},
    ],
)
def test_a_decoder_and_its_hypotheses_come_back_the_same(vocabulary, options, path, logits):
    decoder = BeamDecoder(vocabulary, path, **options)
    expected = decoder.decode(logits, n_best=3)
    assert copied(decoder).decode(logits, n_best=3) == copied(expected) == expected
    assert copied(expected[0]).timed(0.02).duration == expected[0].timed(0.02).duration


def test_the_others_come_back_the_same(path, logits):
    vocabulary = Vocabulary({"a": 0, "b@@": 2}, blank=-1, classes=9)
    assert copied(vocabulary) == vocabulary
    assert copied(LanguageModel(path)).score("A AB") == LanguageModel(path).score("A AB")
    drop_in = build_ctcdecoder(TOKENS, path, alpha=0.9)
    assert copied(drop_in).decode_beams(logits) == drop_in.decode_beams(logits)


def test_a_later_format_is_refused(path, logits):
    decoder = BeamDecoder(TOKENS)
    others = Vocabulary(TOKENS), LanguageModel(path), build_ctcdecoder(TOKENS)
    for value in decoder, decoder.decode(logits)[0], *others:
        with pytest.raises(ValueError, match=r"stored in format 99, .* Upgrade ctc-op"):
            object.__new__(type(value)).__setstate__(value.__getstate__() | {"format": 99})


def test_an_old_decoder_opens_with_a_warning_though_its_arguments_are_now_refused(path):
    arguments = {"vocabulary": "_ 123", "language_model": LanguageModel(path), "separator": "|"}
    with pytest.raises(ValueError, match="pass separator=' '"):
        BeamDecoder(**arguments)
    decoder = object.__new__(BeamDecoder)
    with pytest.warns(UserWarning, match="separator|almost none"):
        decoder.__setstate__(arguments | {"lm_weight": 0.7, "word_bonus": 0.5})
    with pytest.warns(UserWarning, match="separator|almost none"):
        again = copied(decoder)
    assert (again.lm_weight, again.word_bonus) == (0.7, 0.5)
