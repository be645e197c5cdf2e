import pytest

from ctc_op.speech import read_text, spell

pytest.importorskip("charset_normalizer")

TYPED = "\u201cIt\u2019s a\r\n\tcaf\xe9,\u201d na\xefve\u2026"


@pytest.fixture
def read(tmp_path):
    def read(data, encoding=None):
        (tmp_path / "text").write_bytes(data)
        return read_text(tmp_path / "text", encoding)

    return read


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("text", [TYPED, TYPED * 99, "\n", "", "«ж♪", "€", "coding: latin-1 é"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
def test_unicode_is_read_without_a_word(read, text, encoding, caplog):
    assert read(f"\ufeff{text}".encode(encoding)) == read(text.encode()) == text
    assert not caplog.text


def test_other_bytes_are_windows_1252_and_a_warning_shows_what_that_gave(read):
    for text in [TYPED, "plain words " * 999 + TYPED + " more" * 99]:
        with pytest.warns(UserWarning, match="not Unicode.*café"):
            assert read(text.encode("cp1252")) == text
    with pytest.warns(UserWarning, match="'cafŽ', 'na•ve'; if that is wrong.*--encoding"):
        read("a café naïve".encode("mac-roman"))


def test_an_encoding_can_be_named(read):
    assert read(TYPED.encode("mac-roman"), "mac-roman") == TYPED
    for wrong in ["utf-8", "roman"]:
        with pytest.raises(ValueError, match=f"cannot be read as {wrong}"):
            read(TYPED.encode("mac-roman"), wrong)


@pytest.mark.parametrize(
    "data",
    [
        "ten".encode("utf-16-le"),
        b"RIFF\x24\0\0\0WAVE\xff",
        "garçon très".encode("mac-roman"),
        "世界、".encode("sjis"),
    ],
)
def test_nothing_else_is_guessed(read, data):
    with pytest.raises(ValueError, match=r"not text in a known encoding.*--encoding"):
        read(data)


@pytest.mark.parametrize(
    ("vocabulary", "expected"),
    [
        (["_", *"|'AEFCIST"], "I T ' S | C A F E |"),
        (["▁it", "'", "s", "▁ca", "fé", "▁", "<blk>"], "▁it ' s ▁ca fé"),
    ],
)
def test_a_text_is_spelled_as_the_model_writes(vocabulary, expected):
    assert [vocabulary[c] for c in spell("It\u2019s \u2014 café!", vocabulary)] == expected.split()


def test_what_is_said_but_cannot_be_spelled_is_named():
    with pytest.raises(ValueError, match=r"no token for '\$', '5', '♣';"):
        spell("a $5 ♣", "_|a")
