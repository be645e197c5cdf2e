"""How a language model's words match a vocabulary: as words or as tokens, and in which case."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from ctc_op._core.arrays import Array
from ctc_op._warnings import refuse
from ctc_op.decoding.model import STRAY_SHARE, LanguageModel
from ctc_op.vocabulary.letters import is_silent, shared_capitals
from ctc_op.vocabulary.pieces import Pieces
from ctc_op.vocabulary.scripts import has_unspaced
from ctc_op.vocabulary.separator import SPACES_IN_MODELS, subword_affix
from ctc_op.vocabulary.spelling import Speller
from ctc_op.vocabulary.tokens import is_special, is_unknown

Unit: TypeAlias = Literal["word", "token"]

_NEMO_OFFSET = 100  # NeMo's models write token i as chr(100 + i).
# Without other evidence, a model counts as a model of letters only if it has this many entries.
_FEWEST_LETTERS = 20


class Unscored(NamedTuple):
    """The kinds of character that occur in almost none of a model's words, and are not scored.

    If such words were scored as unknown, the search would delete them or join them together.
    """

    unspaced: bool = False  # scripts without spaces, such as Chinese for a model of English
    digits: bool = False  # for example if the model's training text spells numbers out

    @classmethod
    def of(cls, words: Sequence[str]) -> Unscored:
        numbers = sum(any(map(str.isdigit, w)) and not any(map(str.isalpha, w)) for w in words)
        few = STRAY_SHARE * len(words)
        return cls(sum(map(has_unspaced, words)) <= few, numbers <= few)

    def includes(self, character: str) -> bool:
        return (self.unspaced and has_unspaced(character)) or (self.digits and character.isdigit())


class Match(NamedTuple):
    """What the native decoder needs to score a vocabulary's texts with a model."""

    # For a model of tokens: each class's tokens in the model, joined by spaces. Otherwise empty.
    tokens: Sequence[str]
    # For a model of words that must be compared in upper case: the table of `shared_capitals`.
    capitals: dict[int, str] | None
    unscored: Unscored
    # The mean cost (-ln P) of a word of running text, estimated from the model's unigrams.
    word_cost: float


def match(model: LanguageModel, speller: Speller, unit: Unit | None, strict: bool) -> Match:
    """Work out the model's unit and letter case. Refuse a model that does not fit the tokens."""
    pieces, sample = speller.pieces, model._sample
    if unit != "word" and _is_in_nemos_coding(sample, pieces):
        coded = [chr(_NEMO_OFFSET + c) for c in range(len(pieces))]
        return _match_of_tokens(model, speller, [[token] for token in coded], Unscored(), strict)

    ordinary = [word for word in sample if not is_special(word)]
    unscored = Unscored.of(ordinary)
    capitals = _capitals(model, speller)
    has_subwords = subword_affix(ordinary, least_share=0.1) is not None
    is_of_letters = not has_subwords and _is_of_letters(model, pieces)
    if unit == "token" or (unit is None and pieces.separator and (has_subwords or is_of_letters)):
        tokens = _tokens_in_model(model, pieces, capitals, is_of_letters, unscored)
        return _match_of_tokens(model, speller, tokens, unscored, strict)

    if strangers := _unwritable(ordinary, speller, capitals):
        refuse(
            f"{model.path}: the vocabulary can spell almost none of the model's words, such as "
            f"{strangers[0]!r}, so every word would be unknown. Pass a model of its language",
            strict,
        )
    return Match((), capitals, unscored, model._entropy)


def _is_in_nemos_coding(words: Sequence[str], pieces: Pieces) -> bool:
    """Whether the model's words are token ids in NeMo's encoding, one character for each.

    The words of a model of letters can lie in the same range of code points. It is told apart by
    nearly all of its words being tokens of the vocabulary.
    """
    if not all(len(word) == 1 and 0 <= ord(word) - _NEMO_OFFSET < len(pieces) for word in words):
        return False
    tokens = {text.lower() for text in (*pieces.tokens.ordinary, *SPACES_IN_MODELS)}
    return sum(word.lower() not in tokens for word in words) > len(words) / 20


def _is_of_letters(model: LanguageModel, pieces: Pieces) -> bool:
    """Whether the model's unit is the single character.

    Many Chinese words are one character long. So in a script without spaces, even one longer entry
    is taken to show a model of words.
    """
    words = model._sample
    longer = [word for word in words if len(word) > 1 and not is_special(word)]
    if len(longer) >= len(words) / 10 or any(map(has_unspaced, longer)):
        return False
    has_space = bool(_space_in(model, pieces))
    return has_space or len(words) >= _FEWEST_LETTERS or any(map(has_unspaced, words))


def _space_in(model: LanguageModel, pieces: Pieces) -> str:
    """The token that a model of letters uses for the space between words, or "" if it has none."""
    names = (model._as_listed(name) for name in (pieces.separator, *SPACES_IN_MODELS) if name)
    return next(filter(model._lists, names), "")


def _capitals(model: LanguageModel, speller: Speller) -> dict[int, str] | None:
    """The `shared_capitals` table with which to compare words in upper case.

    It is None if the model's and the vocabulary's words can be compared as they are written.
    """
    (has_lower, has_upper), characters = model._cases, speller.alphabet.characters
    if has_lower and has_upper:
        if speller.alphabet.has_both_cases:  # The model and the vocabulary are case-sensitive.
            return None
    elif not any(map(str.isupper if has_lower else str.islower, characters)):
        return None
    counts = Counter(character for word in model._sample for character in set(word))
    usual = {character for character, count in counts.items() if count > len(model._sample) / 200}
    return shared_capitals(usual, characters)


def _in_common_case(text: str, capitals: dict[int, str] | None) -> str:
    return text if capitals is None else text.translate(capitals).upper()


def _unwritable(words: list[str], speller: Speller, capitals: dict[int, str] | None) -> list[str]:
    """Those of the words that the vocabulary cannot write, if that is over nine tenths of them."""
    pieces = speller.pieces
    alphabet = set(_in_common_case("".join(speller.alphabet.characters), capitals))
    tokens = {_in_common_case(pieces.joined([c]), capitals) for c in range(len(pieces))}

    def can_write(word: str) -> bool:
        cased = _in_common_case(word, capitals)
        return alphabet.issuperset(cased) if pieces.separator else cased in tokens

    strangers = [word for word in words if not (can_write(word) or speller.can_write(word))]
    return strangers if len(strangers) > 0.9 * len(words) else []


def _tokens_in_model(
    model: LanguageModel,
    pieces: Pieces,
    capitals: dict[int, str] | None,
    is_of_letters: bool,
    unscored: Unscored,
) -> list[list[str]]:
    """For each class, the sequence of the model's tokens that it stands for.

    A class that the model lacks is spelled letter by letter for a model of letters, and otherwise
    becomes <unk>. Punctuation and `unscored` characters that the model lacks get no token.
    """
    words, unigrams = model._words(), model._unigrams()
    # Sort by probability, so that among words that differ only in case the likeliest is inserted
    # into `listed` last, and wins.
    ids = (i for i in np.argsort(unigrams).tolist() if unigrams[i] > -np.inf)
    listed = {_in_common_case(words[i], capitals): words[i] for i in ids}
    space = [_space_in(model, pieces)] if pieces.separator else []

    def in_model(text: str) -> str | None:
        return listed.get(_in_common_case(text, capitals))

    def tokens_of(c: int) -> list[str]:
        token, piece, text = pieces.tokens.texts[c] or "", pieces[c], pieces.joined([c])
        if found := in_model(token):
            return [found]
        if piece.is_special or not token:
            return ["<unk>"] if is_unknown(token) else []
        scored = [
            letter
            for letter in _in_common_case(text, capitals)
            if in_model(letter) or not (is_silent(letter) or unscored.includes(letter))
        ]
        if not is_of_letters and not all(map(is_silent, scored)):
            return ["<unk>"]
        letters = [in_model(letter) or "<unk>" for letter in scored]
        return list(filter(None, space * piece.begins_word + letters + space * piece.ends_word))

    return [tokens_of(c) for c in range(len(pieces))]


def _match_of_tokens(
    model: LanguageModel,
    speller: Speller,
    tokens: list[list[str]],
    unscored: Unscored,
    strict: bool,
) -> Match:
    pieces, words, unigrams = speller.pieces, model._words(), model._unigrams()
    if objection := _why_other_tokens(model, pieces, tokens, words, unigrams):
        refuse(
            f"{model.path}: it is a model of other tokens than the vocabulary's: {objection}. "
            "Build it with the same tokenizer, or if it is a model of words, pass lm_unit='word'",
            strict,
        )
    # The mean cost of a word is the mean cost of a token times the number of tokens per word. Each
    # word has one token that marks its boundary, so the number of tokens per word is the inverse of
    # those tokens' share of the unigram probability.
    at_boundary = set()
    for piece, own in zip(pieces, tokens, strict=True):
        if own and not piece.is_special:
            if piece.begins_word or has_unspaced(piece.text.decode(errors="ignore")):
                at_boundary.add(own[0])
            elif piece.ends_word:
                at_boundary.add(own[-1])
    probabilities = np.exp(unigrams)
    boundaries = probabilities @ np.array([word in at_boundary for word in words])
    word_cost = float(model._entropy * probabilities.sum() / boundaries) if boundaries else 0.0
    return Match([" ".join(own) for own in tokens], None, unscored, word_cost)


def _why_other_tokens(
    model: LanguageModel, pieces: Pieces, tokens: list[list[str]], words: list[str], unigrams: Array
) -> str | None:
    written = {token for own in tokens for token in own}
    is_stranger = np.array([word not in written and not is_special(word) for word in words])
    probabilities = np.exp(unigrams)
    if probabilities @ is_stranger > 0.25 * probabilities.sum():
        return f"the vocabulary lacks its {words[np.argmax(probabilities * is_stranger)]!r}"
    # No model knows all characters of a large alphabet, so only longer tokens count here.
    longer = [
        c
        for c, piece in enumerate(pieces)
        if tokens[c] and not piece.is_special and len(pieces.tokens.texts[c] or "") > 1
    ]
    lacking = [c for c in longer if not all(map(model._lists, tokens[c]))]
    if len(lacking) > max(0.75 * len(longer), 0.25 * len(pieces)):
        return f"it lacks most of them, such as {pieces.tokens.texts[lacking[0]]!r}"
    return None
