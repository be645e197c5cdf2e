"""Which words `--lexicon` finds in a file."""

from pathlib import Path

import pytest

from ctc_op._cli.lexicons import words_of

DICTIONARIES = {
    "CMUdict 0.7": ";;; a comment\nGOOD  G UH1 D\nGOOD(1)  G IH0 D\nMORNING  M AO1 R N IH0 NG\n",
    "cmudict.dict": "good G UH1 D\nmorning M AO1 R N IH0 NG # a comment\n",
    "Kaldi": "!SIL SIL\n<UNK> SPN\ngood g uh d\nmorning m ao r n ih ng\n",
    "Kaldi, with places": "good 1.0 G_B UH1_I D_E\nmorning 1.0 M_B AO1_I R_I N_I IH0_I NG_E\n",
    "MFA": "good\t0.99\t0.1\t1.0\t1.0\t\u0261 ʊ d\nmorning\tm ɔ\u02d0 ɹ n \u026a ŋ\n",
    "counts": "good 5120\nmorning 77\n",
    "a list": "good\n\n  morning \n",
}


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("kind", DICTIONARIES)
def test_only_the_words_of_a_dictionary_count(kind, line_end):
    words = words_of(DICTIONARIES[kind].replace("\n", line_end))
    assert {word.lower() for word in words} == {"good", "morning"}


def test_a_list_in_capitals_also_allows_small_letters():
    assert words_of("USA\nGOOD\n") == ["USA", "GOOD", "usa", "good"]
    assert words_of("USA\ngood\n") == ["USA", "good"]


def test_pinyin_is_not_taken_for_words():
    assert words_of("中国 zhong1 guo2\n北京 bei3 jing1\n") == ["中国", "北京"]


@pytest.mark.parametrize(
    "text",
    [
        "turn on the light\nturn it off\n",
        "go up\ngo on\n",
        "vitamin C\nplan B\n",
        "route 66\n",
        "a b c\nyes\nno\n",
        "one\ttwo\tthree\n",
        "включи свет\nвыключи свет\n",
    ],
)
def test_each_word_of_a_phrase_counts(text):
    assert words_of(text) == text.split()


def test_a_dictionarys_phones_are_not_written(command, recording):
    recording("GOOD|D|", confused=("D", "<pad>"))
    Path("words.dict").write_text(DICTIONARIES["CMUdict 0.7"])
    assert command("transcribe a.wav --lexicon words.dict").out == "GOOD\n"
