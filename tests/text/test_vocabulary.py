import numpy as np
import pytest
from matplotlib.figure import Figure

import ctc_op
from ctc_op import plot
from ctc_op.text.vocabulary import Vocabulary


@pytest.mark.parametrize(
    "given",
    [
        "-|ab",
        ["-", "|", "a", "b"],
        np.array(["-", "|", "a", "b"]),
        {"b": 3, "-": 0, "a": np.int64(2), "|": 1},
        {3: "b", 0: "-", 2: "a", 1: "|"},
    ],
)
def test_every_form_reads_the_same(given):
    vocabulary = Vocabulary(given)
    assert vocabulary.pieces == (b"-", b"", b"a", b"b")
    assert vocabulary.begins_word == (False, True, False, False)


@pytest.mark.parametrize(
    ("tokens", "separator", "expected"),
    [
        (["|", "a", "b", "|", "|", "c"], "|", [("ab", [1, 2]), ("c", [5])]),
        (["a", " ", "b"], " ", [("a", [0]), ("b", [2])]),
        (["▁a", "b", "▁", "c"], "▁", [("ab", [0, 1]), ("c", [3])]),
        (["你", "好"], "", [("你", [0]), ("好", [1])]),
        (
            ["##a", "play", "##ing", "#", "###"],
            "##",
            [("a", [0]), ("playing", [1, 2]), ("##", [3, 4])],
        ),
    ],
)
def test_the_separator_groups_tokens_into_words(tokens, separator, expected):
    assert Vocabulary(tokens, separator).words(range(len(tokens))) == expected


def test_a_gap_matters_only_when_it_is_used():
    vocabulary = Vocabulary({"a": 1, "b": 3})
    assert vocabulary.words([1, 3]) == [("ab", [0, 1])]
    with pytest.raises(ValueError, match="no token for class 2"):
        vocabulary.words([1, 2])


@pytest.mark.parametrize(
    ("given", "error", "pattern"),
    [
        ({"eng": {"a": 0}}, TypeError, "class of 'eng' is a dict"),
        ({"a": 1.0}, TypeError, "class of 'a' is a float"),
        ({"a": -1}, ValueError, "class of 'a' is -1"),
        ({"a": 10**12}, ValueError, "outside 0 to"),
        ({"a": 1, "b": 1}, ValueError, "'a' and 'b' both have class 1"),
        ([b"a"], TypeError, "token of class 0 is b'a'"),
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
        assert Vocabulary(given, blank=blank).blank_of(3) == blank
    else:
        with pytest.raises(ValueError, match="but the scores have 3 classes"):
            Vocabulary(given, blank=blank).blank_of(3)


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
    assert Vocabulary(given.split()).blank_of(classes) == blank


def test_a_blank_that_is_in_doubt_is_asked_for():
    with pytest.raises(ValueError, match="class 2 or 3: pass blank="):
        Vocabulary(["a", "b", "<pad>", "[PAD]"]).blank_of(4)
    with pytest.warns(UserWarning, match="pass blank=3"):
        assert Vocabulary(["_", "a", "b", "[PAD]"]).blank_of(4) == 0
    with pytest.warns(UserWarning, match="no token is named as a blank"):
        assert Vocabulary("abc").blank_of(3) == 0
    with pytest.raises(ValueError, match="class 0 looks like the blank"):
        ctc_op.align_text(9 * np.eye(3)[[0, 1, 0, 0, 0]], "a", "ab")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("given", "usual", "other"), [("<s> <pad> | a b", 0, 1), ("<s> </s> | a <pad>", 4, 0)]
)
def test_the_scores_show_when_another_marker_is_the_blank(given, usual, other):
    tokens, logits = given.split(), 9 * np.eye(5)[[other, 3, other, other]]
    with pytest.warns(UserWarning, match=f"blank={other}"):
        ctc_op.align_text(logits, "a", tokens)
    with pytest.warns(UserWarning, match=f"blank={other}"):
        ctc_op.BeamDecoder(tokens).decode(logits)
    assert ctc_op.BeamDecoder(tokens, blank=other).decode(logits)[0].text == "a"
    assert ctc_op.BeamDecoder(tokens).decode(9 * np.eye(5)[[usual, 3, usual]])[0].text == "a"


@pytest.mark.parametrize(
    ("tokens", "separator"),
    [
        (["a", "b", "|"], "|"),
        (["a", "b", " "], " "),
        (["a", "b", "<space>"], "<space>"),
        (["a", "|", " ", "{", "}"], " "),
        (["▁a", "b", "|"], "▁"),
        (["a", "##b"], "##"),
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
        (["Ġcaf", "©"], "caf\ufffd"),
    ],
)
def test_bytes_become_text(tokens, text):
    logits = 9 * np.eye(len(tokens) + 1)[1:]
    assert ctc_op.BeamDecoder(["<pad>", *tokens]).decode(logits)[0].text == text
