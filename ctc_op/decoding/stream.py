"""Decoding an utterance as its frames arrive."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar, cast

from numpy.typing import ArrayLike

from ctc_op._core.call import Call
from ctc_op._core.inputs import as_scores
from ctc_op._core.library import ffi, lib
from ctc_op._pairing import batch_for
from ctc_op.decoding.binding import call, call_interruptibly, string_of
from ctc_op.decoding.handle import Handle, word_of
from ctc_op.decoding.hypothesis import Hypothesis
from ctc_op.decoding.settings import as_count
from ctc_op.transcript.words import Word

_Method = TypeVar("_Method", bound=Callable[..., Any])


def _alone(method: _Method) -> _Method:
    """Calls from several threads take turns. One whose turn could never come is refused."""

    @functools.wraps(method)
    def guarded(stream: Stream, /, *arguments: Any, **options: Any) -> Any:
        # Each process has its own lock, since a fork copies a held one but not its holder.
        with stream._locks.setdefault(os.getpid(), threading.RLock()):
            if stream._is_busy:
                raise RuntimeError(
                    "the stream is in the middle of a call, which a signal handler or a fork has "
                    "broken into. Use it once that call has returned; a handler can set a flag"
                )
            try:
                stream._is_busy = True
                return method(stream, *arguments, **options)
            finally:
                stream._is_busy = False

    return cast(_Method, guarded)


class Stream:
    """One utterance, fed in chunks. `BeamDecoder.stream` makes these.

    However the frames are cut into chunks, the result is that of `BeamDecoder.decode`, to the bit.
    """

    def __init__(self, decoder: Handle, from_logits: bool) -> None:
        self._decoder, self._from_logits, self._path = decoder, from_logits, decoder.model_path
        self._handle = ffi.gc(call(lib.ctc_op_stream_new, decoder.pointer), lib.ctc_op_stream_free)
        self._classes = 0  # until there are frames
        self._heard = ffi.new("ctc_op_heard*")
        self._settled: list[Word] = []
        self._final: list[Hypothesis] | None = None  # the best, once it is finished
        self._locks: dict[int, threading.RLock] = {}
        self._is_busy = False

    @_alone
    def feed(self, logits: ArrayLike, *, from_logits: bool | None = None) -> None:
        """Decode the next [T, A] frames. A chunk that is refused leaves the stream as it was.

        `from_logits` overrides the stream's.
        """
        scores = as_scores(logits)
        if scores.ndim != 2:
            raise ValueError(f"logits must be [T, A] for a stream, but its shape is {scores.shape}")
        from_logits = self._from_logits if from_logits is None else from_logits
        batch = batch_for(self._decoder.vocabulary, scores, from_logits=from_logits)
        if self._final is not None:
            raise ValueError("the stream is finished; start another with decoder.stream()")
        if scores.shape[1] != self._classes and lib.ctc_op_stream_frames(self._handle):
            raise ValueError(
                f"logits has {scores.shape[1]} classes, but earlier chunks had {self._classes}"
            )
        self._classes = scores.shape[1]
        call(Call(batch).run, lib.ctc_op_stream_feed, self._handle, model_path=self._path)

    @property
    @_alone
    def frames(self) -> int:
        """How many frames it has taken. After Ctrl-C, this tells whether it took the chunk."""
        return int(lib.ctc_op_stream_frames(self._handle))

    @property
    @_alone
    def text(self) -> str:
        """The best text so far. Later frames may change it, and its last word may be unfinished."""
        if self._final is not None:
            return self._final[0].text if self._final else ""
        return string_of(self._read().text)

    @property
    @_alone
    def settled(self) -> list[Word]:
        """The first words of the best reading, as far as no later frame can change them."""
        if self._final is not None:
            return list(self._final[0].words) if self._final else []
        heard = self._read(settles=True)
        for index in range(len(self._settled), heard.settled_count):
            self._settled.append(word_of(heard.settled[index], heard.settled_text))
        return self._settled.copy()

    @property
    @_alone
    def silent_frames(self) -> int:
        """How many frames have passed since the best reading's last label, or since the start."""
        return int(self._read().silent_frames)

    @_alone
    def finish(self, n_best: int = 1) -> list[Hypothesis]:
        """End the utterance, and return its best hypotheses, as `BeamDecoder.decode` does."""
        arguments = self._handle, as_count(n_best, "n_best")
        decoded = call_interruptibly(lib.ctc_op_stream_finish, *arguments, model_path=self._path)
        [found] = self._decoder.hypotheses(decoded, 1)
        self._final = found[:1]
        return found

    def __reduce__(self) -> NoReturn:
        raise TypeError("a stream cannot be copied or pickled; its decoder and hypotheses can")

    def _read(self, settles: bool = False) -> Any:
        arguments = self._handle, settles, self._heard
        call_interruptibly(lib.ctc_op_stream_read, *arguments, model_path=self._path)
        return self._heard
