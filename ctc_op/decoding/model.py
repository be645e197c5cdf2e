"""An n-gram model of words or tokens."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator
from typing import Any
from weakref import WeakValueDictionary

from ctc_op._core.library import ffi, lib
from ctc_op._warnings import warn
from ctc_op.decoding.binding import call, string_of
from ctc_op.decoding.files import read_model

# The models in memory, by their file's path, size and time. Unpickling looks here first, so that a
# forked worker uses the model that it inherited.
_loaded: WeakValueDictionary[tuple[str, int, int], LanguageModel] = WeakValueDictionary()


class LanguageModel:
    """An n-gram model with back-off. Any number of decoders and threads can share one.

    A pickle holds the file's path, not its content.

    Args:
        path: an ARPA file or a binary of KenLM's, plain or gzipped. The content decides which, not
            the name. A probing binary is mapped, and must not change while it is used.
        progress: whether to show on stderr how much of an ARPA or gzipped file has been read. By
            default, only for a file of 32 MB or more.

    Attributes:
        path: the file's absolute path.
        counts: how many n-grams of each order it has.
    """

    def __init__(self, path: str | os.PathLike[str], *, progress: bool | None = None) -> None:
        path, status = os.fsdecode(path), os.stat(path)
        self.path = os.path.abspath(path)
        self._size, self._modified = status.st_size, status.st_mtime_ns
        self._handle, self._mapped = read_model(path, progress)
        counts = lib.ctc_op_model_counts(self._handle)[0 : self.order]
        self.counts: tuple[int, ...] = tuple(counts)
        self._sample = list(self._words(step=self.counts[0] // 500 + 1))
        garbled = [word for word in self._sample if "\N{REPLACEMENT CHARACTER}" in word]
        if 100 * len(garbled) > len(self._sample):  # a few are usual in a model of web text
            warn(
                f"{path}: words such as {garbled[0]!r} are not UTF-8, so no text will match them. "
                "Save the file as UTF-8",
                UnicodeWarning,
            )
        _loaded[self.path, self._size, self._modified] = self

    @property
    def order(self) -> int:
        """The length of its longest n-grams."""
        return int(lib.ctc_op_model_order(self._handle))

    def score(self, text: str) -> float:
        """The natural logarithm of the sentence's probability, from <s> to </s>.

        ASCII white space separates words. A word that the model lacks counts as <unk>.
        """
        if not isinstance(text, str):
            raise TypeError(f"text must be a string, not a {type(text).__name__}")
        words = b" ".join(text.encode().split())
        score = call(lib.ctc_op_model_score, self._handle, words, len(words), model_path=self.path)
        return float(score)

    def __contains__(self, word: str) -> bool:
        spelled = word.encode()
        return bool(lib.ctc_op_model_has(self._handle, spelled, len(spelled)))

    def __getstate__(self) -> dict[str, Any]:
        return {"path": self.path, "size": self._size, "modified": self._modified}

    def __setstate__(self, state: dict[str, Any]) -> None:
        original = _unpickle(**state)  # kept, so that it stays in _loaded for the next pickle
        vars(self).update(vars(original), _original=original)

    def __repr__(self) -> str:
        return f"LanguageModel({self.path!r}, counts={self.counts})"

    def _words(self, step: int = 1) -> Iterator[str]:
        """Every `step`th of its words, without <unk> and the marks of a sentence's ends."""
        found = ffi.new("ctc_op_string*")
        for index in range(1, self.counts[0] + 1, step):
            lib.ctc_op_model_word(self._handle, index, found)
            if (word := string_of(found)).lower() not in ("", "<s>", "</s>"):
                yield word


# A pool's worker is sent the decoder anew with each task, and must not read the file each time.
@functools.lru_cache(maxsize=1)
def _read_for_worker(path: str, size: int, modified: int) -> LanguageModel:
    return LanguageModel(path, progress=False)


def _unpickle(path: str, size: int, modified: int) -> LanguageModel:
    """The model of this file, which is read only if need be. Released pickles name this."""
    if (model := _loaded.get((path, size, modified))) is not None:
        return model
    status = os.stat(path)
    if status.st_size != size:
        raise ValueError(
            f"{path}: it had {size} bytes when its model was loaded, and now has {status.st_size}"
        )
    return _read_for_worker(path, size, status.st_mtime_ns)
