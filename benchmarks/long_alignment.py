"""align_text on long recordings and texts, on one thread. It reads CTC_OP_DATA's noisy clips."""

from __future__ import annotations

import argparse
import os
import resource
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import ctc_segmentation
import numpy as np

from benchmarks import common
from ctc_op import align_text
from tests.text.damage import Clip, load_clips
from tests.text.long import CHAPTER_DAMAGE, FRAMES_IN_AN_HOUR, long_case


def timed(call: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    started = time.perf_counter()
    result = call(*arguments)
    return time.perf_counter() - started, result


def hours(clips: list[Clip], vocabulary: list[str]) -> None:
    """Seconds, and the share of the spoken words that start within 0.1 s."""

    def run(damage: str, count: int) -> str:
        case = long_case(clips, count * FRAMES_IN_AN_HOUR, damage, np.random.default_rng(0))
        seconds, found = timed(align_text, case.logits, case.text, vocabulary)
        return f"{seconds:.2f} s, {case.on_time(found):.2%}"

    common.print_header("Damage to the text", "An hour", "Ten hours")
    for damage in CHAPTER_DAMAGE:
        common.print_row([damage, run(damage, 1), run(damage, 10)])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6
    print(f"\nThe process, with the logits, peaked at {megabytes:.0f} MB.")


def texts_without_anchors(clips: list[Clip], vocabulary: list[str]) -> None:
    """The seconds that texts take which the search cannot cut at anchors. Each is the best of 2."""
    words, rng = [word for clip in clips for word in clip.words], np.random.default_rng(0)

    def case_of(kind: str, frames: int) -> tuple[np.ndarray, str]:
        if kind == "one line, repeated":
            count, line = frames // len(clips[0].logits), " ".join(clips[0].words) + ".\n"
            return np.tile(clips[0].logits.astype(np.float32), (count, 1)), line * count
        logits = long_case(clips, frames, "none", rng).logits
        if kind == "silence":
            logits[:, 0] = logits.max() + 10
        lines = rng.choice(words, (frames // 160, 10)).tolist()
        return logits, "".join(" ".join(line) + ".\n" for line in lines)

    minutes = 1.2, 12, 120
    common.print_header("Text", *(f"{count} minutes" for count in minutes))
    for kind in "the wrong text", "silence", "one line, repeated":
        cases = (case_of(kind, int(count * FRAMES_IN_AN_HOUR / 60)) for count in minutes)
        times = [min(timed(align_text, *case, vocabulary)[0] for _ in range(2)) for case in cases]
        common.print_row([kind, *(f"{seconds:.3f} s" for seconds in times)])


def clip_in_a_book(clips: list[Clip], vocabulary: list[str]) -> None:
    """The book's other sentences are random ones of the same words."""
    clip, rng = clips[0], np.random.default_rng(0)
    sentences = rng.choice([word for other in clips for word in other.words], (50_000, 10)).tolist()
    sentences.insert(30_000, clip.words)
    book = "\n".join(" ".join(words).capitalize() + "." for words in sentences)
    seconds, found = timed(align_text, clip.logits, book, vocabulary)
    assert [i for i, line in enumerate(found.lines) if line.end] == [30_000]
    print(f"A clip is found among {len(found.words)} words in {seconds:.1f} s.")


def segment(log_probs: np.ndarray, lines: list[str], vocabulary: list[str]) -> list[float]:
    """Where ctc-segmentation says that each line's first label is, in frames."""
    settings = ctc_segmentation.CtcSegmentationParameters(char_list=vocabulary, index_duration=1)
    spelled = (line.upper().replace(" ", "|").replace(".", "|") for line in lines)
    labels = [np.array([vocabulary.index(letter) for letter in line]) for line in spelled]
    matrix, beginnings = ctc_segmentation.prepare_token_list(settings, labels)
    times, _, _ = ctc_segmentation.ctc_segmentation(settings, log_probs, matrix)
    return [times[i + 1] for i in beginnings[:-1]]


def against_ctc_segmentation(clips: list[Clip], vocabulary: list[str]) -> None:
    """Seconds, and the share of the spoken lines that start within 0.1 s."""

    def ours(log_probs: np.ndarray, lines: list[str], vocabulary: list[str]) -> list[float | None]:
        return [line.start for line in align_text(log_probs, "\n".join(lines), vocabulary).lines]

    def run(aligner: Callable[..., Any], damage: str) -> str:
        case = long_case(clips, FRAMES_IN_AN_HOUR // 6, damage, np.random.default_rng(0))
        log_probs = case.logits - np.logaddexp.reduce(case.logits, axis=1, keepdims=True)
        lines = case.text.splitlines()
        truth = case.starts[np.cumsum([0, *(len(line.split()) for line in lines[:-1])])]
        seconds, starts = timed(aligner, log_probs, lines, vocabulary)
        errors = abs(np.array(starts, float) - truth)[~np.isnan(truth)]
        return f"{seconds:.3f} s, {np.mean(errors <= 5):.1%}"

    common.print_header("Ten minutes' text", "ctc-segmentation", "align_text")
    for damage in "none", "a chapter left out", "a chapter not spoken":
        common.print_row([damage, *map(partial(run, damage=damage), (segment, ours))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    common.set_up(parser)
    if not (folder := os.environ.get("CTC_OP_DATA")):
        print("CTC_OP_DATA is not set, so align_text's speed is not measured.")
        return
    clips, vocabulary = load_clips(Path(folder, "noisy_speech.npz"))
    print(common.describe_machine("ctc-segmentation"))
    hours(clips, vocabulary)
    texts_without_anchors(clips, vocabulary)
    clip_in_a_book(clips, vocabulary)
    against_ctc_segmentation(clips, vocabulary)


if __name__ == "__main__":
    main()
