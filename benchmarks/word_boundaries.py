"""Word boundaries against those that TIMIT's makers labelled. It reads CTC_OP_DATA's files."""

from __future__ import annotations

import argparse
import os
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import common
from ctc_op import TextAlignment, align_text
from ctc_op.transcript.boundaries import Constants, acoustic_times
from ctc_op.transcript.spectrum import spectral_change

RATE = 16000


class Sentence(NamedTuple):
    text: str
    samples: np.ndarray  # int16
    speaker: str
    truth: np.ndarray  # [words, 2], in seconds


def times_of(found: TextAlignment) -> np.ndarray:
    return np.array([word[2:4] for word in found.words], float)


def report(name: str, times: list[np.ndarray], sentences: list[Sentence]) -> None:
    errors = 1000 * np.concatenate([t - s.truth for t, s in zip(times, sentences, strict=True)])
    timed = errors[~np.isnan(errors[:, 0])]
    biases = (f"{bias:+.1f}" for bias in timed.mean(axis=0))
    within, missing = f"{np.mean(abs(timed) <= 50):.1%}", len(errors) - len(timed)
    common.print_row([name, f"{abs(timed).mean():.1f}", *biases, within, missing])


def report_model(name: str, found: list[TextAlignment], sentences: list[Sentence]) -> None:
    report(f"{name}, labels' frames", [times_of(each) for each in found], sentences)
    report(f"{name}, `refined()`", [times_of(each.refined()) for each in found], sentences)
    refined = [each.refined((s.samples, RATE)) for each, s in zip(found, sentences, strict=True)]
    report(f"{name}, `refined(audio)`", [times_of(each) for each in refined], sentences)


def held_out(found: list[TextAlignment], sentences: list[Sentence]) -> list[np.ndarray]:
    """Each speaker's times, with constants that were fitted to the other half of the speakers.

    The fit starts from constants that are each up to a third off, and changes one at a time.
    """
    inputs = [
        (times_of(each), each.frame_seconds, each.duration, spectral_change(s.samples, RATE))
        for each, s in zip(found, sentences, strict=True)
    ]

    def fitted(indices: list[int]) -> Constants:
        def error(constants: Constants) -> float:
            errors = (acoustic_times(*inputs[i], constants) - sentences[i].truth for i in indices)
            return sum(abs(each).sum() for each in errors)

        factors = np.random.default_rng(0).uniform(2 / 3, 4 / 3, len(Constants._fields))
        best = Constants(*(factors * Constants()))
        for step in 1.4, 1.2, 1.2, 1.1, 1.05:
            for name in Constants._fields:
                values = getattr(best, name) * np.array([1, step, 1 / step])
                best = min((best._replace(**{name: value}) for value in values), key=error)
        return best

    speakers = sorted({s.speaker for s in sentences})
    halves = [2 * speakers.index(s.speaker) // len(speakers) for s in sentences]
    constants = [fitted([i for i, h in enumerate(halves) if h != half]) for half in (0, 1)]
    return [acoustic_times(*x, constants[half]) for x, half in zip(inputs, halves, strict=True)]


def pocketsphinx_times(sentences: list[Sentence]) -> list[np.ndarray]:
    """NaN for a sentence that it cannot align, as when its dictionary lacks a word."""
    from pocketsphinx import Decoder

    decoder, times = Decoder(samprate=RATE, bestpath=False, loglevel="FATAL"), []
    for sentence in sentences:
        times.append(np.full(sentence.truth.shape, np.nan))
        if not all(map(decoder.lookup_word, sentence.text.split())):
            continue
        decoder.set_align_text(sentence.text)
        decoder.start_utt()
        decoder.process_raw(sentence.samples.tobytes(), full_utt=True)
        decoder.end_utt()
        words = [s for s in decoder.seg() or [] if not re.match(r"[<\[(]", s.word)]
        if len(words) == len(sentence.truth):
            times[-1] = np.array([(s.start_frame, s.end_frame + 1) for s in words]) / 100
    return times


def aligned_by(name: str, sentences: list[Sentence]) -> list[TextAlignment]:
    from ctc_op.speech import Recogniser

    model = Recogniser(name)
    options = {"blank": model.blank, "frame_seconds": model.frame_seconds}
    return [
        align_text(model.logits((s.samples / 32768, RATE)), s.text, model.vocabulary, **options)
        for s in sentences
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", action="append", default=[], help="a further model to run")
    args = common.set_up(parser)
    if not (folder := os.environ.get("CTC_OP_DATA")):
        print("CTC_OP_DATA is not set, so word boundaries are not measured.")
        return
    data = np.load(Path(folder, "timit_words.npz"))
    sentences = [
        Sentence(str(text), data[f"audio_{i}"], str(data["speakers"][i]), data[f"times_{i}"])
        for i, text in enumerate(data["texts"])
    ]
    found = [
        align_text(data[f"logits_{i}"], s.text, data["vocab"], frame_seconds=0.02)
        for i, s in enumerate(sentences)
    ]
    columns = "Mean error, ms", "Starts' bias", "Ends' bias", "Within 50 ms", "Words without a time"
    common.print_header("Aligner", *columns)
    report_model("wav2vec2", found, sentences)
    report("the same, on held-out speakers", held_out(found, sentences), sentences)
    for name in args.model:
        report_model(name, aligned_by(name, sentences), sentences)
    report("PocketSphinx", pocketsphinx_times(sentences), sentences)


if __name__ == "__main__":
    main()
