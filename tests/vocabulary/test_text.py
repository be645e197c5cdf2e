"""`Vocabulary.encode` and `Vocabulary.decode`, and a Vocabulary in place of tokens."""

import numpy as np
import pytest

from ctc_op import BeamDecoder, Vocabulary, align_text, forced_align, greedy_decode
from ctc_op.pyctcdecode import build_ctcdecoder
from tests.decoding.models import spoken


@pytest.mark.parametrize(
    ("tokens", "typed", "labelled", "written"),
    [
        ("| A C E F ' T", "  Café,\tcat\u2019 ", "C A F E | C A T '", "CAFE CAT'"),
        ("▁ ▁go od ▁da y o d", "Good day!", "▁go od ▁da y", "good day"),
        ("▁ ▁go o d", "do go", "▁ d o ▁go", "do go"),
        ("go ##od da ##y od", "good day", "go ##od da ##y", "good day"),
        ("go@@ od da@@ y go", "good day go", "go@@ od da@@ y go", "good day go"),
        ("go od</w> da y</w> od", "good day", "go od</w> da y</w>", "good day"),
        ("▁caf <0xC3> <0xA9>", "café", "▁caf <0xC3> <0xA9>", "café"),
        ("<space> 你 好 。 o k", "你好ok。 OK", "你 好 o k 。 <space> o k", "你好ok。 ok"),
        ("<|zh|> ▁ok 你 好", "<|zh|> 你好 ok", "<|zh|> 你 好 ▁ok", "<|zh|> 你好 ok"),
        ("<|zh|> ▁ ▁z h 你 < > |", "<|zh|>你", "<|zh|> 你", "<|zh|> 你"),
        ("| A B <unk>", "a <unk>, b", "A | <unk> | B", "A <unk> B"),
        ("| H A [ha]", "ah [ha].", "A H | [ha]", "AH [ha]"),
        ("▁ ▁go o <unk>", "go <unk> o <unk> go", "▁go <unk> ▁ o <unk> ▁go", "go <unk> o <unk> go"),
        ("go ##od , ' s", "good, go's", "go ##od , go ' s", "good , go ' s"),
        ("go@@ od .", "good.", "go@@ od .", "good ."),
        ("go od</w> .</w>", "good.", "go od</w> .</w>", "good ."),
        ("| f i n F I N", "\ufb01n", "f i n", "fin"),
        ("| M a s A S", "Maß", "M a s s", "Mass"),
    ],
)
def test_a_typed_text_becomes_labels_and_those_a_text(tokens, typed, labelled, written):
    tokens = ["<blank>", *tokens.split()]
    vocabulary = Vocabulary(tokens)
    labels = vocabulary.encode(typed)
    assert [tokens[label] for label in labels] == labelled.split()
    assert vocabulary.decode(labels) == written
    assert BeamDecoder(vocabulary).decode(spoken(labelled.split(), tokens))[0].text == written


def test_phonemes_are_words():
    vocabulary = Vocabulary(["<blank>", "AH", "A", "H", "B"], separator="")
    assert vocabulary.encode("AH B A H") == [1, 4, 2, 3]
    assert vocabulary.decode([1, 4, 2, 3]) == "AH B A H"


@pytest.mark.parametrize("trained", ["byte-level", "SentencePiece", "WordPiece", "suffix"])
def test_it_decodes_what_a_real_tokenizer_encodes(trained):
    tokenizers = pytest.importorskip("tokenizers")
    text = "the naïve cat sat on the mats and the cats ate crème brûlée"
    tokenizer = {
        "byte-level": lambda: tokenizers.ByteLevelBPETokenizer(add_prefix_space=True),
        "SentencePiece": lambda: tokenizers.SentencePieceBPETokenizer(),
        "WordPiece": lambda: tokenizers.BertWordPieceTokenizer(strip_accents=False),
        "suffix": lambda: tokenizers.CharBPETokenizer(),
    }[trained]()
    tokenizer.train_from_iterator([text], show_progress=False)
    vocabulary = Vocabulary(tokenizer.get_vocab() | {"<blk>": tokenizer.get_vocab_size()})
    assert vocabulary.decode(tokenizer.encode(text, add_special_tokens=False).ids) == text
    assert tokenizer.decode(vocabulary.encode(text)).lstrip() == text


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda v: v.encode("a 7"), ValueError, "'7', which the vocabulary lacks"),
        (lambda v: v.encode(["a"]), TypeError, "text must be a string"),
        (lambda v: v.decode([4]), ValueError, "4 classes, but a label is 4.* pass classes="),
        (lambda v: v.decode([-100]), ValueError, "a label is -100$"),
        (lambda v: v.decode([[1]]), ValueError, "one utterance's"),
        (lambda v: v.decode([0.5]), TypeError, "must hold integers"),
        (lambda v: BeamDecoder(v, blank=2), ValueError, "blank is 2, but the Vocabulary's is 0"),
        (lambda v: setattr(v, "blank", 1), AttributeError, "blank|attribute"),
    ],
)
def test_a_bad_call_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call(Vocabulary("_|ab"))


def test_every_call_that_takes_tokens_takes_a_vocabulary_with_its_blank_and_separator():
    tokens = ["a", "/", "b", "#", "c"]
    vocabulary = Vocabulary(tokens, blank=3, separator="/")
    logits = spoken("ab/c", tokens, blank=3)
    assert vocabulary.decode(greedy_decode(logits, blank=vocabulary.blank)) == "ab c"
    alignment = forced_align(logits, vocabulary.encode("ab c"), blank=vocabulary.blank)
    for words in [
        alignment.words(vocabulary),
        align_text(logits, "ab c", vocabulary).words,
        BeamDecoder(vocabulary).decode(logits)[0].words,
    ]:
        assert [(w.text, w.start, w.end) for w in words] == [("ab", 0, 3), ("c", 6, 7)]
    assert build_ctcdecoder(vocabulary).decode(logits) == "ab c"


def test_the_scores_show_whether_a_space_or_a_bar_divides_words():
    tokens = ["<pad>", " ", "|", "a", "b"]
    with pytest.raises(ValueError, match=r"pass separator=' ' or separator='\|'"):
        Vocabulary(tokens)
    decoder = BeamDecoder(tokens)
    for said, text in ("a|b|a", "a b a"), ("a b|a", "a b|a"):
        assert decoder.decode(spoken(said, tokens))[0].text == text


def test_a_bar_in_an_image_is_not_taken_for_the_separator():
    tokens = ["<pad>", " ", "|", "a", "1"]
    with pytest.raises(ValueError, match="either may divide its words"):
        BeamDecoder(tokens).decode(spoken("a|1", tokens))
    assert BeamDecoder(tokens, separator=" ").decode(spoken("a|1", tokens))[0].text == "a|1"


def test_a_blank_that_neither_tokens_nor_scores_show_is_asked_for():
    with pytest.raises(ValueError, match="pass blank="):
        BeamDecoder("ab c").decode(9.0 * np.eye(4)[[0, 1, 2, 3]])


@pytest.mark.parametrize("prefix", "▁Ġ")
def test_a_token_like_wordpieces_prefix_does_not_overrule_a_vocabulary_in_the_drop_in(prefix):
    vocabulary = Vocabulary(["<blank>", f"{prefix}the", f"{prefix}c", "at", "##"])
    assert build_ctcdecoder(vocabulary).decode(9.0 * np.eye(5)[[1, 2, 3]]) == "the cat"


def test_a_long_word_gets_the_fewest_tokens_even_if_they_are_the_rarest():
    common = ["▁a", "bc", "de", "fg", "hi", "jk", "lm", "no", "pq", "r"]
    rare = ["▁ab", "cd", "ef", "gh", "ij", "kl", "mn", "op", "qr"]
    tokens = ["<blank>", *common, *(f"▁{n}" for n in range(1000)), *rare]
    assert [tokens[label] for label in Vocabulary(tokens).encode("abcdefghijklmnopqr")] == rare
