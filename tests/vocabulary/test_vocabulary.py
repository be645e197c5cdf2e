import numpy as np
import pytest
from matplotlib.figure import Figure

import ctc_op
from ctc_op import Vocabulary, plot


def certain_of(path, classes):
    return 9.0 * np.eye(classes)[path]


def words_of(tokens, labels, **options):
    """Each word and its frames, if each label has one frame and the blank is a further class."""
    logits = certain_of(labels, len(tokens) + 1)
    words = ctc_op.forced_align(logits, labels, blank=-1).words(tokens, **options)
    return [(word.text, word.start, word.end) for word in words]


@pytest.mark.parametrize(
    "given",
    [
        "-|ab",
        ["-", "|", "a", "b"],
        [b"-", b"|", b"a", b"b"],
        np.array(["-", "|", "a", "b"]),
        {"b": 3, "-": 0, "a": np.int64(2), "|": 1},
        {3: "b", 0: "-", 2: "a", 1: "|"},
    ],
)
def test_every_form_reads_the_same(given):
    vocabulary = Vocabulary(given)
    assert (vocabulary.blank, vocabulary.separator, vocabulary.classes) == (0, "|", 4)
    assert vocabulary.decode([2, 0, 2, 1, 3]) == "aa b"


@pytest.mark.parametrize(
    ("tokens", "separator", "expected"),
    [
        (["|", "a", "b", "|", "|", "c"], "|", [("ab", 1, 3), ("c", 5, 6)]),
        (["a", " ", "b"], " ", [("a", 0, 1), ("b", 2, 3)]),
        (["▁a", "b", "▁", "c"], "▁", [("ab", 0, 2), ("c", 3, 4)]),
        (["AH", "B"], "", [("AH", 0, 1), ("B", 1, 2)]),
        (["##a", "go", "##ing", "#", "###"], "##", [("a", 0, 1), ("going", 1, 3), ("##", 3, 5)]),
        (["go@@", "od", "da@@", "y"], None, [("good", 0, 2), ("day", 2, 4)]),
        (["go", "od</w>", "da", "y</w>"], None, [("good", 0, 2), ("day", 2, 4)]),
        (["你", "好", "。", "O", "K"], None, [("你", 0, 1), ("好。", 1, 3), ("OK", 3, 5)]),
        (["เ", "ช", "ี", "ย", "ง"], None, [("เชี", 0, 3), ("ย", 3, 4), ("ง", 4, 5)]),
        (["<|en|>", "<|Speech|>", "h", "i", "<unk>", "o"], None, [("hi", 2, 4), ("o", 5, 6)]),
    ],
)
def test_tokens_are_grouped_into_words(tokens, separator, expected):
    assert words_of(tokens, list(range(len(tokens))), separator=separator) == expected


def test_a_gap_matters_only_when_it_is_used():
    tokens, logits = {"a": 1, "b": 3}, certain_of([1, 3], 4)
    assert [word.text for word in ctc_op.forced_align(logits, [1, 3]).words(tokens)] == ["ab"]
    with pytest.raises(ValueError, match="no token for class 2"):
        ctc_op.forced_align(logits, [1, 2]).words(tokens)


@pytest.mark.parametrize(
    ("given", "error", "pattern"),
    [
        ({"eng": {"a": 0}}, TypeError, "class of 'eng' is a dict"),
        ({"a": 1.0}, TypeError, "class of 'a' is a float"),
        ({"a": -1}, ValueError, "class of 'a' is -1"),
        ({"a": 10**12}, ValueError, "outside 0 to"),
        ({"a": 1, "b": 1}, ValueError, "'a' and 'b' both have class 1"),
        ([7], TypeError, "token of class 0 is 7"),
        ({"a": 0}.keys(), TypeError, "not a dict_keys"),
        (None, TypeError, "not a NoneType"),
    ],
)
def test_a_bad_vocabulary_is_explained(given, error, pattern):
    with pytest.raises(error, match=pattern):
        Vocabulary(given)


@pytest.mark.parametrize(
    ("given", "blank", "fits"),
    [
        ("-ab", 0, True),
        ("ab", 2, True),
        ("ab", 0, False),
        ({"a": 1}, 0, True),
        (["-", "a", "b", "<s>", "[UNK]"], 0, True),
        ("-abc", 0, False),
    ],
)
def test_it_must_fit_the_scores(given, blank, fits):
    if fits:
        assert Vocabulary(given, blank=blank, classes=3).blank == blank
    else:
        with pytest.raises(ValueError, match="but the scores have 3 classes"):
            Vocabulary(given, blank=blank, classes=3)


@pytest.mark.parametrize(
    ("tokens", "separator"), [(["play", "##ing", "ball"], "##"), (["▁play", "ing", "▁ball"], "▁")]
)
def test_every_function_takes_what_get_vocab_gives(tokens, separator):
    given = {token: label for label, token in reversed(list(enumerate(["[PAD]", *tokens])))}
    logits, labels = 9 * np.eye(4)[[1, 2, 0, 3]], [1, 2, 3]
    for words in [
        ctc_op.forced_align(logits, labels).words(given, separator=separator),
        ctc_op.align_text(logits, "playing ball", given, separator=separator).words,
        ctc_op.BeamDecoder(given, separator=separator).decode(logits)[0].words,
    ]:
        assert [(w.text, w.start, w.end) for w in words] == [("playing", 0, 2), ("ball", 3, 4)]
    axes = Figure().subplots()
    plot.alignment(logits, labels, vocabulary=given, separator=separator, ax=axes)
    assert [tick.get_text() for tick in axes.get_yticklabels()] == tokens


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("given", "classes", "blank"),
    [
        ("<pad> <s> </s> <unk> | a b", 7, 0),
        ("<s> <pad> </s> <unk> | a b", 7, 0),
        ("_ | a b", 4, 0),
        ("| a b c d [UNK] [PAD]", 7, 6),
        ("| a b c d [UNK] [PAD] <s> </s>", 9, 6),
        ("| a b c d [UNK] [PAD] <s> </s>", 7, 6),
        ("<unk> ▁a ▁b c d <blk>", 6, 5),
        ("<unk> ▁a ▁b c d", 6, 5),
        ("<unk> <pad> ▁a ▁b c", 6, 5),
        ("<blank> <unk> ▁a ▁b <sos/eos>", 5, 0),
        ("<s> <pad> </s> <unk> a <ctc_blank>", 6, 5),
        ("<pad> <unk> ▁a b <blk>", 5, 4),
        ("- a b | <blank>", 5, 4),
        ("<s> </s> <unk> | a <pad>", 6, 5),
        ("<eps> <blk> a b", 4, 0),
        ("blank a b | _", 5, 0),
        ("a b c | _", 5, 4),
        ("a b c |", 5, 4),
    ],
)
def test_the_blank_is_worked_out(given, classes, blank):
    assert Vocabulary(given.split(), classes=classes).blank == blank


@pytest.mark.parametrize(
    ("tokens", "classes"),
    [(["a", "b", "<pad>", "[PAD]"], 4), (["_", "a", "b", "[PAD]"], 4), ("abc", 3)],
)
def test_a_blank_that_is_in_doubt_is_asked_for(tokens, classes):
    with pytest.raises(ValueError, match=r"the blank could be class .* pass blank="):
        Vocabulary(tokens, classes=classes)


def test_tokens_that_would_all_be_one_class_off_are_refused():
    with pytest.raises(ValueError, match="class 0 looks like the blank"):
        ctc_op.align_text(certain_of([0, 1, 0, 0, 0], 3), "a", "ab")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("given", "blanks"),
    [
        ("<s> <pad> | a b", [0, 1]),
        ("<s> </s> | a <pad>", [4, 0]),
        ("<unk> <pad> | a b", [0, 1]),
        ("_ b | a [PAD]", [0, 4]),
    ],
)
def test_the_scores_show_which_special_token_is_the_blank(given, blanks):
    tokens = given.split()
    decoder = ctc_op.BeamDecoder(tokens)
    for blank in blanks:
        logits = certain_of([blank, 3, blank, 3, blank, blank], 5)
        assert decoder.decode(logits)[0].text == "aa"
        assert ctc_op.align_text(logits, "aa", tokens).words[0].confidence > 0.99
        stream = decoder.stream()
        for frame in logits:
            stream.feed(frame[None])
        assert stream.finish() == decoder.decode(logits)


@pytest.mark.parametrize(
    ("tokens", "separator"),
    [
        (["a", "b", "|"], "|"),
        (["a", "b", " "], " "),
        (["a", "b", "<space>"], "<space>"),
        (["a", "|", " ", "{", "}"], " "),
        (["▁a", "b", "|"], "▁"),
        (["a", "##b"], "##"),
        (["a@@", "b"], "@@"),
        (["a", "b</w>"], "</w>"),
        (["<space>", "a", "|"], "<space>"),
        (["Ġa", "b"], "Ġ"),
        (["Ġ", "ġ", "a", " "], " "),
    ],
)
def test_the_separator_is_worked_out(tokens, separator):
    assert Vocabulary(["<pad>", *tokens]).separator == separator


@pytest.mark.parametrize(
    ("tokens", "text"),
    [
        (["▁caf", "<0xC3>", "<0xA9>"], "café"),
        (["Ġcaf", "Ã", "©"], "café"),
        (["▁caf", "<0xC3>", "s"], "caf\ufffds"),
        ([b" caf", b"\xc3", b"\xa9"], "café"),
        (["Ġcaf", "©"], "caf\ufffd"),
    ],
)
def test_bytes_become_text(tokens, text):
    logits = 9 * np.eye(len(tokens) + 1)[1:]
    assert ctc_op.BeamDecoder(["<pad>", *tokens]).decode(logits)[0].text == text


@pytest.mark.parametrize(
    ("tokens", "advice"),
    [
        ("vocab.json", "names a file"),
        (["<blk>\n", "a\n", "b"], "splitlines"),
        (["<blk> 0", "a 1", "b 2"], "first word"),
    ],
)
def test_a_files_name_or_raw_lines_are_not_taken_for_tokens(tokens, advice):
    for make in ctc_op.Vocabulary, ctc_op.BeamDecoder:
        with pytest.raises(ValueError, match=advice):
            make(tokens)
