"""Random text in many scripts, written by models with each kind of vocabulary, must come back."""

import itertools
import re
import warnings

import numpy as np
import pytest

from ctc_op import BeamDecoder, align_text, forced_align, greedy_decode

# Letters, and marks that may follow one. Some change under NFC or have no capital of their own.
SCRIPTS = {
    "English": ("abcdefghijklmnopqrstuvwxyz", ""),
    "German capitals": ("ABDEGHIKLMNORSTUÄÖÜß", ""),
    "Turkish": ("abcçdegğh\u0131iklmnoöprsştuüyz", ""),
    "Vietnamese": ("aăâbcdđeêghiklmnoôơtuưạếờữ", ""),
    "Greek": ("αβγδεζηθικλμνξοπρστυφχψωάέή", ""),
    "Russian": ("абвгдеёжзийклмнопрстуфыэюя", ""),
    "Hindi": ("कखगचजतदनपबमरलसह\u095b\u095c\u095e", "\u093e\u093f\u0940\u0947\u094b\u094d"),
    "Bengali": ("কখগচজতদনপবমরলসহ\u09dc\u09df", "\u09be\u09bf\u09c7\u09cb\u09cd"),
    "Arabic": ("ابتثجحخدذرزسشصعفقكلمنهوي", "\u064e\u064f\u0650"),
    "Hebrew": ("אבגדהוזחטיכלמנסעפצקרשת", "\u05b4\u05b7\u05b8"),
    "Korean": ("가나다라마바사아자차한국어말글", ""),
    "Amharic": ("ሀለመረሰበተነአከወዘየደገ", ""),
    "Adlam": ("".join(map(chr, range(0x1E922, 0x1E940))), ""),
}


def random_words(script, count, rng):
    letters, marks = SCRIPTS[script]

    def syllable():
        mark = rng.choice(list(marks)) if marks and rng.random() < 0.3 else ""
        return rng.choice(list(letters)) + mark

    return ["".join(syllable() for _ in range(rng.integers(1, 7))) for _ in range(count)]


def cut(word, rng):
    """At random, so that the model's tokens are neither the longest nor the fewest."""
    edges = [0, *(i for i in range(1, len(word)) if rng.random() < 0.5), len(word)]
    return [word[a:b] for a, b in itertools.pairwise(edges)]


def as_visible_bytes(text):
    """GPT-2's table, as its paper's code describes it."""
    visible = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    hidden = [byte for byte in range(256) if byte not in visible]
    return "".join(chr(b if b in visible else 256 + hidden.index(b)) for b in text.encode())


def with_byte_fallback(word, rng):
    pieces = ([c] if ord(c) % 3 else [f"<0x{b:02X}>" for b in c.encode()] for c in word)
    return ["▁", *itertools.chain.from_iterable(pieces)]


def sentencepiece(word, rng):
    return cut("▁" + word, rng)


def wordpiece(word, rng):
    first, *rest = cut(word, rng)
    return [first, *(f"##{piece}" for piece in rest)]


# How each kind writes a word; the tokens before and after the plain ones; the blank's token.
KINDS = {
    "letters": (lambda w, _: [*w, "|"], ["<pad>", "<s>", "</s>", "<unk>"], [], "<pad>"),
    "fairseq": (lambda w, _: [*w, "|"], ["<s>", "<pad>", "</s>", "<unk>"], [], "<s>"),
    "fine-tuned": (lambda w, _: [*w, "|"], [], ["[UNK]", "[PAD]"], "[PAD]"),
    "OCR": (lambda w, _: [*w, " "], [], [], None),
    "NeMo": (sentencepiece, ["<unk>"], [], None),
    "icefall": (sentencepiece, ["<blk>", "<sos/eos>", "<unk>"], [], "<blk>"),
    "blank last": (sentencepiece, ["<unk>"], ["<blk>"], "<blk>"),
    "byte fallback": (with_byte_fallback, ["<blank>", "<unk>"], [], "<blank>"),
    "WordPiece": (wordpiece, ["[PAD]", "[UNK]", "[CLS]"], [], "[PAD]"),
    "byte-level": (lambda w, rng: cut(as_visible_bytes(" " + w), rng), [], ["<pad>"], "<pad>"),
}


class Model:
    """Sure of itself: each token takes a frame, and then a blank does."""

    def __init__(self, kind, words, rng):
        write, before, after, blank = KINDS[kind]
        self.spellings = [write(word, rng) for word in words]
        plain = sorted(set(itertools.chain.from_iterable(self.spellings)))
        tokens = [*before, *rng.permutation(plain).tolist(), *after]
        self.blank = tokens.index(blank) if blank else len(tokens)
        self.classes = len(tokens) + (blank is None)
        self._class_of = {token: label for label, token in enumerate(tokens)}
        self.vocabulary = self._class_of if blank and rng.random() < 0.5 else tokens

    def say(self, count):
        """The first words' logits and labels, and the first and last frame of each word."""
        labels = [self._class_of[token] for tokens in self.spellings[:count] for token in tokens]
        path = np.stack([labels, np.full(len(labels), self.blank)], axis=1).ravel()
        edges = 2 * np.cumsum([0, *map(len, self.spellings[:count])])
        return 15 * np.eye(self.classes)[path], labels, list(itertools.pairwise(edges))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("script", SCRIPTS)
def test_text_comes_back_from_the_decoder_and_both_aligners(script, kind, rng):
    words = random_words(script, 60, rng)
    model, words = Model(kind, words, rng), words[:12]
    logits, labels, spans = model.say(len(words))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "(?!.*log-probabilities)")
        decoded = BeamDecoder(model.vocabulary, hotwords=words[-1:]).decode(logits)[0]
        forced = forced_align(logits, labels, blank=model.blank).words(model.vocabulary)
        found = align_text(logits, " ".join(words) + ".", model.vocabulary)
    assert decoded.text == " ".join(words)
    assert [word.text for word in forced] == words
    assert (found.unspoken, found.untranscribed) == ([], [])
    for aligned in decoded.words, decoded.timed(1).words, forced, found.words:
        for word, (first, last) in zip(aligned, spans, strict=True):
            assert first <= word.start <= first + 2
            assert last - 5 <= word.end <= last
            assert word.confidence > 0.99


ODD_TEXT = [
    *"aA1 \n\r\t.,:-'[]|▁#Ġ<>%€…ßİıςé你ก\u0301\u064e\u200d\ufeff\ud800\0\U0001f600",
    *["Mr.", "AL:", "[x]", "12", "<unk>", "##", "<0xC3>"],
]
REFUSALS = "hotwords|has .* which the vocabulary lacks|NaN|inf"


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_random_texts_and_scores_raise_nothing_but_a_refusal(kind, rng, tmp_path):
    for script in list(SCRIPTS) * 3:
        words = random_words(script, 30, rng)
        model = Model(kind, words, rng)
        pool = [*ODD_TEXT, *words[:8], *[" "] * 20]
        text = "".join(pool[i] for i in rng.integers(len(pool), size=rng.integers(30)))
        logits = model.say(6)[0][: rng.integers(90)]
        logits += rng.normal(0, rng.choice([1, 8]), logits.shape)
        logits[rng.random(logits.shape) < 0.02] = -np.inf

        options = {"frame_seconds": 0.02, "all_spoken": rng.random() < 0.3}
        enough_to_spell = " ".join(words * 2)  # A text that is mostly in another script is refused.
        found = align_text(logits, f"{text} {enough_to_spell}", model.vocabulary, **options)
        assert all(row.start < row.end for row in found.refined().training_rows())
        times = [time for word in found.words if word.end for time in word[2:4]]
        assert times == sorted(times)
        assert all(0 <= line.confidence <= 1 for line in found.lines)
        labels = greedy_decode(logits, blank=model.blank)
        forced_align(logits, labels, blank=model.blank).words(model.vocabulary)
        decoder = BeamDecoder(model.vocabulary)
        decoder.decode(logits)[0].timed(0.02).save(tmp_path / "decoded.srt")
        refusal = None
        try:
            BeamDecoder(model.vocabulary, hotwords=[text]).decode(logits)
        except ValueError as error:
            refusal = str(error)
        assert refusal is None or re.search(REFUSALS, refusal)
