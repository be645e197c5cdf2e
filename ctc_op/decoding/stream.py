"""Decoding an utterance as its frames arrive."""

from __future__ import annotations

import copy
import functools
import os
import threading
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar, cast

from numpy.typing import ArrayLike

from ctc_op._core.arrays import Array
from ctc_op._core.call import Call
from ctc_op._core.inputs import as_scores, unlabelled_batch
from ctc_op._core.library import ffi, lib
from ctc_op._core.padding import without_padding
from ctc_op._core.probabilities import starts_with_probabilities, with_logarithms
from ctc_op._core.views import view_of
from ctc_op.decoding.binding import call, call_interruptibly, string_of
from ctc_op.decoding.handle import Handles
from ctc_op.decoding.hypothesis import Hypothesis
from ctc_op.decoding.limits import as_count
from ctc_op.decoding.words import SettledWords
from ctc_op.transcript.words import Word
from ctc_op.vocabulary.resolver import Evidence, Roles
from ctc_op.vocabulary.scores import options_for

_Method = TypeVar("_Method", bound=Callable[..., Any])


def _alone(method: _Method) -> _Method:
    """Makes calls from several threads take turns.

    If a signal handler or a forked child calls the stream while another call is in progress,
    waiting for that call would deadlock. So the new call raises a RuntimeError instead.
    """

    @functools.wraps(method)
    def guarded(stream: Stream, /, *arguments: Any, **options: Any) -> Any:
        # Each process has its own lock, since a fork copies a held lock but not the thread that
        # would release it.
        locks, process = stream._locks, os.getpid()
        with locks.get(process) or locks.setdefault(process, threading.RLock()):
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

    def __init__(self, handles: Handles, from_logits: bool) -> None:
        self._handles, self._from_logits, self._path = handles, from_logits, handles.model_path
        self._start(handles.first_roles)
        self._holds_probabilities = False
        # While the blank or the separator is in doubt, later frames may change the choice. So the
        # chunks are kept, each with its `from_logits`, in case the search must start again.
        self._evidence: Evidence | None = None
        self._kept: list[tuple[Array, bool]] = []
        self._partial = ffi.new("ctc_op_partial*")
        self._final: list[Hypothesis] | None = None  # after `finish`, the best hypothesis if any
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
        if self._final is not None:
            raise ValueError("the stream is finished; start another with decoder.stream()")
        scores = without_padding(scores)
        from_logits = self._from_logits if from_logits is None else from_logits
        classes, frames_before = scores.shape[1], self._frames()
        if not frames_before:
            self._evidence, self._kept = Evidence(self._handles.resolver, classes), []
            self._holds_probabilities = starts_with_probabilities(scores)
        elif classes != self._roles.classes:
            raise ValueError(
                f"logits has {classes} classes, but earlier chunks had {self._roles.classes}"
            )
        if self._evidence is None:
            return self._search(scores, from_logits)

        evidence = copy.copy(self._evidence)
        evidence.add(scores)
        self._take_roles(evidence.resolve() if evidence.is_complete else evidence.provisional())
        try:
            self._search(scores, from_logits)
        finally:  # After Ctrl-C the stream may have taken the chunk or not.
            if self._frames() > frames_before and evidence.is_complete:
                self._evidence, self._kept = None, []
            elif self._frames() > frames_before:
                self._evidence = evidence
                self._kept.append((scores.copy(), from_logits))

    @property
    @_alone
    def frames(self) -> int:
        """How many frames the stream has accepted.

        After Ctrl-C in `feed`, this shows whether the interrupted chunk was accepted.
        """
        return self._frames()

    @property
    @_alone
    def text(self) -> str:
        """The best text so far. Later frames may change it.

        Its last word may be unfinished, so it need not meet a constraint yet.
        """
        if self._final is not None:
            return self._final[0].text if self._final else ""
        return string_of(self._read().text)

    @property
    @_alone
    def settled(self) -> list[Word]:
        """The first words of the best text, as far as no later frame can change them."""
        if self._final is not None:
            return list(self._final[0].words) if self._final else []
        if self._evidence is not None and self._evidence.may_change_roles:
            return []
        return self._settled.update(self._read(settles=True)).copy()

    @property
    @_alone
    def silent_frames(self) -> int:
        """How many frames have passed since the best text's last label, or since the start."""
        return int(self._read().silent_frames)

    @_alone
    def finish(self, n_best: int = 1) -> list[Hypothesis]:
        """End the utterance, and return its best hypotheses, as `BeamDecoder.decode` does."""
        n_best = as_count(n_best, "n_best")
        if self._evidence is not None:
            self._take_roles(self._evidence.resolve())
        finish = lib.ctc_op_stream_finish
        decoded = call_interruptibly(finish, self._native, n_best, model_path=self._path)
        [found] = self._handle.hypotheses(decoded, 1)
        self._final = found[:1]
        return found

    def __reduce__(self) -> NoReturn:
        raise TypeError("a stream cannot be copied or pickled; its decoder and hypotheses can")

    def _start(self, roles: Roles) -> None:
        """Begin a new search."""
        handle = self._handles.for_roles(roles)
        native = ffi.gc(call(lib.ctc_op_stream_new, handle.pointer), lib.ctc_op_stream_free)
        self._roles, self._handle, self._native = roles, handle, native
        self._settled = SettledWords(handle.pieces)

    def _take_roles(self, roles: Roles) -> None:
        """If the blank or the separator has changed, search the kept chunks again."""
        if roles == self._roles:
            return
        before = vars(self).copy()
        try:
            self._start(roles)
            for scores, from_logits in self._kept:
                self._search(scores, from_logits)
        except BaseException:
            vars(self).update(before)
            raise

    def _search(self, scores: Array, from_logits: bool) -> None:
        options = options_for(self._roles.blank, False, bool(from_logits))
        batch = unlabelled_batch(view_of(scores), None, options)
        if self._holds_probabilities:
            batch = with_logarithms(scores, batch)
        call(Call(batch).run, lib.ctc_op_stream_feed, self._native, model_path=self._path)

    def _frames(self) -> int:
        return int(lib.ctc_op_stream_frames(self._native))

    def _read(self, settles: bool = False) -> Any:
        arguments = self._native, settles, self._partial
        call_interruptibly(lib.ctc_op_stream_read, *arguments, model_path=self._path)
        return self._partial
