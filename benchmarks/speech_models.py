"""A speech model's speed and accuracy in bfloat16 against float32. Needs the speech extra.

The recording is the sentences of `timit_words.npz`, end to end. It is transcribed once in each
precision, by turns for each minute of it, so that a change in the machine reaches both.
"""

from __future__ import annotations

import argparse
import os
import re
import time
from pathlib import Path

import numpy as np

from benchmarks.common import describe_machine, has_speech, print_header, print_row, set_up
from ctc_op import BeamDecoder, Vocabulary, align_text
from ctc_op.speech import DEFAULT_MODEL, SAMPLE_RATE, Recogniser, read_audio
from tests.decoding.errors import word_error_rate

DTYPES = ("float32", "bfloat16")
SENTENCES_IN_A_MINUTE = 16


def plain(text: str) -> str:
    return re.sub(r"[^a-z' ]", "", text.lower().replace("-", " "))


def measure(model: Recogniser, samples: np.ndarray, text: str) -> tuple[float, str, list[float]]:
    """The seconds that the model takes, what it writes, and the boundaries of the text's words."""
    started = time.perf_counter()
    logits = model.logits((samples, SAMPLE_RATE))
    seconds = time.perf_counter() - started
    tokens = Vocabulary(model.vocabulary, blank=model.blank, separator=model.separator)
    found = align_text(logits, text, tokens, frame_seconds=model.frame_seconds, all_spoken=True)
    words = found.refined((samples, SAMPLE_RATE)).words
    written = BeamDecoder(tokens).decode(logits)[0].text
    return seconds, plain(written), [edge for word in words for edge in (word.start, word.end)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--sentences", type=int, default=64)
    args = set_up(parser)
    if not has_speech():
        return
    print(describe_machine("torch", "transformers"))
    data = np.load(Path(os.environ["CTC_OP_DATA"], "timit_words.npz"))
    models = {dtype: Recogniser(args.model, "cpu", dtype=dtype) for dtype in DTYPES}
    for model in models.values():
        model.logits((np.zeros(SAMPLE_RATE, np.float32), SAMPLE_RATE))  # to page in its weights

    results, texts, labelled, duration = {dtype: [] for dtype in DTYPES}, [], [], 0.0
    for first in range(0, args.sentences, SENTENCES_IN_A_MINUTE):
        numbers = range(first, min(first + SENTENCES_IN_A_MINUTE, args.sentences))
        clips = [read_audio((data[f"audio_{n}"], SAMPLE_RATE)) for n in numbers]
        starts = np.cumsum([0, *map(len, clips)]) / SAMPLE_RATE
        labelled += [data[f"times_{n}"].ravel() + starts[n - first] for n in numbers]
        texts.append(" ".join(data["texts"][numbers]))
        duration += starts[-1]
        for dtype, model in models.items():
            results[dtype].append(measure(model, np.concatenate(clips), texts[-1]))

    print(f"{args.model} on {duration:.0f} s of speech")
    titles = "Seconds", "Times as fast", "Word errors", "Boundary error, ms", "Mean move, ms"
    print_header("Precision", *titles)
    for dtype in DTYPES:
        seconds, written, edges = zip(*results[dtype], strict=True)
        seconds, edges = sum(seconds), np.concatenate(edges)
        if dtype == DTYPES[0]:
            exact_seconds, exact_edges = seconds, edges
        errors = word_error_rate(list(map(plain, texts)), written)
        error, move = (np.abs(edges - x).mean() for x in (np.concatenate(labelled), exact_edges))
        speed = f"{seconds:.1f}", f"{exact_seconds / seconds:.2f}"
        print_row([dtype, *speed, f"{errors:.2%}", f"{1000 * error:.2f}", f"{1000 * move:.2f}"])


if __name__ == "__main__":
    main()
