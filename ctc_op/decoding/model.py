"""An n-gram model of words or tokens."""

from __future__ import annotations

import functools
import os
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ctc_op._cached import cached_property
from ctc_op._core.arrays import Array
from ctc_op._core.library import ffi, lib
from ctc_op._stored import opened, stored
from ctc_op._warnings import refuse
from ctc_op.decoding.binding import call, call_interruptibly, string_of
from ctc_op.decoding.files import read_model
from ctc_op.vocabulary.tokens import is_special

_SAMPLED_WORDS = 500
# Any model trained on web text has some stray words, in another script, case or encoding. A kind of
# word that makes up at most this share of the sample is ignored.
STRAY_SHARE = 0.01

# The models in memory, by their file's path, size and time. Unpickling looks here first, so that a
# forked worker uses the model that it inherited.
_loaded: WeakValueDictionary[tuple[str, int, int], LanguageModel] = WeakValueDictionary()


class LanguageModel:
    """An n-gram model with back-off. Any number of decoders and threads can share one.

    A pickle holds the file's path and a checksum, not its content.

    Args:
        path: an ARPA file or a binary of KenLM's, plain or gzipped. The content decides which, not
            the name.
        mmap: whether to map a probing binary instead of reading it into memory. It then opens at
            once and processes share it, but writing over the file may kill them.
        progress: whether to show on stderr how much of the file has been read. By default, only for
            a file of 32 MB or more.

    Attributes:
        path: the file's absolute path.
        counts: how many n-grams of each order it has.
    """

    __module__ = "ctc_op"

    def __init__(
        self, path: str | os.PathLike[str], mmap: bool = False, *, progress: bool | None = None
    ) -> None:
        self._load(os.fsdecode(path), bool(mmap), progress, strict=True)

    def _load(self, path: str, mmap: bool, progress: bool | None, strict: bool) -> None:
        status = os.stat(path)
        self.path, self._mmap = os.path.abspath(path), mmap
        self._size, self._modified = status.st_size, status.st_mtime_ns
        self._handle, self._content = read_model(path, progress, mmap)
        self._indexes: dict[Any, Any] = {}
        counts = lib.ctc_op_model_counts(self._handle)[0 : self.order]
        self.counts: tuple[int, ...] = tuple(counts)
        self._sample = self._sample_of_words()
        garbled = [word for word in self._sample if "\N{REPLACEMENT CHARACTER}" in word]
        if len(garbled) > STRAY_SHARE * len(self._sample):
            refuse(
                f"{path}: words such as {garbled[0]!r} are not UTF-8, so no text would match them. "
                "Convert the ARPA file to UTF-8, as with iconv",
                strict,
            )
        # A mapped model changes if its file is overwritten, so it cannot stand in for what the file
        # held at this size and time.
        if not mmap:
            _loaded[self.path, self._size, self._modified] = self

    @property
    def order(self) -> int:
        """The length of its longest n-grams."""
        return int(lib.ctc_op_model_order(self._handle))

    def score(self, text: str) -> float:
        """The natural logarithm of the sentence's probability, from `<s>` to `</s>`.

        ASCII white space separates words. A word that the model lacks counts as `<unk>`. Letter
        case matters only if the model has words in both cases.
        """
        if not isinstance(text, str):
            raise TypeError(f"text must be a string, not a {type(text).__name__}")
        words = b" ".join(self._as_listed(word.decode()).encode() for word in text.encode().split())
        score = call(lib.ctc_op_model_score, self._handle, words, len(words), model_path=self.path)
        return float(score)

    def __contains__(self, word: str) -> bool:
        return self._lists(self._as_listed(word))

    def __getstate__(self) -> dict[str, Any]:
        file = {"path": self.path, "size": self._size, "modified": self._modified}
        return stored(**file, fingerprint=self._fingerprint, mmap=self._mmap)

    def __setstate__(self, state: dict[str, Any]) -> None:
        file = opened(state, "LanguageModel") if "format" in state else state
        original = _unpickle(**file)  # kept, so that it stays in _loaded for the next pickle
        vars(self).update(vars(original), _original=original)

    def __repr__(self) -> str:
        return f"LanguageModel({self.path!r}, counts={self.counts})"

    # The rest is for the decoder and the drop-in for pyctcdecode.

    @cached_property
    def _fingerprint(self) -> int:
        return int(call_interruptibly(lib.ctc_op_model_fingerprint, self._handle))

    @cached_property
    def _cases(self) -> tuple[bool, bool]:
        """Whether it has words with small letters, and whether it has words with capitals."""
        words = [word for word in self._sample if not is_special(word)]
        lower, upper = (
            sum(any(map(case, w)) for w in words) for case in (str.islower, str.isupper)
        )
        least = STRAY_SHARE * max(lower, upper)
        return lower > least, upper > least

    @cached_property
    def _entropy(self) -> float:
        """The entropy of the unigrams in nats, which estimates the mean cost (-ln P) of a word."""
        log_probabilities = self._unigrams()
        log_probabilities = log_probabilities[log_probabilities > -np.inf]
        probabilities = np.exp(log_probabilities)
        total = probabilities.sum()
        return float(-(probabilities * log_probabilities).sum() / total) if total > 0 else 0.0

    def _lists(self, word: str) -> bool:
        """Whether it has exactly this word."""
        spelled = word.encode(errors="surrogateescape")
        return bool(lib.ctc_op_model_has(self._handle, spelled, len(spelled)))

    def _as_listed(self, word: str) -> str:
        """The word in the model's letter case, if the model has only one."""
        has_lower, has_upper = self._cases
        if has_lower == has_upper or self._lists(word):
            return word
        return word.lower() if has_lower else word.upper()

    def _sample_of_words(self) -> list[str]:
        """Up to about 500 evenly spaced words of the model's list, without <unk>, <s> and </s>."""
        found, words = ffi.new("ctc_op_string*"), []
        for index in range(1, self.counts[0] + 1, self.counts[0] // _SAMPLED_WORDS + 1):
            lib.ctc_op_model_word(self._handle, index, found)
            words.append(string_of(found))
        return [word for word in words if word.lower() not in ("", "<s>", "</s>")]

    def _lines(self) -> str:
        """All of the model's words in the order of their ids, one on each line."""
        lines = bytearray(lib.ctc_op_model_words(self._handle, ffi.NULL))
        lib.ctc_op_model_words(self._handle, ffi.from_buffer(lines))
        return lines.decode(errors="surrogateescape")

    def _words(self) -> list[str]:
        """All of the model's words, indexed by id. The first is <unk>."""
        return self._lines().split("\n")[:-1]

    def _unigrams(self) -> Array:
        """ln P of each of its words by id, and -inf for <unk>, <s> and </s>."""
        unigrams = np.empty(lib.ctc_op_model_unigrams(self._handle, ffi.NULL), np.float32)
        lib.ctc_op_model_unigrams(self._handle, ffi.from_buffer("float[]", unigrams))
        log_probabilities: Array = unigrams.astype(np.float64) * np.log(10)
        return log_probabilities

    def _index(self, capitals: dict[int, str] | None) -> Any:
        """A `ctc_op_word_index` of its words: as they are, or in upper case by `shared_capitals`.

        The index is cached without a lock, so racing threads may each build one. A lock could be
        inherited, still held, by a child that was forked during the build.
        """
        key = None if capitals is None else frozenset(capitals.items())
        if key not in self._indexes:
            lines = "" if capitals is None else self._lines().translate(capitals).upper()
            coded = lines.encode(errors="surrogateescape")
            index = call_interruptibly(lib.ctc_op_word_index_new, self._handle, coded, len(coded))
            self._indexes.setdefault(key, ffi.gc(index, lib.ctc_op_word_index_free))
        return self._indexes[key]

    def _check_file(self) -> None:
        """Raise a ValueError if the file's content has changed since the model was loaded."""
        status = os.stat(self.path)
        if (status.st_size, status.st_mtime_ns) != (self._size, self._modified):
            _read_again(self.path, self._size, self._fingerprint, mmap=True)


def _unpickle(
    path: str, size: int, modified: int, fingerprint: int | None = None, mmap: bool = False
) -> LanguageModel:
    """The model for a pickled path. The file is read only if that model is not already in memory.

    Release 892438c's pickles name this function. Pickles of that release and of 9d810ec hold no
    fingerprint.
    """
    model = _loaded.get((path, size, modified))
    if model is not None and (fingerprint is None or fingerprint == model._fingerprint):
        return model
    status = os.stat(path)
    return _read_for_worker(path, size, fingerprint, mmap, (status.st_mtime_ns, status.st_ctime_ns))


# A pool's worker is sent the decoder anew with each task, and must not read the file each time.
@functools.lru_cache(maxsize=1)
def _read_for_worker(
    path: str, size: int, fingerprint: int | None, mmap: bool, _file_times: tuple[int, int]
) -> LanguageModel:
    return _read_again(path, size, fingerprint, mmap)


def _read_again(path: str, size: int, fingerprint: int | None, mmap: bool) -> LanguageModel:
    if (size_now := os.stat(path).st_size) != size:
        raise ValueError(
            f"{path}: it had {size} bytes when its model was loaded, and now has {size_now}"
        )
    model = LanguageModel.__new__(LanguageModel)
    model._load(path, mmap, progress=False, strict=False)
    if fingerprint is not None and fingerprint != model._fingerprint:
        raise ValueError(f"{path}: its content has changed since its model was loaded")
    return model
