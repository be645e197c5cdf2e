"""From a transcript file, as people save it, to labels."""

import importlib
import itertools
from pathlib import Path

import pytest

from tests.programs import ROOT, require

LETTERS = "|'ABCDEFGHIJKLMNOPQRSTUVWXYZ"


@pytest.fixture(autouse=True)
def examples(monkeypatch):
    require("charset_normalizer")
    monkeypatch.syspath_prepend(ROOT / "examples")


@pytest.fixture
def find(tmp_path):
    def find(text, *recordings, encoding="utf-8-sig"):
        (tmp_path / "text").write_bytes(text.encode(encoding))
        manifest = importlib.import_module("manifest")
        return manifest.find_transcripts(tmp_path / "text", list(map(Path, recordings)))

    return find


def spelled(text):
    vocabulary = {letter: i for i, letter in enumerate(LETTERS)}
    return "".join(
        LETTERS[i] for i in importlib.import_module("speech").to_labels(text, vocabulary)
    )


@pytest.mark.parametrize(
    "line",
    [
        "clip ten, of clubs",
        "  clip.wav   ten, of clubs ",
        "clip\tten, of clubs\t",
        "\tclip ten, of clubs",
        "clip|ten, of clubs",
        'clip.wav,"ten, of clubs"',
        'CLIP.WAV, "ten, of clubs" ,,',
        ',clip.wav,"ten, of clubs"',
        'clip.wav,"ten,\r\n\r\nof clubs"',
        '"C:\\my clips\\clip.wav";ten, of clubs',
        "my clips/clip.wav | ten, of clubs",
        "<s> ten, of clubs </s> (clip)",
    ],
)
def test_each_form_of_line_is_read(find, line):
    text = f"Recordings\r\nfile,words\r\n\r\nclip2 other\r\n{line}\r\n"
    assert find(text, "audio/clip.wav") == ["ten, of clubs"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('a.wav,"ten of\nclubs"\nb.wav,five', {"a": "ten of clubs", "b": "five"}),
        ('a.wav,"ten of\nclubs, she said"', {"a": "ten of clubs, she said"}),
        ("my clip,ten of clubs\nmy,five", {"my clip": "ten of clubs", "my": "five"}),
        ("a He lives in the U.S.A, she said", {"a": "He lives in the U.S.A, she said"}),
        ('a\t"Ten," she said\nb\tfive', {"a": "Ten, she said", "b": "five"}),
        ("a\t\tten\nlong-name\tfive", {"a": "ten", "long-name": "five"}),
        ("a.wav\t\tten of clubs", {"a": "ten of clubs"}),
        ("\ta\t\tten\t\n\tb\t \t\tfive", {"a": "ten", "b": "five"}),
        ("file,,text\na,,ten", {"a": "ten"}),
        ("File\tSpeaker\tTranscript\na\t\tten", {"a": "ten"}),
        ('a,"ten of\nclubs" \nb,five', {"a": "ten of clubs", "b": "five"}),
        ('a,"ten of\nclubs" she said', {"a": "ten of clubs she said"}),
        ('a.wav,"ask\nMr.Lee, she said"', {"a": "ask Mr.Lee, she said"}),
        ('a.wav,"in\n1842, she said"', {"a": "in 1842, she said"}),
        ('a|"ten of\nclubs"|', {"a": "ten of clubs"}),
        ("a either yes/no, she said\rb five", {"a": "either yes/no, she said", "b": "five"}),
        ('unused|"Ten.\na|Five."', {"a": 'Five."'}),
        ('a,"ten\nb of clubs"\nb;five', {"a": "ten b of clubs", "b": "five"}),
        ("a,ten\n\ufeffb,five", {"a": "ten", "b": "five"}),
        ("cafe\u0301,ten", {"caf\xe9": "ten"}),
    ],
)
def test_the_recordings_names_settle_how_a_line_is_read(find, text, expected):
    assert find(text, *(f"{name}.wav" for name in expected)) == list(expected.values())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a five\na.wav,six\na.wav seven", "has 3 lines for a,"),
        ("text,file\nten,a.wav", "has 0 lines for a, but needs one, with the name first"),
        ("A.wav is noisy\na ten", "has 2 lines for a,"),
        ('a|"Ten.\nunused | Five."', "a quote in line 1 runs on"),
        ('a\t"Ten.\nunused\tFive."', "a quote in line 1 runs on"),
        ('\na.wav,"Ten.\nunused.wav,Five."', "a quote in line 2 runs on"),
        ('a,"Ten.\nunused,"Five."', "a quote in line 1 runs on"),
        ('a,"Ten.\nThe end', "a quote in line 1 runs on"),
        ("a,Ann,five", "line 1 has more than two columns for a"),
        ("file,words,speaker\na.wav,,alice", "line 2 has more than two columns for a.wav"),
        ("a\t\talice\nb\tfive\tbob\nc\t\teve", "more than two columns for a"),
        ("file,speaker,text\na,alice,", "more than two columns for a"),
        ("a.wav,,alice", "more than two columns for a"),
        ("file\ttext\tspeaker\na\t\talice", "more than two columns for a"),
        ("a\t\talice\nb\tfive\t", "more than two columns for a"),
        ("a," + "x" * 200_000, "larger than field limit"),
    ],
    ids=itertools.count(),
)
def test_an_ambiguous_line_is_named(find, text, message):
    with pytest.raises(ValueError, match=message):
        find(text, "a.wav")


@pytest.mark.filterwarnings("ignore:.*is not Unicode")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_transcript_is_spelled_as_people_type_it(find, encoding):
    typed = "a \u2022 \u201cIt\u2019s a well-known caf\xe9,\u201d  she said\u2026 'Yes'\r\n"
    [text] = find(typed, "a.wav", encoding=encoding)
    assert spelled(text) == "IT'S|A|WELL|KNOWN|CAFE|SHE|SAID|YES|"


def test_a_full_width_apostrophe_is_one():
    assert spelled("it\uff07s") == "IT'S|"


def test_mac_roman_is_not_trained_on(find):
    with pytest.warns(UserWarning, match="not Unicode.*'cafŽ'.*mac-roman"):
        [text] = find("a café naïve", "a.wav", encoding="mac-roman")
    with pytest.raises(ValueError, match="no token for '•'"):
        spelled(text)


@pytest.mark.parametrize("mark", ["[noise]", "[door slams]", "<unk>", "{breath}", "++UH++"])
def test_a_mark_is_not_a_word(mark):
    with pytest.warns(UserWarning, match="is left out"):
        assert spelled(f"ten {mark} of{mark}clubs") == "TEN|OF|CLUBS|"


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("pay $5 & 5", r"'\$', '5', '&';"),
        ("a < b > c", "'<', '>'"),
        ("ten ♣", "'♣'"),
        ("да", "'д'"),
        (" ?\n", "no words"),
    ],
)
def test_what_cannot_be_spelled_is_named(text, pattern):
    with pytest.raises(ValueError, match=pattern):
        spelled(text)
