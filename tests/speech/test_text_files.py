import pytest

from ctc_op.speech import read_text

pytest.importorskip("webencodings")

TYPED = "\u201cIt\u2019s a\r\n\tcaf\xe9,\u201d na\xefve\u2026"


@pytest.fixture
def read(tmp_path):
    def read(data, encoding=None):
        (tmp_path / "text").write_bytes(data)
        return read_text(tmp_path / "text", encoding)

    return read


@pytest.mark.parametrize("text", [TYPED, "\n", "", "«ж♪", "charset=windows-1252 é"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_decides_and_without_one_it_is_utf_8(read, text, encoding):
    marked = f"\ufeff{text}".encode(encoding)
    assert read(marked) == read(marked, "cp1251") == read(text.encode()) == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("café", "mac-roman"), ("café", "cp1252"), ("утро", "cp1251"), ("早上好", "GBK")],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_legacy_encoding_must_be_named(read, text, encoding, line_end):
    text = f"one{line_end}two{line_end}{text}{line_end}"
    assert read(text.encode(encoding), encoding) == text
    with pytest.raises(ValueError, match=r"line 3 of .*text is not utf-8 text.*--encoding"):
        read(text.encode(encoding))


@pytest.mark.parametrize(
    ("data", "encoding", "message"),
    [
        ("ten".encode("utf-16-le"), None, "line 1 .* not utf-8"),
        ("ten".encode("utf-32"), None, "line 1 .* Save it as UTF-8"),
        ("a\nb\n".encode("utf-16") + b"\0\xdcc\0", None, "line 3 .* not utf-16"),
        (b"a\n\x81", "cp1252", "line 2 .* not cp1252"),
        (b"a", "roman", "no encoding 'roman'"),
        (b"a", "base64", "no encoding 'base64'"),
    ],
)
def test_what_cannot_be_decoded_is_named(read, data, encoding, message):
    with pytest.raises(ValueError, match=message):
        read(data, encoding)
