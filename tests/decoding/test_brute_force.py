"""Each kind of model and constraint against all paths of a few frames, as a batch and a stream."""

import math
import re

import pytest

from ctc_op import BeamDecoder
from tests.decoding.models import arpa_text, random_ngrams, write
from tests.decoding.objective import (
    all_sequences,
    listed_form,
    text_of,
    token_terms,
    unspaced_terms,
    word_terms,
)
from tests.decoding.test_search import EXACT, VOCABULARIES, WEIGHTS, WORDS
from tests.enumeration import log_softmax

LEXICON = ["A", "AÉ", "ÉÉ", "ÉAA"]
# The tokens, the blank and the separator.
PLAIN = [(*VOCABULARIES[separator], separator) for separator in VOCABULARIES]
PLAIN += [(["_", "A@@", "É@@", "A", "AÉ"], 0, "@@"), (["_", "A", "É", "A</w>", "</w>"], 0, "</w>")]
UNSPACED = [(["_", " ", "中", "国", "A"], 0, " "), (["_", "中", "国中", "▁A", "。"], 0, "▁")]
PUNCTUATED = [(["_", "|", "A", ".", "«"], 0, "|"), (["▁A", "É.", "▁«", ",", "_"], -1, "▁")]


def assert_finds(tokens, terms, rng, model=None, **options):
    """`terms(labels, text)` is the rest of the score, and -inf for a forbidden text."""
    vocabulary, blank, separator = tokens
    logits = 2 * rng.standard_normal((10 - len(vocabulary), len(vocabulary)))
    scores = {}
    for labels, score in all_sequences(log_softmax(logits), blank % len(vocabulary)).items():
        if (rest := terms(labels, text_of(labels, vocabulary, separator))) > -math.inf:
            scores[labels] = score + rest
    settings = {"blank": blank, "separator": separator} | WEIGHTS | EXACT | options
    decoder = BeamDecoder(vocabulary, model, **settings)
    [_, found] = decoder.decode([logits[:2], logits], batch_first=True, n_best=5000)
    assert len(found) == len(scores) > 1
    assert {tuple(h.labels): h.score for h in found} == pytest.approx(scores, abs=1e-4)
    assert [h.score for h in found] == sorted((h.score for h in found), reverse=True)
    stream = decoder.stream()
    for frame in logits:
        stream.feed(frame[None])
    assert stream.finish(n_best=20) == found[:20]


def forbidden_unless(is_allowed):
    return 0 if is_allowed else -math.inf


@pytest.mark.parametrize("tokens", PLAIN + PUNCTUATED)
@pytest.mark.parametrize(
    ("order", "lexicon", "pattern"),
    [
        (None, LEXICON, None),
        (3, LEXICON, None),
        (None, None, r"A\w?( [^ ]{1,2})*"),
        (2, LEXICON, r"(A|É+)\S* .+|A"),
    ],
)
def test_constraints(tokens, order, lexicon, pattern, rng, tmp_path):
    ngrams = order and random_ngrams(rng, WORDS, order, each=8)
    if lexicon:
        lexicon = [word for word in lexicon if set(word) <= set("".join(tokens[0]))]

    def terms(_, text):
        is_listed = not lexicon or all(listed_form(word, lexicon) for word in text.split())
        is_allowed = is_listed and (not pattern or re.fullmatch(pattern, text))
        return word_terms(text, ngrams, **WEIGHTS) + forbidden_unless(is_allowed)

    model = order and write(tmp_path, arpa_text(ngrams))
    assert_finds(tokens, terms, rng, model, lexicon=lexicon, pattern=pattern)


@pytest.mark.parametrize("tokens", PLAIN + PUNCTUATED)
@pytest.mark.parametrize(
    ("has_unk", "options"),
    [
        (False, {}),
        (True, {"unknown_word_penalty": math.inf}),
        (True, {"unknown_word_penalty": math.inf, "hotwords": {"AAA": 2.0}}),
    ],
)
def test_closed_vocabularies(tokens, has_unk, options, rng, tmp_path):
    ngrams = random_ngrams(rng, WORDS, 2, each=8)
    if not has_unk:
        del ngrams[0]["<unk>",]
    options = WEIGHTS | options | {"lm_weight": 0.4}
    model = write(tmp_path, arpa_text(ngrams))
    assert_finds(tokens, lambda _, text: word_terms(text, ngrams, **options), rng, model, **options)


@pytest.mark.parametrize("tokens", PUNCTUATED)
@pytest.mark.parametrize("punctuated", [[], ["A.", "«A", ".", "AÉ.,", "A.A"]])
@pytest.mark.parametrize("hotwords", [{}, {"AA": 3.0, "A A": 2.0, "A.": 1.0}])
def test_punctuation(tokens, punctuated, hotwords, rng, tmp_path):
    ngrams = random_ngrams(rng, ["A", "AÉ", *punctuated], 3, each=8)

    def terms(_, text):
        return word_terms(text, ngrams, hotwords=hotwords, **WEIGHTS)

    assert_finds(tokens, terms, rng, write(tmp_path, arpa_text(ngrams)), hotwords=hotwords)


@pytest.mark.parametrize(
    ("tokens", "in_model", "lacking"),
    [
        (PLAIN[0], {1: "|", 2: "A", 3: "É"}, ""),
        (PLAIN[1], {0: "A", 1: "<space>", 2: "É"}, ""),
        (PLAIN[2], {0: "▁A", 1: "▁ÉA", 3: "É", 4: "▁"}, "É"),
        (PLAIN[2], {0: "d", 1: "e", 3: "g", 4: "h"}, ""),  # NeMo's coding
        (PLAIN[2], {0: "| A", 1: "| É A", 3: "É", 4: "|"}, ""),
        (PLAIN[3], {1: "A", 2: "É", 3: "##A", 4: "##AÉ"}, ""),
        (PUNCTUATED[0], {1: "|", 2: "A", 3: ".", 4: ""}, ""),
    ],
)
@pytest.mark.parametrize("lexicon", [None, ["A", "AA"]])
def test_models_of_tokens(tokens, in_model, lacking, lexicon, rng, tmp_path):
    listed = sorted(set(" ".join(in_model.values()).split()) - {lacking})
    ngrams = random_ngrams(rng, listed, 3, each=8)

    def terms(labels, text):
        scored = " ".join(in_model[label] for label in labels).split()
        is_allowed = not lexicon or all(listed_form(word, lexicon) for word in text.split())
        return token_terms(scored, text, ngrams, **WEIGHTS) + forbidden_unless(is_allowed)

    assert_finds(tokens, terms, rng, write(tmp_path, arpa_text(ngrams)), lexicon=lexicon)


@pytest.mark.parametrize("tokens", UNSPACED)
@pytest.mark.parametrize("has_model", [False, True])
@pytest.mark.parametrize("lexicon", [None, ["中国", "国", "A", "国中中", "A中"]])
@pytest.mark.parametrize("hotwords", [{}, {"中中": 2.0, "国中国": 3.0, "A": 1.0}])
def test_scripts_without_spaces(tokens, has_model, lexicon, hotwords, rng, tmp_path):
    ngrams = has_model and random_ngrams(rng, ["中", "中国", "国中", "A", "A国"], 3, each=8)

    def terms(_, text):
        return unspaced_terms(text, ngrams or None, lexicon, hotwords, **WEIGHTS)

    model = write(tmp_path, arpa_text(ngrams)) if ngrams else None
    assert_finds(tokens, terms, rng, model, lexicon=lexicon, hotwords=hotwords)


@pytest.mark.parametrize(("stranger", "pattern"), [("中", "中"), ("7", r"(?<!\S)7+(?!\S)")])
def test_numbers_and_scripts_that_the_model_lacks(stranger, pattern, rng, tmp_path):
    ngrams = random_ngrams(rng, WORDS, 3, each=8)

    def terms(_, text):
        return word_terms(re.sub(pattern, " ", text), ngrams, **WEIGHTS)

    tokens = ["_", "|", "A", stranger], 0, "|"
    assert_finds(tokens, terms, rng, write(tmp_path, arpa_text(ngrams)))


@pytest.mark.parametrize(
    ("listed", "in_its_case"),
    [(["A", "AÉ", "ÉÉ"], str.upper), (["a", "aé", "éé"], str.lower), (["A", "aé", "Aé"], str)],
)
def test_letter_case(listed, in_its_case, rng, tmp_path):
    ngrams = random_ngrams(rng, listed, 3, each=8)

    def terms(_, text):
        return word_terms(in_its_case(text), ngrams, **WEIGHTS)

    tokens = ["_", " ", "a", "A", "é"], 0, " "
    assert_finds(tokens, terms, rng, write(tmp_path, arpa_text(ngrams)))


@pytest.mark.parametrize("order", [None, 2])
def test_a_lexicons_capitalised_words_and_compounds(order, rng, tmp_path):
    ngrams = order and random_ngrams(rng, ["A", "AA", "A-A"], order, each=8)

    def terms(_, text):
        is_allowed = all(re.fullmatch("[aA]a?(-[aA]a?)*", word) for word in text.split())
        return word_terms(text.upper(), ngrams, **WEIGHTS) + forbidden_unless(is_allowed)

    model = order and write(tmp_path, arpa_text(ngrams))
    assert_finds((["_", " ", "a", "A", "-"], 0, " "), terms, rng, model, lexicon=["a", "aa"])


def test_special_tokens_divide_words_and_are_not_scored(rng, tmp_path):
    ngrams = random_ngrams(rng, WORDS, 3, each=8)

    def terms(_, text):
        return word_terms(text.replace("<zh>", " "), ngrams, hotwords={"A A": 2}, **WEIGHTS)

    tokens, model = (["_", "|", "A", "<zh>"], 0, "|"), write(tmp_path, arpa_text(ngrams))
    assert_finds(tokens, terms, rng, model, hotwords={"A A": 2})
