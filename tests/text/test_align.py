import pickle
import signal
import unicodedata

import numpy as np
import pytest

from ctc_op import align_text, forced_align
from tests.signals import assert_is_interrupted
from tests.text.damage import DAMAGE, SENTENCE_DAMAGE, Tally, load_clips, try_damage

LETTERS = ["<pad>", "<unk>", *"|'ABCDEFGHIJKLMNOPQRSTUVWXYZ"]


def said(tokens, vocabulary=LETTERS):
    """A model that is sure: each token takes a frame, and then a blank does. "_" is silence."""
    classes = [0 if token == "_" else vocabulary.index(token) for token in tokens]
    return (
        12 * np.eye(len(vocabulary), dtype=np.float32)[np.outer(np.int64(classes), [1, 0]).ravel()]
    )


def heard(spoken, text, vocabulary=LETTERS, **options):
    """What each word of the text is aligned to, and what is left over."""
    found = align_text(said(spoken, vocabulary), text, vocabulary, **options)
    for word in found.words:
        assert text[word.offset :].startswith(word.text)

    def during(start, end):
        return None if start is None else "".join(spoken[int(start) // 2 : int(end + 1) // 2])

    return [during(w.start, w.end) for w in found.words], [during(*s) for s in found.untranscribed]


@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize("case", [str.upper, str.lower])
def test_the_text_is_taken_as_typed(form, case):
    text = "\ufeff\u201cIt\u2019s a well-known\r\n\tcaf\xe9,\u201d \u2014 "
    text += "\ufb01ne\xa0Stra\xdfe 'c\u0153\xadur'"
    text, vocabulary = unicodedata.normalize(form, text), [case(token) for token in LETTERS]
    spoken = case("IT'S|A|WELL|KNOWN|CAFE|FINE|STRASSE|COEUR")
    found = align_text(said(spoken, vocabulary), text, vocabulary)
    assert [word.text for word in found.words] == text.split()
    assert [word.confidence > 0.99 for word in found.words] == [True] * 4 + [False] + [True] * 3
    assert found.unspoken == []
    words = case("IT'S A WELL|KNOWN CAFE").split(), case("FINE STRASSE COEUR").split()
    assert heard(spoken, text, vocabulary) == ([*words[0], None, *words[1]], [])


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_the_vocabularys_own_accents_capitals_and_digits_are_used(form):
    vocabulary = ["_", " ", ",", *"cafeéC7"]
    text = unicodedata.normalize(form, "Café 7")
    assert heard("cafe cafe Café, 7", text, vocabulary, separator=" ") == (
        ["Café", "7"],
        ["cafe cafe"],
    )


def test_speech_that_is_left_out_is_reported_wherever_it_is():
    spoken = "FIRST|THINGS|GOOD|MORNING|WELL|THEN|DEAR|FRIENDS|THANK|YOU"
    words, rest = heard(spoken, "Good morning, dear friends.")
    assert words == ["GOOD", "MORNING", "DEAR", "FRIENDS"]
    assert rest == ["FIRST|THINGS", "WELL|THEN", "THANK|YOU"]


def test_words_that_were_not_spoken_get_no_time():
    text = "Chapter 12. Good morning - or maybe not - dear friends. It cost 5"
    found = align_text(said("__GOOD|MORNING|DEAR|FRIENDS__"), text, LETTERS)
    assert [w.text for w in found.words if w.end] == ["Good", "morning", "dear", "friends."]
    assert " ".join(w.text for w in found.unspoken) == "Chapter 12. or maybe not It cost 5"
    assert {word[2:] for word in found.unspoken} == {(None, None, 0)}
    assert found.untranscribed == []


def test_a_page_number_gets_no_time():
    assert heard("_GOOD|_DAY_", "1\n\nGood\n\n12\n\nday.\n\n13") == (
        [None, "GOOD", None, "DAY", None],
        [],
    )


def test_of_two_sentences_that_begin_alike_the_spoken_one_gets_the_word():
    for text, expected in [
        ("The quick fox. The lazy dog.", [None] * 3 + ["THE", "LAZY", "DOG"]),
        ("The lazy dog. A quick dog.", ["THE", "LAZY", "DOG"] + [None] * 3),
    ]:
        assert heard("THE|LAZY|DOG", text) == (expected, [])


@pytest.mark.parametrize(
    ("spoken", "text", "expected"),
    [
        ("IN|EIGHTEEN|FORTY|TWO|SHE", "In 1842 she", ["IN", "EIGHTEEN|FORTY|TWO", "SHE"]),
        ("HENRY|THE|EIGHTH|WAS", "Henry VIII was", ["HENRY", "THE|EIGHTH", "WAS"]),
        ("ONE|TWELVE|TWO", "One.\n\n12\n\nTwo.", ["ONE", "TWELVE", "TWO"]),
        ("SALT|AND|PEPPER", "salt & pepper", ["SALT", "AND", "PEPPER"]),
        ("TWELVE|FIFTEEN|NINE", "12, 15, 9", ["TWELVE", "FIFTEEN", "NINE"]),
        ("TO|MOSKVA|NOW", "to Москва now", ["TO", "MOSKVA", "NOW"]),
        ("COVID|NINETEEN|CAME", "COVID-19 came", ["COVID|NINETEEN", "CAME"]),
    ],
)
def test_words_that_cannot_be_spelled_get_their_speech(spoken, text, expected):
    assert heard(spoken, text) == (expected, [])


@pytest.mark.parametrize("title", ["Mr.", "MR", "mrs", "Dr.", "Sgt."])
def test_an_abbreviation_gets_the_word_that_it_stands_for(title):
    assert heard("AND|SERGEANT|JOHN", f"And {title} John") == (["AND", "SERGEANT", "JOHN"], [])


def test_a_model_that_writes_full_stops_spells_abbreviations():
    vocabulary = [*LETTERS, "."]
    found = align_text(said("MR.|JOHN", vocabulary), "Mr. John", vocabulary)
    assert [word.confidence > 0.99 for word in found.words] == [True, True]


def test_a_number_does_not_swallow_the_sentence_that_is_left_out_beside_it():
    rest = "NOBODY|EVER|WROTE|THIS|LONG|SENTENCE|DOWN|AT|ALL"
    spoken = f"WE|WERE|SEVEN|____{rest}|____NINE|CAME|LATER"
    assert heard(spoken, "We were 7. Nine came later.") == (
        ["WE", "WERE", "SEVEN", "NINE", "CAME", "LATER"],
        [rest],
    )
    assert heard(spoken, "We were seven. 9 came later.") == heard(
        spoken, "We were 7. Nine came later."
    )


def test_a_number_may_have_more_speech_than_its_length_suggests():
    vocabulary = ["_", "▁international", "▁very"]
    spoken = vocabulary[1:]
    assert heard(spoken, "international x", vocabulary, separator="▁") == (spoken, [])


def test_a_script_that_the_model_lacks_is_romanised():
    spoken, text = "DOBROE|UTRO|DOROGIE|DRUZYA", "Доброе утро, дорогие друзья"
    assert heard(spoken, text) == (spoken.split("|"), [])
    assert heard("THE|FERRY|LEAVES|AT|NOON", text) == ([None] * 4, ["THE|FERRY|LEAVES|AT|NOON"])


def test_a_lone_foreign_name_may_be_said_in_the_speakers_language():
    assert heard("TO|ATHENS|WE|GO", "to Αθήνα we go") == (["TO", "ATHENS", "WE", "GO"], [])


def test_a_rare_letter_of_the_models_own_script_is_not_romanised():
    vocabulary = [*LETTERS, *"你好世界年再见今天气很"]
    assert heard("你好很世界", "你好狠世界", vocabulary) == ([*"你好很世界"], [])


@pytest.mark.parametrize("text", ["Nobody", "Nobody can spell this sentence: да"])
def test_a_text_that_cannot_be_spelled_or_romanised_is_refused(text):
    vocabulary = ["_", "|", *"данет"]
    with pytest.raises(ValueError, match="cannot spell most of the text, starting with 'Nobody'"):
        heard("да", text, vocabulary)
    assert heard("да|нет", "INTERVIEWER ONE: да\nINTERVIEWER TWO: нет", vocabulary)[1] == []


@pytest.mark.parametrize("separator", [None, ""])
def test_a_phoneme_that_looks_like_punctuation_gets_its_time(separator):
    phonemes = ["D", "@", "k", "{", "t", "a:", "d", "{", "r\\"]
    vocabulary = ["_", *sorted(set(phonemes))]
    assert heard(phonemes, " ".join(phonemes), vocabulary, separator=separator) == (phonemes, [])


def test_punctuation_that_is_a_token_gets_a_time_where_the_model_writes_it():
    vocabulary, text = [*LETTERS, "{", "!"], "k { t now !"
    found = align_text(said("K|{|T|NOW", vocabulary), text, vocabulary)
    assert ([word.start for word in found.words], found.unspoken) == ([0, 4, 8, 12, None], [])


def test_a_paragraph_of_japanese_has_many_words():
    spoken, unspoken = "今日はいい天気ですね午後から公園へ行きましょう", "傘を忘れないで。"
    vocabulary = ["_", "|", *sorted(set(spoken + unspoken[:-1]))]
    found = align_text(said(spoken, vocabulary), f"{spoken}。{unspoken}", vocabulary)
    assert len(found.words) == len(spoken + unspoken) - 1
    assert "".join(word.text for word in found.unspoken) == unspoken


@pytest.mark.parametrize("extra", ["", "0123456789", "0123456789.%"])
def test_a_model_may_write_out_what_it_could_have_spelled(extra):
    words = ["IN", "NINETEEN|EIGHTY|FOUR", "AT", "GATE", "TWELVE", "I", "DID", "SIXTY"]
    words += ["MILES|PER|HOUR", "WITH", "MISTER", "BROWN"]
    text, vocabulary = "In 1984 at gate 12 I did 60 mph with Mr. Brown", [*LETTERS, *extra]
    found, rest = heard("|".join(words), text, vocabulary)
    assert (found[:7], found[9:], rest) == (words[:7], words[9:], [])
    assert "|".join(found[7:9]) == "SIXTY|MILES|PER|HOUR"


@pytest.mark.parametrize(
    ("spoken", "typed"),
    [
        ("TEN|MINUTES", "10 min"),
        ("FIVE|METRES", "5 m"),
        ("TWENTY|DEGREES|CELSIUS", "20\xb0C"),
        ("SEPTEMBER|NINTH", "Sept 9"),
        ("FIGURE|THREE", "Fig. 3"),
        ("FIVE|MILLION|DOLLARS", "$5 million"),
        ("TWO|POINT|FIVE|BILLION|POUNDS", "\xa32.5 billion"),
    ],
)
def test_a_word_beside_a_number_may_be_said_at_greater_length(spoken, typed):
    found, rest = heard(f"THEN|{spoken}|AGAIN", f"Then {typed} again")
    assert ("|".join(found[1:-1]), rest) == (spoken, [])


def test_any_other_word_leaves_the_rest_of_a_longer_one_untranscribed():
    assert heard("THE|CATALOGUES|AGAIN", "The cat again") == (["THE", "CAT", "AGAIN"], ["ALOGUES"])


def test_what_the_model_writes_as_typed_keeps_its_labels():
    vocabulary = [*LETTERS, *"0123456789"]
    found = align_text(said("SIXTY|MPH|IN|1984", vocabulary), "60 mph in 1984", vocabulary)
    assert [word.confidence > 0.99 for word in found.words] == [False, True, True, True]


def test_a_number_that_nobody_said_is_unspoken():
    assert heard("THE|FINAL|__SCORE", "The final 1999 score") == (
        ["THE", "FINAL", None, "SCORE"],
        [],
    )


def test_a_script_without_spaces_is_timed_token_by_token():
    vocabulary = ["_", *"你好世界年", "再见"]
    words, rest = heard(
        [*"你好世界好好年", "再见"], "你好、世界。2024年再见", vocabulary, separator=""
    )
    assert (words, rest) == (["你", "好", None, "世", "界", None, "好好", "年", "再见"], [])


def test_a_latin_word_in_a_script_without_spaces_stays_whole():
    words, _ = heard("你好世界你好", "你好iPhone你好", ["_", *"你好世界"], separator="")
    assert words == ["你", "好", "世界", "你", "好"]


def test_a_sentence_of_few_tokens_is_found_between_two_that_differ():
    kept, other = "seven little birds were singing outside today", "nobody wrote these words down"
    vocabulary = ["_", *(f"▁{word}" for word in f"{kept} {other} never spoken".split())]
    spoken = [f"▁{word}" for word in f"{other} {kept} {other}".split()]
    text = f"Never spoken. {kept}. Never spoken."
    words, rest = heard(spoken, text, vocabulary, separator="▁")
    assert (words, len(rest)) == ([None, None, *spoken[5:12], None, None], 2)


@pytest.mark.parametrize(
    ("separator", "tokens"),
    [("▁", ["▁play", "ing", "▁", "a", "▁game"]), ("##", ["play", "##ing", "a", "game"])],
)
def test_subwords_are_spelled_with_the_longest_tokens(separator, tokens):
    words, rest = heard(tokens, "Playing a game!", ["_", *tokens, "g", "##n"], separator=separator)
    assert ([word.replace(separator, "") for word in words], rest) == (["playing", "a", "game"], [])


def test_encode_spells_as_the_models_tokenizer_does():
    vocabulary = ["_", "<unk>", "</s>", "▁play", "▁pl", "ay", "▁ball", "▁two"]
    encode = {"play": [4, 5, 2], "ball": np.array([6, 2]), "tow": [1, 2]}.__getitem__
    spoken = ["▁pl", "ay", "▁two", "▁ball", "▁two"]
    assert heard(spoken, "“Play tow Ball” 2", vocabulary, separator="▁", encode=encode) == (
        ["▁play", "▁two", "▁ball", "▁two"],
        [],
    )


def test_a_mapping_and_a_last_blank_give_the_same_times():
    logits, text = said("HELLO|THERE"), "Hello there"
    mapping = {token: label for label, token in enumerate(LETTERS[1:])}
    moved = align_text(np.roll(logits, -1, axis=1), text, mapping, blank=-1)
    assert [w[:4] for w in moved.words] == [w[:4] for w in align_text(logits, text, LETTERS).words]
    assert pickle.loads(pickle.dumps(moved)) == moved


@pytest.mark.parametrize(("text", "words"), [("", []), (" \n", []), ("\u2014 ...", [None, None])])
def test_an_empty_text_leaves_all_speech_untranscribed(text, words):
    assert heard("__HELLO|THERE__", text) == (words, ["HELLO|THERE"])


@pytest.mark.parametrize("frames", [0, 1, 50])
def test_without_speech_nothing_is_spoken(frames):
    found = align_text(said("_" * 25)[:frames], "In 1842 she left", LETTERS)
    assert (found.unspoken, found.untranscribed, found.duration) == (found.words, [], frames)


@pytest.mark.parametrize(
    ("change", "error", "pattern"),
    [
        ({"logits": np.zeros((4, 1, 30))}, ValueError, "one utterance"),
        ({"logits": np.broadcast_to(0.0, (2**40, 30))}, ValueError, "the limit is"),
        ({"logits": np.insert(said("HI"), 3, np.nan, axis=0)}, ValueError, "NaN in frame 3"),
        ({"logits": np.insert(said("HI"), 2, np.inf, axis=0)}, ValueError, "inf, in frame 2"),
        ({"logits": np.insert(said("HI"), 1, -np.inf, axis=0)}, ValueError, "inf, in frame 1"),
        ({"text": ["hi"]}, TypeError, "text must be a string"),
        ({"text": "hi" * 2**22 + "h"}, ValueError, "text.*limit"),
        ({"vocabulary": LETTERS[1:]}, ValueError, "29 tokens, but the scores have 30"),
        (
            {"vocabulary": ["▁" + t for t in LETTERS], "separator": "|"},
            ValueError,
            "pass separator='▁'",
        ),
        ({"blank": 30}, ValueError, "blank"),
        ({"frame_seconds": 0}, ValueError, "frame_seconds"),
        ({"encode": list}, TypeError, "encode must return classes"),
        ({"encode": lambda word: [99]}, ValueError, "encode gave 99"),
    ],
)
def test_bad_input_is_named(change, error, pattern):
    with pytest.raises(error, match=pattern):
        align_text(**{"logits": said("HI"), "text": "hi", "vocabulary": LETTERS} | change)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs timer signals")
def test_a_signal_stops_the_search():
    """The frames are few and the text is long, so only the lattice takes long enough to poll."""
    logits = np.broadcast_to(said("A")[0], (40_000, 30))
    assert_is_interrupted(lambda: align_text(logits, "abcdefghijklmnopqrstuvwxyz " * 4000, LETTERS))
    assert heard("HI", "hi") == (["HI"], [])


def test_a_true_text_of_real_speech_gets_the_times_of_forced_align(speech):
    for i, text in enumerate(speech["texts"]):
        expected = forced_align(speech[f"logits_{i}"], speech[f"labels_{i}"]).words(speech["vocab"])
        found = align_text(speech[f"logits_{i}"], str(text), speech["vocab"])
        np.testing.assert_allclose([w[2:] for w in found.words], [w[1:] for w in expected], 1e-5)


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_text_of_noisy_speech_is_still_aligned(damage, shared_data, rng):
    (clips, vocabulary), tally = load_clips(shared_data / "noisy_speech.npz"), Tally()
    for punctuated in (True, False):
        try_damage(clips, vocabulary, damage, rng, tally, punctuated=punctuated)
    assert tally.on_time >= 0.97 * tally.spoken
    assert tally.untimed >= 0.9 * tally.unspoken
    assert tally.false_reports == 0
    if damage in SENTENCE_DAMAGE:
        assert tally.reported == tally.left_out
