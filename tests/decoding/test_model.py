"""Reading language models."""

import gzip
import math
import os
import pickle
import re
import sys
import threading

import pytest

from ctc_op import LanguageModel
from ctc_op.decoding import files
from tests.decoding.models import (
    LN_10,
    arpa_text,
    probing_bytes,
    random_ngrams,
    word_scores,
    write,
)
from tests.decoding.tries import BOTH, trie_bytes
from tests.programs import run_python

WORDS = ["A", "B", "AB", "CAFÉ", "NO\N{NO-BREAK SPACE}GAP", "-1.5", "\\end\\"]


@pytest.fixture
def ngrams(rng):
    return random_ngrams(rng, WORDS, 3)


def assert_scores(path, ngrams, rng):
    model = LanguageModel(path)
    seen = [list(ngram) for section in ngrams for ngram in list(section)[-20:]]
    for words in [*seen, *(rng.choice([*WORDS, "NEW"], n).tolist() for n in range(12))]:
        expected = sum(word_scores(ngrams, words))
        assert model.score(" ".join(words)) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("order", [1, 2, 3, 5, 9, 32])
@pytest.mark.parametrize("form", [arpa_text, probing_bytes])
def test_scores_follow_the_definition(order, form, rng, tmp_path):
    ngrams = random_ngrams(rng, WORDS, order, each=60)
    path = write(tmp_path, form(ngrams), "モデル")
    assert_scores(path, ngrams, rng)
    model = LanguageModel(path)
    assert (model.order, model.counts) == (order, tuple(map(len, ngrams)))
    assert [word in model for word in ("CAFÉ", "NEW", "<unk>")] == [True, False, False]


def assert_agrees_with_kenlm(path, sentences):
    ours, theirs = LanguageModel(path), pytest.importorskip("kenlm").Model(str(path))
    for sentence in sentences:
        expected = sum(score for score, _, _ in theirs.full_scores(sentence)) * LN_10
        assert ours.score(sentence) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("order", [2, 4, 6])
def test_scores_agree_with_kenlm(order, rng, tmp_path):
    words = [f"W{n}" for n in range(30)]
    ngrams = random_ngrams(rng, words, order, each=3000)  # enough for the tables to grow
    if order == 4:
        del ngrams[0]["<unk>",]
    sentences = [" ".join(rng.choice([*words, "NEW"], n % 9)) for n in range(200)]
    sentences += [" ".join(ngram[1:-1]) for ngram in list(ngrams[-1])[::50]]
    assert_agrees_with_kenlm(write(tmp_path, arpa_text(ngrams)), sentences)


@pytest.mark.parametrize("name", ["english.arpa.gz", "small.arpa.gz", "small.bin"])
def test_real_models_agree_with_kenlm(name, shared_data, noisy):
    assert_agrees_with_kenlm(shared_data / name, noisy.texts)


DIALECTS = {
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "a byte-order mark": lambda text: "\ufeff" + text,
    "spaces": lambda text: text.replace("\t", "  ").replace("\n", " \n"),
    "a preamble": lambda text: "Made by a toolkit\n# ngram 1=2 follows \\data\\\n\n" + text,
    "padded counts": lambda text: re.sub(r"ngram (\d)=", r"ngram  \1=     ", text),
    "<UNK>": lambda text: text.replace("<unk>", "<UNK>"),
    "exponents": lambda text: re.sub(r"(?m)^-[\d.]+", lambda m: f"{float(m[0]):E}", text),
    "no empty lines": lambda text: text.replace("\n\n", "\n").rstrip(),
    "more empty lines": lambda text: text.replace("\n", "\n\n"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "two gzip members": lambda text: b"".join(
        gzip.compress(part.encode()) for part in (text[:99], text[99:])
    ),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_dialect_scores_as_the_plain_file(dialect, ngrams, rng, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_CHUNK_BYTES", 7)
    assert_scores(write(tmp_path, DIALECTS[dialect](arpa_text(ngrams))), ngrams, rng)


def without(word):
    return lambda ngrams: [
        {g: w for g, w in section.items() if word not in g} for section in ngrams
    ]


OMISSIONS = {
    "<unk>": without("<unk>"),
    "</s>": without("</s>"),
    "<s>": without("<s>"),
    "the top section": lambda ngrams: [*ngrams[:2], {}],
    "contexts and suffixes": lambda ngrams: [
        ngrams[0],
        dict(list(ngrams[1].items())[::2]),
        ngrams[2],
    ],
}


@pytest.mark.parametrize("omitted", OMISSIONS)
def test_a_model_may_lack(omitted, ngrams, rng, tmp_path):
    ngrams = OMISSIONS[omitted](ngrams)
    assert_scores(write(tmp_path, arpa_text(ngrams)), ngrams, rng)


@pytest.mark.parametrize("form", [arpa_text, probing_bytes])
def test_of_two_ends_of_the_sentence_the_first_counts(form, ngrams, rng, tmp_path):
    listed = list(ngrams[0].items())
    listed.insert([ngram for ngram, _ in listed].index(("A",)), (("</z>",), (-9, 0)))
    path = write(tmp_path, form([dict(listed), *ngrams[1:]]))
    assert_scores(write(tmp_path, path.read_bytes().replace(b"</z>", b"</s>")), ngrams, rng)


def test_a_file_that_was_put_into_upper_case_keeps_its_sentence_boundaries(rng, tmp_path):
    ngrams = random_ngrams(rng, ["a", "b"], 3)
    model = LanguageModel(write(tmp_path, arpa_text(ngrams).upper()))
    for words in [], ["a"], ["b", "new", "a"]:
        expected = sum(word_scores(ngrams, words))
        assert model.score(" ".join(words).upper()) == pytest.approx(expected, abs=1e-4)


def test_probabilities_may_be_zero_or_a_little_over_one(tmp_path):
    unigrams = {("A",): (2e-5, 0), ("B",): (-math.inf, 0), ("</s>",): (-1, 0)}
    model = LanguageModel(write(tmp_path, arpa_text([unigrams])))
    assert (model.score("A"), model.score("B")) == (pytest.approx(-LN_10), -math.inf)


def test_words_that_differ_in_any_one_letter_or_in_length_are_told_apart(tmp_path):
    words = ["A" * i + "B" + "A" * (n - i) for n in range(26) for i in range(n + 1)]
    words += ["A" * n for n in range(1, 27)]
    unigrams = {(word,): (-i / 100, 0) for i, word in enumerate(words)}
    model = LanguageModel(write(tmp_path, arpa_text([unigrams])))
    assert [round(-100 * model.score(word) / LN_10) for word in words] == list(range(len(words)))


def test_words_in_another_encoding_are_refused(ngrams, tmp_path):
    with pytest.raises(ValueError, match=r"model\.arpa: words such as 'CAF.' are not UTF-8"):
        LanguageModel(write(tmp_path, arpa_text(ngrams).encode("latin-1")))


def smallest_trie_bytes(ngrams):
    return trie_bytes(ngrams, BOTH)


@pytest.mark.parametrize("form", [probing_bytes, trie_bytes, smallest_trie_bytes])
def test_a_gzipped_binary_is_read(form, ngrams, rng, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_CHUNK_BYTES", 7)
    assert_scores(write(tmp_path, gzip.compress(form(ngrams))), ngrams, rng)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("form", [arpa_text, probing_bytes, trie_bytes])
def test_a_pipe_is_read(form, ngrams, rng, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=write, args=(tmp_path, form(ngrams), "pipe")).start()
    assert_scores(tmp_path / "pipe", ngrams, rng)


GOOD = arpa_text([{("A",): (-1, -0.5), ("B",): (-2, 0)}, {("A", "B"): (-0.25, 0)}])
FAULTS = [
    ("", r"no \\data\\ line"),
    ('{"labels": ["a"]}', r"neither ARPA text nor a KenLM binary"),
    (bytes(2**21), "line 1: it is over a megabyte long"),
    (GOOD.encode("utf-16"), "line 1: the file is in UTF-16"),
    (GOOD.replace("\n", "\r"), "carriage return alone"),
    ("iARPA\n" + GOOD, "IRSTLM's own formats"),
    (GOOD[:-12], "line 9: the file ends in the 2-grams.*truncated"),
    (GOOD.replace("1=2", "1=1"), "line 7: the 1-grams go on past the 1"),
    (GOOD.replace("2=1", "2=2"), "line 12: the 2-grams end after 1 of the 2"),
    (GOOD.replace("2=1", f"2={2**63}"), f"{2**63} 2-grams, which is more than can be read"),
    (GOOD.replace("2=1", "2=10"), "promises 10 2-grams, which is more than 2 words can make"),
    (GOOD.replace("1=2", "1=30"), "promises 30 1-grams, but the file is too small"),
    (gzip.compress(GOOD.replace("1=2", "1=90000").encode()), "90000 1-grams, but the file is too"),
    (GOOD.replace("2=1", "2=-1"), "line 3: expected 'ngram 2=' and a count"),
    (GOOD.replace("\\2-", "\\3-"), r"line 9: expected \\2-grams:"),
    (GOOD.replace("-2", "nan"), "line 7: expected a log-probability, but found 'nan'"),
    (GOOD.replace("-0.5", "-0,5"), "line 6: expected a back-off, but found '-0,5'"),
    (GOOD.replace("-2", "2"), "line 7: the log-probability '2' is positive"),
    (GOOD.replace("A B", "A"), "line 10: expected a log-probability, 2 words"),
    (GOOD.replace("A B", "A C"), "line 10: 'C' is not among the 1-grams"),
    (GOOD.replace("\tB", "\tA"), "line 7: 'A' is among the 1-grams twice"),
    (arpa_text([{("A",): (-1, 0)}] + [{}] * 32), "line 34: the order is over 32"),
    (gzip.compress(GOOD.encode())[:-9], "gzip data is truncated or corrupt"),
    (gzip.compress(GOOD.encode())[:-8] + bytes(8), "gzip data is truncated or corrupt: CRC"),
]


@pytest.mark.parametrize(("content", "cause"), FAULTS, ids=[cause for _, cause in FAULTS])
def test_a_bad_file_is_refused_by_name_and_cause(content, cause, tmp_path):
    with pytest.raises(ValueError, match=f"model.arpa: .*{cause}"):
        LanguageModel(write(tmp_path, content))


@pytest.mark.parametrize("form", [arpa_text, probing_bytes, smallest_trie_bytes])
def test_a_file_cut_anywhere_is_refused(form, rng, tmp_path):
    content = form(random_ngrams(rng, ["A", "B"], 3, each=3))
    for size in range(len(content) - 1):
        with pytest.raises(ValueError, match=r"model\.arpa: "):
            LanguageModel(write(tmp_path, content[:size]))


READ_WITH_LITTLE_MEMORY = """
import resource, sys, ctc_op
ctc_op.LanguageModel
with open("/proc/self/statm") as sizes:
    in_use = int(sizes.read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**26,) * 2)
try:
    ctc_op.LanguageModel(sys.argv[1])
except ValueError as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="limits the memory as Linux does")
def test_repeated_lines_do_not_earn_the_memory_that_the_header_asks_for(tmp_path):
    unigrams = "".join(f"-1 W{n}\n" for n in range(5000))
    start = f"\\data\\\nngram 1=5000\nngram 2={2**24}\n\\1-grams:\n{unigrams}\\2-grams:\n"
    lines = start.encode() + b"-1 W1 W2\n" * (2**20 + 1)
    path = write(tmp_path, gzip.compress(lines, 1) + gzip.compress(b"\n" * 2**17, 0))
    assert "the file ends in the 2-grams" in run_python(READ_WITH_LITTLE_MEMORY, path)


def test_progress_is_shown_for_a_large_file_or_on_request(tmp_path, capsys, monkeypatch):
    path = write(tmp_path, GOOD)
    LanguageModel(path)
    assert capsys.readouterr().err == ""
    LanguageModel(path, progress=True)
    assert capsys.readouterr().err.endswith("\rReading model.arpa: 100%\n")
    monkeypatch.setattr(files, "LARGE_FILE_BYTES", 10)
    LanguageModel(path, progress=False)
    assert capsys.readouterr().err == ""
    LanguageModel(path)
    assert "100%" in capsys.readouterr().err


def test_a_pickle_finds_the_file_again_unless_it_has_changed(tmp_path):
    path = write(tmp_path, GOOD)
    model = LanguageModel(path)
    pickled, score = pickle.dumps(model), model.score("A B")
    del model
    write(tmp_path, GOOD + "\n")
    with pytest.raises(ValueError, match=f"had {len(GOOD)} bytes when its model was loaded"):
        pickle.loads(pickled)
    write(tmp_path, GOOD)
    assert pickle.loads(pickled).score("A B") == score


def test_a_pickle_uses_the_model_that_is_in_memory(ngrams, tmp_path):
    path = write(tmp_path, arpa_text(ngrams))
    model = LanguageModel(path)
    score = model.score("A B")
    path.unlink()
    for _ in range(2):  # the second time, only a copy is left
        model = pickle.loads(pickle.dumps(model))
        assert (model.score("A B"), model.path, model.order) == (score, str(path), 3)


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("form", [arpa_text, probing_bytes])
def test_a_pickle_notices_a_file_that_changed_at_the_same_size_and_time(form, mmap, tmp_path):
    def content(score):
        return form([{("<unk>",): (-3, 0), ("A",): (-1, 0)}, {("A", "A"): (score, 0)}])

    path = write(tmp_path, content(-0.5))
    pickled, before = pickle.dumps(LanguageModel(path, mmap)), path.stat()
    write(tmp_path, content(-0.7))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(ValueError, match="its content has changed since its model was loaded"):
        pickle.loads(pickled)


def test_a_released_pickle_opens(tmp_path):
    arguments = pickle.dumps((str(write(tmp_path, GOOD)), len(GOOD), 0), protocol=0)
    released = b"cctc_op.decoding.model\n_unpickle\n" + arguments.removesuffix(b".") + b"R."
    assert pickle.loads(released).score("A B") == pytest.approx(-1.25 * LN_10)
