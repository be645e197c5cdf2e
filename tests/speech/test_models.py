"""Tiny models of every family, saved as a user's folder would be."""

import json
import string

import numpy as np
import pytest

from ctc_op.speech import Recogniser
from tests.wav2vec2 import torch, transformers

LETTERS = ["<pad>", "<s>", "</s>", "<unk>", "|", *string.ascii_lowercase, "'"]
SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
SMALL["intermediate_size"] = 16
CONVOLUTIONS = {"conv_dim": [8] * 7, "num_conv_pos_embeddings": 4}
CONVOLUTIONS["num_conv_pos_embedding_groups"] = 2
NOISE = np.random.default_rng(0).uniform(-0.5, 0.5, 3 * 16_000).astype(np.float32), 16_000


def wav2vec2(family="Wav2Vec2", **options):
    options = {"vocab_size": len(LETTERS), **SMALL, **CONVOLUTIONS, **options}
    return getattr(transformers, f"{family}Config")(**options)


def numbered(tokens):
    return {token: label for label, token in enumerate(tokens)}


def fast_tokenizer(tokens):
    import tokenizers

    core = tokenizers.Tokenizer(tokenizers.models.BPE(numbered(tokens), [], unk_token="<unk>"))
    return transformers.ParakeetTokenizer(tokenizer_object=core, pad_token="<pad>")


@pytest.fixture
def letter_tokenizer(tmp_path_factory):
    def make(vocabulary, kind="Wav2Vec2CTCTokenizer", **options):
        path = tmp_path_factory.mktemp("tokenizer") / "vocab.json"
        path.write_text(json.dumps(vocabulary))
        return getattr(transformers, kind)(str(path), **options)

    return make


@pytest.fixture
def save(tmp_path, letter_tokenizer):
    def save(config, tokenizer=None, extractor="Wav2Vec2"):
        torch.manual_seed(0)
        transformers.AutoModelForCTC.from_config(config).save_pretrained(tmp_path)
        getattr(transformers, f"{extractor}FeatureExtractor")().save_pretrained(tmp_path)
        (tokenizer or letter_tokenizer(numbered(LETTERS))).save_pretrained(tmp_path)
        return tmp_path

    return save


def with_encoder(family, **options):
    encoder = {**SMALL, **options}
    return getattr(transformers, f"{family}CTCConfig")(
        vocab_size=len(LETTERS), pad_token_id=0, encoder_config=encoder
    )


def omniasr():
    audio = {"model_type": "omniasr_audio", **SMALL, **CONVOLUTIONS}
    return transformers.OmniASRCTCConfig(vocab_size=len(LETTERS), audio_config=audio)


def granite():
    """Its output layer has tied weights. It gets Parakeet's extractor; its own needs torchaudio."""
    encoder = {**SMALL, "num_hidden_layers": 4, "num_mel_bins": 20, "vocab_size": len(LETTERS)}
    encoder["num_key_value_heads"] = 2
    return transformers.GraniteSpeech5CTCConfig(vocab_size=len(LETTERS), encoder_config=encoder)


FAMILIES = {
    "wav2vec2": (wav2vec2, "Wav2Vec2", 0.02),
    "adapter": (lambda: wav2vec2(add_adapter=True, num_adapter_layers=3), "Wav2Vec2", 0.16),
    "odd adapter": (
        lambda: wav2vec2(add_adapter=True, num_adapter_layers=1, adapter_stride=3),
        "Wav2Vec2",
        0.06,
    ),
    "hubert": (lambda: wav2vec2("Hubert"), "Wav2Vec2", 0.02),
    "wavlm": (lambda: wav2vec2("WavLM"), "Wav2Vec2", 0.02),
    "data2vec": (lambda: wav2vec2("Data2VecAudio"), "Wav2Vec2", 0.02),
    "conformer": (lambda: wav2vec2("Wav2Vec2Conformer"), "Wav2Vec2", 0.02),
    "sew": (lambda: wav2vec2("SEW", conv_dim=[8] * 13), "Wav2Vec2", 0.02),
    "sew-d": (lambda: wav2vec2("SEWD", conv_dim=[8] * 13), "Wav2Vec2", 0.02),
    "granite": (granite, "Parakeet", 0.04),
    "bert": (lambda: wav2vec2("Wav2Vec2Bert"), "SeamlessM4T", 0.02),
    "omniasr": (omniasr, "OmniASR", 0.02),
    "parakeet": (lambda: with_encoder("Parakeet", subsampling_conv_channels=4), "Parakeet", 0.08),
    "lasr": (lambda: with_encoder("Lasr", subsampling_conv_channels=4), "Lasr", 0.04),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_gives_transformers_logits_at_its_own_frame_rate(save, family):
    config, extractor, seconds = FAMILIES[family]
    folder = save(config(), fast_tokenizer(LETTERS), extractor)
    inputs = transformers.AutoFeatureExtractor.from_pretrained(folder)(
        NOISE[0], sampling_rate=16_000, return_tensors="pt"
    )
    expected = transformers.AutoModelForCTC.from_pretrained(folder)(**inputs).logits[0].detach()

    recogniser = Recogniser(folder, "cpu", dtype="float32")
    assert (recogniser.frame_seconds, recogniser.vocabulary) == (seconds, LETTERS)
    assert len(expected) == pytest.approx(3 / seconds, abs=4)
    np.testing.assert_allclose(recogniser.logits(NOISE), expected, atol=1e-5)
    reduced = Recogniser(folder, "cpu", dtype="bfloat16").logits(NOISE)
    assert reduced.dtype == np.float32
    assert 0 < np.abs(reduced - expected.numpy()).mean() < 0.03 * expected.abs().mean()


def test_attention_whose_keys_share_a_large_offset_keeps_its_precision(save):
    folder = save(wav2vec2(initializer_range=0.5))
    model = transformers.AutoModelForCTC.from_pretrained(folder).requires_grad_(False)
    model.wav2vec2.encoder.layers[0].attention.k_proj.bias += 500  # It cancels in the softmax.
    model.save_pretrained(folder)
    exact, reduced = (Recogniser(folder, dtype=d).logits(NOISE) for d in ("float32", "bfloat16"))
    assert np.abs(reduced - exact).mean() < 0.1 * np.abs(exact).mean()


@pytest.mark.parametrize("is_native", [True, False])
def test_bfloat16_is_the_default_only_where_it_is_native(save, monkeypatch, is_native):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": is_native})
    folder = save(wav2vec2())
    expected = Recogniser(folder, "cpu", dtype=torch.bfloat16 if is_native else torch.float32)
    np.testing.assert_array_equal(Recogniser(folder, "cpu").logits(NOISE), expected.logits(NOISE))
    with pytest.raises(ValueError, match="dtype must be one of float32"):
        Recogniser(folder, dtype="int8")


def test_the_blank_is_that_of_the_models_loss_and_not_the_tokenizers_padding(save):
    tokens = ["<s>", "<pad>", *LETTERS[2:]]
    assert Recogniser(save(omniasr(), fast_tokenizer(tokens), "OmniASR")).blank == 0
    assert Recogniser(save(wav2vec2(pad_token_id=2))).blank == 2


@pytest.mark.parametrize(
    ("tokens", "options", "separator"),
    [
        (LETTERS[4:], {}, "|"),
        (["/", *LETTERS[5:]], {"word_delimiter_token": "/"}, "/"),
        (["/", "|", *LETTERS[6:]], {"word_delimiter_token": "/"}, "/"),
        ([chr(0x4E00 + i) for i in range(28)], {}, "|"),
        ([prefix + letter for prefix in ("▁", "|") for letter in "abcdefghijklmn"], {}, "▁"),
    ],
)
def test_the_separator_is_the_tokenizers(save, letter_tokenizer, tokens, options, separator):
    tokenizer = letter_tokenizer(numbered(LETTERS[:4] + tokens), **options)
    assert Recogniser(save(wav2vec2(), tokenizer)).separator == separator


def test_each_phoneme_is_a_word(save, letter_tokenizer):
    phonemes = [*"nstəlaikdmɛɾepoɐzðfjvbɹ", "ai", "ou", "tʃ", "dʒ", "ei"]
    vocabulary = numbered(LETTERS[:4] + phonemes)
    tokenizer = letter_tokenizer(vocabulary, "Wav2Vec2PhonemeCTCTokenizer", do_phonemize=False)
    words = Recogniser(save(wav2vec2(), tokenizer)).transcribe(NOISE).words
    assert len(words) > 10
    assert {word.text for word in words} <= set(vocabulary)


RUSSIAN = ["|", *"бгджзиклмп", "[UNK]", "[PAD]"]


@pytest.fixture
def mms(save, letter_tokenizer):
    """A model for English, with an adapter for Russian that always writes its second token."""
    from safetensors.torch import save_file

    nested = {"eng": numbered(["|", *"abcde", "[UNK]", "[PAD]"]), "rus": numbered(RUSSIAN)}
    tokenizer = letter_tokenizer(nested, target_lang="eng", unk_token="[UNK]", pad_token="[PAD]")
    options = {"adapter_attn_dim": 4, "do_stable_layer_norm": True}
    folder = save(wav2vec2(vocab_size=8, pad_token_id=7, **options), tokenizer)
    russian = transformers.Wav2Vec2ForCTC(wav2vec2(vocab_size=len(RUSSIAN), **options))
    russian.lm_head.bias.data[1] = 20
    weights = {k: v for k, v in russian.state_dict().items() if "adapter" in k or "lm_head" in k}
    save_file(weights, folder / "adapter.rus.safetensors")
    return folder


def test_a_language_chooses_the_adapter_and_its_tokens(mms):
    assert (Recogniser(mms).vocabulary[1], Recogniser(mms).blank) == ("a", 7)
    russian = Recogniser(mms, language="rus")
    assert (russian.vocabulary, russian.blank) == (RUSSIAN, 12)
    assert russian.transcribe(NOISE).text == RUSSIAN[1]
    with pytest.raises(ValueError, match="no language 'ru'; it has such codes as rus"):
        Recogniser(mms, language="ru")


def test_a_tokenizer_that_was_saved_for_its_second_language_keeps_its_letters(mms, save):
    tokenizer = transformers.AutoTokenizer.from_pretrained(mms, target_lang="rus")
    folder = save(wav2vec2(vocab_size=len(RUSSIAN), pad_token_id=12), tokenizer)
    assert Recogniser(folder).vocabulary == RUSSIAN


@pytest.mark.parametrize("classes", [12, 31, 50, 1025])
def test_a_tokenizer_that_does_not_fit_is_refused(save, classes):
    with pytest.raises(ValueError, match=f"it has 32 tokens, and the model has {classes} classes"):
        Recogniser(save(wav2vec2(vocab_size=classes)))


@pytest.mark.parametrize("classes", [33, 40, 64])
def test_classes_may_be_padded(save, classes):
    assert Recogniser(save(wav2vec2(vocab_size=classes))).vocabulary[32:] == [None] * (classes - 32)


@pytest.mark.parametrize(
    ("layers", "message"), [(3, "lacks 16 weights"), (1, "leaves out weights")]
)
def test_weights_that_do_not_fit_the_configuration_are_refused(save, layers, message):
    path = save(wav2vec2(num_hidden_layers=2)) / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"num_hidden_layers": layers}))
    with pytest.raises(ValueError, match=message):
        Recogniser(path.parent)


def test_a_model_that_is_not_fine_tuned_is_refused(save):
    transformers.Wav2Vec2Model(wav2vec2()).save_pretrained(folder := save(wav2vec2()))
    with pytest.raises(ValueError, match="has no CTC layer"):
        Recogniser(folder)


def test_sound_that_is_too_short_for_one_frame_is_refused(save):
    folder = save(FAMILIES["lasr"][0](), fast_tokenizer(LETTERS), "Lasr")
    with pytest.raises(ValueError, match="too short for the model"):
        Recogniser(folder).logits((NOISE[0][:2000], 16_000))
