"""pyctcdecode's form of a vocabulary, which its alphabet.json holds: `labels` and `is_bpe`.

In those labels "" is the blank. A word begins at " ", or at "▁" if they are subwords.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from ctc_op.vocabulary.separator import BYTE_LEVEL, SENTENCEPIECE, SUFFIXES, WORDPIECE
from ctc_op.vocabulary.tokens import Tokens, is_special
from ctc_op.vocabulary.vocabulary import Vocabulary

_UNKNOWN = "\N{DOUBLE QUESTION MARK}"


def labels_of(given: Iterable[str] | Vocabulary) -> tuple[list[str], bool]:
    """Convert tokens to pyctcdecode's `labels` and `is_bpe`.

    A `Vocabulary` supplies its own blank and separator. For plain tokens, they are inferred by
    pyctcdecode's rules.
    """
    if isinstance(given, Vocabulary):
        labels = _with_usual_blank_and_separator(given)
    else:
        labels = _all_texts(Tokens(given if isinstance(given, Mapping) else list(given)))
    if twice := [label for label, count in Counter(labels).items() if count > 1]:
        raise ValueError(f"labels has duplicate entries, such as {twice[0]!r}")
    # In a Vocabulary that is not WordPiece, a token that starts with "##" is ordinary text.
    may_be_wordpiece = not isinstance(given, Vocabulary) or given.separator == WORDPIECE
    is_wordpiece = may_be_wordpiece and any(label.startswith(WORDPIECE) for label in labels)
    is_bpe = is_wordpiece or any(label.startswith(SENTENCEPIECE) for label in labels)
    if is_bpe and any(" " in label for label in labels):
        raise ValueError("labels has subword prefixes, so no label may have a space")
    if is_wordpiece:
        labels = list(map(_wordpiece_as_sentencepiece, labels))
    unknown = SENTENCEPIECE + _UNKNOWN + SENTENCEPIECE if is_bpe else _UNKNOWN
    labels = _renamed(labels, "unk", unknown)
    if not isinstance(given, Vocabulary):
        labels = _renamed(labels, "pad", "")
    for usual, other in (" ", "|"), ("", "_"):
        if usual not in labels and not is_bpe:
            labels = [usual if label == other else label for label in labels]
    return labels if "" in labels else [*labels, ""], is_bpe


def tokens_of(labels: list[str], is_bpe: bool) -> dict[str, Any]:
    """The `vocabulary`, `blank` and `separator` with which `BeamDecoder` reads these labels."""
    # Only a prefix divides words in pyctcdecode, so the last character of "▁⁇▁" is dropped.
    tokens = [label[:1] + label[1:].removesuffix(SENTENCEPIECE) for label in labels]
    # With neither "▁" nor " ", leave the separator to be inferred: the labels may have an affix
    # that pyctcdecode does not know, such as "@@".
    separator = SENTENCEPIECE if is_bpe else " " if " " in labels else None
    return {"vocabulary": tokens, "blank": labels.index(""), "separator": separator}


def _all_texts(tokens: Tokens) -> list[str]:
    return [tokens.text_of(c) for c in range(len(tokens))]


def _with_usual_blank_and_separator(vocabulary: Vocabulary) -> list[str]:
    separator, tokens = vocabulary.separator, [*vocabulary.tokens, None][: vocabulary.classes]
    if not separator:
        raise ValueError("pyctcdecode's labels cannot express separator=''; use BeamDecoder")
    tokens[vocabulary.blank : vocabulary.blank + 1] = [""]
    labels = _all_texts(Tokens(tokens))
    if separator in (WORDPIECE, BYTE_LEVEL, *SUFFIXES):
        return labels
    prefixed = [label for label in labels if label.startswith(separator)]
    usual = " " if prefixed == [separator] else SENTENCEPIECE
    return [
        usual + label.removeprefix(separator) if label in prefixed else label for label in labels
    ]


def _wordpiece_as_sentencepiece(label: str) -> str:
    if label in ("", SENTENCEPIECE) or is_special(label):
        return label
    if label.startswith(WORDPIECE):
        return label.removeprefix(WORDPIECE) or "#"  # "##" must not become the blank
    return SENTENCEPIECE + label


def _renamed(labels: list[str], special: str, new_label: str) -> list[str]:
    return [re.sub(rf"(?i)^[<\[]{special}[>\]]$", new_label, label) for label in labels]
