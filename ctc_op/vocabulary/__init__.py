"""A model's tokens: the blank, word boundaries and spelling. No other code decides them.

tokens.py      the forms in which users give tokens, and which tokens are special
blank.py       which class is the blank
separator.py   how the tokens show where a word begins or ends
resolver.py    both choices, from the tokens and from the scores where the tokens leave doubt
pieces.py      from labels to text and words
scripts.py     where a word may end in a script that is written without spaces
spelling.py    from typed text to labels, with letters.py and tokeniser.py
vocabulary.py  the public class, which holds the result of all of these
scores.py      checks scores against the tokens, for the calls that take both

pyctcdecode_labels.py converts tokens to the list that pyctcdecode saves, and back.
"""

from ctc_op.vocabulary.vocabulary import Vocabulary, VocabularyLike

__all__ = ["Vocabulary", "VocabularyLike"]
