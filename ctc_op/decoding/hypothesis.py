"""What a search returns."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ctc_op._core.arrays import Array
from ctc_op._stored import opened, stored
from ctc_op.transcript.text_alignment import TextAlignment
from ctc_op.transcript.words import TextWord, Word, seconds_per_frame


class Hypothesis:
    """One possible text of an utterance. `BeamDecoder` makes these.

    Attributes:
        text: what its labels spell, with one space wherever their tokens have a word boundary. A
            special token such as `<unk>` appears as it is written, but is in none of the `words`.
        labels: its classes, without blanks.
        score: the objective that the decoder maximises, in nats.
        ctc_score: the CTC term of `score`: ln P(labels), summed over the paths that the beam kept.
            It is at most minus `ctc_loss`.
        frames: the number of frames that were decoded.
    """

    __module__ = "ctc_op"
    __slots__ = ("_space", "_words", "ctc_score", "frames", "labels", "score", "text")

    def __init__(
        self,
        text: str,
        labels: Array,
        score: float,
        ctc_score: float,
        words: list[Word] | Callable[[], list[Word]],
        frames: int = 0,
        space: str = " ",
    ) -> None:
        self.text = text
        self.labels = labels
        self.score = score
        self.ctc_score = ctc_score
        self.frames = frames
        self._words, self._space = words, space

    @property
    def words(self) -> list[Word]:
        """Each word with its frames and confidence, as `Alignment.words` gives them.

        They come from the best path of these labels among the classes that the search tried, and
        are worked out when first asked for. The scores that were decoded are not needed.
        """
        words = self._words
        if callable(words):
            words = self._words = words()
        return words

    def timed(self, frame_seconds: float | None = None) -> TextAlignment:
        """Its words with times in seconds, as a result that can be saved as subtitles.

        `frame_seconds` is how long a frame lasts; 0.02 for wav2vec2. By default times are frames.
        """
        seconds, text = seconds_per_frame(frame_seconds), ""
        words: list[TextWord] = []
        done = 0  # the position in `self.text`, which unlike `text` includes special tokens
        for word, start, end, confidence in self.words:
            if not self.text.startswith(word, done):
                done = self.text.find(f" {word}", done) + 1
                text += self._space if words else ""
            words.append(TextWord(word, len(text), start * seconds, end * seconds, confidence))
            text += word
            done += len(word)
        # Pickles from releases without the `frames` attribute give 0. Use the last word's end then.
        frames = self.frames or max((word.end for word in self.words), default=0)
        return TextAlignment(text, words, [], [], frames * seconds, frame_seconds)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Hypothesis):
            return NotImplemented
        mine, theirs = ((h.text, h.score, h.ctc_score, h.labels.tolist()) for h in (self, other))
        return mine == theirs and self.words == other.words

    def __getstate__(self) -> dict[str, Any]:
        return stored(
            text=self.text,
            labels=self.labels.tolist(),
            score=self.score,
            ctc_score=self.ctc_score,
            words=[tuple(word) for word in self.words],
            frames=self.frames,
            space=self._space,
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore a pickle. Those of earlier releases bypass this and call the constructor."""
        data = opened(state, "Hypothesis")
        data["labels"] = np.array(data["labels"], np.int64)
        data["words"] = [Word(*word) for word in data["words"]]
        Hypothesis.__init__(self, **data)

    def __repr__(self) -> str:
        return f"Hypothesis({self.text!r}, score={self.score:.6g}, ctc_score={self.ctc_score:.6g})"
