"""Whether a language model is one of words or of tokens, and whether it fits the vocabulary."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal, TypeAlias

from ctc_op._warnings import warn
from ctc_op.decoding.model import LanguageModel
from ctc_op.decoding.settings import warn_if_no_word_ends
from ctc_op.text.letters import is_silent
from ctc_op.text.spelling import Speller
from ctc_op.text.vocabulary import SENTENCEPIECE, Vocabulary

Unit: TypeAlias = Literal["word", "token"]

_NEMO_OFFSET = 100  # NeMo's models write token i as chr(100 + i).
_SPACES = ("|", SENTENCEPIECE, "<space>", "<sp>", "_")  # as models of letters write them
_FEWEST_LETTERS = 20  # of a model that nothing else shows to be one of letters


def tokens_in_model(
    model: LanguageModel | None, vocabulary: Vocabulary, unit: Unit | None
) -> list[str]:
    """What each class is in a model of tokens, with spaces between. Empty for one of words."""
    if unit not in (None, "word", "token"):
        raise ValueError(f"lm_unit must be 'word', 'token' or None, not {unit!r}")
    if model is None:
        return []
    words, classes = model._sample, range(len(vocabulary))
    coded = [chr(_NEMO_OFFSET + c) for c in classes]
    # A model of letters can be in that range too, but then nearly all of its words are tokens.
    strangers = {*words} - {*vocabulary.tokens, *_SPACES}
    if unit != "word" and {*coded} >= {*words} and len(strangers) > len(words) / 20:
        return coded
    separator = vocabulary.separator
    space = next((name for name in (separator, *_SPACES) if name and name in model), "")
    is_of_letters = sum(len(word) == 1 or word[0] == "<" for word in words) > 0.9 * len(words)
    has_subwords = Vocabulary(words, "").subword_mark is not None
    is_of_tokens = has_subwords or (is_of_letters and (space or len(words) >= _FEWEST_LETTERS))
    if unit == "word" or (unit is None and not (separator and is_of_tokens)):
        if advice := _why_unfit(words, Speller(vocabulary)):
            warn(
                f"{model.path}: almost none of the model's words can be spelled in the vocabulary, "
                f"so the decoder will take every word for unknown. {advice}"
            )
        warn_if_no_word_ends(model.path, vocabulary)
        return []

    def tokens_of(c: int) -> list[str]:
        token, text = vocabulary.tokens[c] or "", vocabulary.text([c])
        if token in model or vocabulary.is_special(c):
            return [token]
        if not (is_of_letters or all(map(is_silent, text))):
            return ["<unk>"]
        start = [space] if vocabulary.begins_word[c] and separator else []
        return start + [letter for letter in text if letter in model or not is_silent(letter)]

    found = [tokens_of(c) for c in classes]
    spoken = [c for c in classes if not vocabulary.is_special(c)]
    lacking = [c for c in spoken if not all(token in model for token in found[c] if token)]
    if len(lacking) > 0.75 * len(spoken):
        warn(
            f"{model.path}: as a model of tokens it lacks most of the vocabulary's, such as "
            f"{vocabulary.tokens[lacking[-1]]!r}. It must have the same tokens, in the same letter "
            "case. If it is a model of words, pass lm_unit='word'"
        )
    return [" ".join(filter(None, tokens)) for tokens in found]


def _why_unfit(words: Sequence[str], speller: Speller) -> str | None:
    """Why a model, of which `words` are a sample, can be of no use; or None."""

    def fits(change: Callable[[str], str]) -> bool:
        return 10 * sum(speller.can_write(change(word)) for word in words) >= len(words)

    if fits(str):
        return None
    for change in filter(fits, [str.upper, str.lower]):
        return f"They could be in {change.__name__} case: change the case of the vocabulary."
    return f"One of them is {next(word for word in words if not speller.can_write(word))!r}."
