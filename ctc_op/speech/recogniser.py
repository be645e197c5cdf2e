"""From a recording to its logits, and on to an alignment or a transcription."""

from __future__ import annotations

import dataclasses
import os
from typing import TYPE_CHECKING, Any

from ctc_op._core.arrays import Array
from ctc_op._stored import opened, stored
from ctc_op.alignment import align_text
from ctc_op.alignment.text import check_size
from ctc_op.decoding import BeamDecoder, LanguageModel
from ctc_op.speech.audio import Audio, Recording, read_audio
from ctc_op.transcript.text_alignment import TextAlignment
from ctc_op.vocabulary import Vocabulary
from ctc_op.vocabulary.separator import subword_affix

if TYPE_CHECKING:
    import torch

DEFAULT_MODEL = "facebook/wav2vec2-base-960h"


class Recogniser:
    """A Hugging Face CTC model, such as wav2vec2 or Parakeet, loaded once for many recordings.

    Its methods take `audio` as a path, a `Recording`, or `(samples, their_rate)`. A path is read as
    a `Recording`, so a file that lacks some of its sound is refused. A pickle holds only the
    arguments, and loads the model again where it is opened.

    Args:
        name: the model's name on Hugging Face, or the path of its folder.
        device: a PyTorch device, such as "cpu" or "cuda:0". By default a GPU if PyTorch sees one.
        progress: whether to show a progress bar, if stderr is a terminal.
        language: for a model with an adapter for each language, as MMS has, a code such as "fra".
        dtype: "float32", "bfloat16" or "float16", or PyTorch's dtype. By default bfloat16 on a
            device that has it natively, and otherwise float32. The logits are always float32.

    Attributes:
        vocabulary: the model's tokens. This and the next three are what `align_text` needs.
        blank: the class that the model's own CTC loss uses as the blank.
        separator: what marks the boundaries of words.
        frame_seconds: how long a frame lasts.
    """

    __module__ = "ctc_op.speech"

    def __init__(
        self,
        name: str | os.PathLike[str] = DEFAULT_MODEL,
        device: str | None = None,
        progress: bool = False,
        *,
        language: str | None = None,
        dtype: str | torch.dtype | None = None,
    ) -> None:
        from ctc_op.speech.network import Network

        self._network = network = Network(os.fspath(name), device, progress, language, dtype)
        self._arguments = {
            "name": os.path.abspath(name) if os.path.isdir(name) else os.fspath(name),
            "device": device and str(device),
            "progress": progress,
            "language": language,
            "dtype": dtype and str(dtype),
        }
        model = network.model
        self.vocabulary = model.tokens
        # A subword tokenizer may name a word delimiter that it never uses, since its subword
        # affixes show the word boundaries. The delimiter is then ignored.
        has_subwords = subword_affix(list(filter(None, model.tokens))) is not None
        self._vocabulary = Vocabulary(
            model.tokens,
            blank=model.blank,
            separator=None if has_subwords else model.delimiter,
            classes=len(model.tokens),
        )
        self.blank, self.separator = self._vocabulary.blank, self._vocabulary.separator
        self.frame_seconds = network.stride / network.rate

    def __getstate__(self) -> dict[str, Any]:
        return stored(**self._arguments)

    def __setstate__(self, state: dict[str, Any]) -> None:
        Recogniser.__init__(self, **opened(state, "Recogniser"))

    def logits(self, audio: Audio) -> Array:
        """The model's scores, [T, A]."""
        return self._run_model(self._read(audio), "")[0]

    def align(self, audio: Audio, text: str, *, all_spoken: bool = False) -> TextAlignment:
        """When each word of `text` is said, in seconds: `align_text`'s result, refined."""
        return self.alignment_and_logits(audio, text, all_spoken=all_spoken)[0]

    def alignment_and_logits(
        self, audio: Audio, text: str, *, all_spoken: bool = False
    ) -> tuple[TextAlignment, Array]:
        """What `align` and `logits` give, from one run of the model."""
        audio = self._read(audio)
        logits, samples = self._run_model(audio, text)
        found = align_text(
            logits,
            text,
            self._vocabulary,
            frame_seconds=self.frame_seconds,
            all_spoken=all_spoken,
        )
        return self._finished(found, audio, samples), logits

    def transcribe(
        self,
        audio: Audio,
        language_model: LanguageModel | str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> TextAlignment:
        """What is said, and when. The other arguments are `BeamDecoder`'s."""
        decoder = BeamDecoder(self._vocabulary, language_model, **options)
        audio = self._read(audio)
        logits, samples = self._run_model(audio, "")
        if not (hypotheses := decoder.decode(logits)):
            raise ValueError("nothing that the lexicon or the pattern allows fits the recording")
        return self._finished(hypotheses[0].timed(self.frame_seconds), audio, samples)

    def _read(self, audio: Audio) -> Audio:
        if isinstance(audio, (str, os.PathLike)):
            return Recording(audio, self._network.rate)
        return audio

    def _run_model(self, audio: Audio, text: str) -> tuple[Array, Array]:
        """The logits, and the samples that the model was given."""
        samples = read_audio(audio, self._network.rate)
        check_size(len(samples) // self._network.stride, text)
        return self._network.logits(samples), samples

    def _finished(self, found: TextAlignment, audio: Audio, samples: Array) -> TextAlignment:
        """Move the word times to acoustic boundaries, and attach the recording's path.

        The path goes into the rows of a training set. So it is attached only for the file's default
        track, which is the one that a data loader would read.
        """
        found = found.refined((samples, self._network.rate))
        if isinstance(audio, Recording) and audio.is_default_track:
            return dataclasses.replace(found, audio=audio.path, _delays=audio.delays)
        return found
