"""A text with the times of its words and lines: the one result that can be saved."""

from __future__ import annotations

import bisect
import dataclasses
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctc_op._cached import cached_property
from ctc_op._stored import opened, stored
from ctc_op.transcript import rows, subtitles, tables
from ctc_op.transcript.boundaries import acoustic_times
from ctc_op.transcript.cues import hold, make_cues
from ctc_op.transcript.files import write_whole
from ctc_op.transcript.sentences import typed_lines
from ctc_op.transcript.spectrum import SpectralChange, spectral_change
from ctc_op.transcript.words import TextLine, TextWord, require_seconds, spoken


@dataclass(frozen=True, repr=False)
class TextAlignment:
    """A text, its words' times, and where it differs from the speech.

    Attributes:
        text: the text as it was given.
        words: all of its words, in order.
        unspoken: the words that have something to pronounce and were not said.
        untranscribed: the start and end of each stretch of speech that the text does not cover.
        duration: the length of the recording.
        frame_seconds: how long a frame lasts, or None if the times are in frames.
        path: from `align_text`, the class of the text's label in each frame, or else the blank.
        line_confidences: the confidence of each of `lines`. If this is empty, each line gets the
            lowest confidence of its spoken words.
        audio: the recording's path, if it is known. A .jsonl file names it in each row.
    """

    EXTENSIONS = (".srt", ".vtt", ".ctm", ".TextGrid", ".json", ".jsonl")

    text: str
    words: list[TextWord]
    unspoken: list[TextWord]
    untranscribed: list[tuple[float, float]]
    duration: float
    frame_seconds: float | None = field(default=1.0, compare=False)
    path: NDArray[Any] | None = field(default=None, compare=False)
    line_confidences: Sequence[float] = field(default=(), compare=False)
    audio: str | None = field(default=None, compare=False)
    _blank: int = field(default=0, compare=False)  # the blank's class in `path`
    _is_refined: bool = field(default=False, compare=False)
    # As `ctc_op.speech.Recording.delays`: how much later these times are than the corresponding
    # times in the decoded samples, which a training data loader uses.
    _delays: Sequence[tuple[float, float]] = field(default=(), compare=False)
    # The indices of the words that have an unspoken part, or other speech between their parts.
    _partly_spoken: Sequence[int] = field(default=(), compare=False)

    @cached_property
    def lines(self) -> list[TextLine]:
        """Each line of the text that is not empty, with its times and confidence."""
        lines: list[TextLine] = []
        for text, words in self._words_by_line():
            if not (said := list(spoken(words))):
                lines.append(TextLine(text, None, None, 0.0))
                continue
            known = self.line_confidences[len(lines) : len(lines) + 1]
            confidence = min(known or [word.confidence for *_, word in said])
            lines.append(TextLine(text, said[0][0], said[-1][1], confidence))
        return lines

    def training_rows(self) -> list[TextLine]:
        """The rows of a .jsonl file: stretches to cut out, each with only the words said in it.

        A line is split wherever the text and the speech differ, and loses its speakers' labels and
        directions. Each row has its line's confidence. Rows are padded by up to 0.2 s into the
        silence around them, and never overlap. Their times count the recording's decoded samples,
        as a training loader does, so they leave out a track's late start and its dropouts.
        """
        require_seconds(self.frame_seconds, "a training set")
        partly_spoken = [self.words[i] for i in self._partly_spoken]
        left_out = {*self.unspoken, *partly_spoken}
        starts = [start for start, _ in self.untranscribed]
        pieces = (
            row
            for line, (_, words) in zip(self.lines, self._words_by_line(), strict=True)
            for row in rows.split_line(self.text, words, line.confidence, left_out, starts)
        )
        other_speech = self.untranscribed + [word[:2] for word in spoken(partly_spoken)]
        padded = rows.padded(pieces, other_speech, self.duration)
        return rows.in_decoded_samples(padded, self._delays)

    def refined(self, audio: tuple[ArrayLike, float] | None = None) -> TextAlignment:
        """A copy in which each word lasts as long as its sound, and not only as its labels.

        This is for models of speech, whose labels come later than a word's start and earlier than
        its end. The results of `Recogniser` are already refined.

        Args:
            audio: the recording that the model was given, as one channel's `(samples, rate)`. With
                it, the boundaries move to where the sound changes, which is more accurate.
        """
        frame_seconds = require_seconds(self.frame_seconds, "refining")
        if self._is_refined:
            raise ValueError("these times are already refined, and would be moved a second time")
        change = None if audio is None else self._spectral_change(audio)

        # Speech that the text leaves out has boundaries too, and is a neighbour like any word.
        times = np.array([s[:2] for s in spoken(self.words)] + self.untranscribed, float)
        times = times.reshape(-1, 2)
        order = np.argsort(times[:, 0], kind="stable")
        times[order] = acoustic_times(times[order], frame_seconds, self.duration, change)
        moved, words = iter(times.tolist()), self.words.copy()
        for i, word in enumerate(words):
            if word.start is not None:
                start, end = next(moved)
                words[i] = word._replace(start=start, end=end)
        untranscribed = [(start, end) for start, end in moved]
        return dataclasses.replace(self, words=words, untranscribed=untranscribed, _is_refined=True)

    def save(self, path: str | os.PathLike[str], *, highlight_words: bool = False) -> None:
        """Write a .srt, .vtt, .ctm, .TextGrid, .json or .jsonl file, whole or not at all.

        Args:
            path: its extension chooses the format. All but .json need times in seconds.
            highlight_words: for .vtt, whether to put a timestamp before each word, with which a
                player can highlight the word that is being said.
        """
        path = Path(path)
        extension = path.suffix.lower()
        if extension not in map(str.lower, self.EXTENSIONS):
            raise ValueError(f"{path} must end in one of {', '.join(self.EXTENSIONS)}")
        if highlight_words and extension != ".vtt":
            raise ValueError(f"highlight_words is only for .vtt files, and not for {path}")
        if extension != ".json":
            require_seconds(self.frame_seconds, str(path))
        content = "".join(f"{line}\n" for line in self._content(path, highlight_words))
        write_whole(path, content.encode())

    def _content(self, path: Path, highlight_words: bool) -> Iterable[str]:
        match path.suffix.lower():
            case ".srt" | ".vtt" as extension:
                by_word = make_cues(self.text, self.words, self.unspoken, self.untranscribed)
                cues = [subtitles.marked_up(cue, extension, highlight_words) for cue in by_word]
                return subtitles.lay_out(hold(cues, self.untranscribed, self.duration), extension)
            case ".ctm":
                return tables.ctm(path.stem, self.words)
            case ".textgrid":
                return tables.text_grid(self.words, self.untranscribed, self.duration)
            case ".jsonl":
                return tables.manifest(self.audio or f"{path.stem}.wav", self.training_rows())
            case _:
                words = [word._asdict() for word in self.words]
                content = {"text": self.text, "duration": self.duration, "words": words}
                content["untranscribed"] = self.untranscribed
                return [json.dumps(content, ensure_ascii=False, indent=1)]

    def _words_by_line(self) -> Iterator[tuple[str, list[TextWord]]]:
        offsets = [word.offset for word in self.words]
        for offset, text in typed_lines(self.text):
            first, last = (bisect.bisect_left(offsets, at) for at in (offset, offset + len(text)))
            yield text, self.words[first:last]

    def _spectral_change(self, audio: tuple[ArrayLike, float]) -> SpectralChange:
        """The spectral change of `audio`, after checking its form and that its duration matches."""
        if not (isinstance(audio, tuple) and len(audio) == 2):
            raise TypeError("audio must be (samples, rate); ctc_op.speech.read_audio reads a file")
        samples, rate = np.asarray(audio[0]), audio[1]
        if samples.ndim != 1:
            raise ValueError(f"samples must be one channel's, but their shape is {samples.shape}")
        if not rate > 0:
            raise ValueError(f"the audio's rate must be positive, not {rate}")
        # Models drop or add a few frames at the ends.
        if abs(len(samples) / rate - self.duration) > 0.5 + 0.01 * self.duration:
            raise ValueError(
                f"the audio lasts {len(samples) / rate:.2f} s, but the scores cover "
                f"{self.duration:.2f} s; check its rate, and frame_seconds"
            )
        return spectral_change(samples, rate)

    def __getstate__(self) -> dict[str, Any]:
        state = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        for name in "words", "unspoken":
            state[name] = [tuple(word) for word in state[name]]
        return stored(**state)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "format" in state:
            arguments = opened(state, "TextAlignment")
        else:  # Releases before 0.2 stored the attributes, with `lines` if it had been used.
            arguments = {name: value for name, value in state.items() if name != "lines"}
        for name in "words", "unspoken":
            arguments[name] = [TextWord(*word) for word in arguments[name]]
        TextAlignment.__init__(self, **arguments)

    def __repr__(self) -> str:
        return (
            f"TextAlignment({len(self.words)} words, {len(self.unspoken)} unspoken, "
            f"{len(self.untranscribed)} untranscribed stretches)"
        )


TextAlignment.__module__ = "ctc_op"  # Pickles then name the public path, which never moves.
