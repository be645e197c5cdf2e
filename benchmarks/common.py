"""What the benchmarks share: the shapes, their inputs, the clock and the report's form."""

from __future__ import annotations

import argparse
import os
import platform
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import numpy as np

import ctc_op
from ctc_op._core import library

THREADS = 2


class Shape(NamedTuple):
    frames: int
    labels: int
    classes: int
    utterances: int


# The first three are those of warp-ctc's README.
SHAPES = {
    "single": Shape(150, 40, 28, 1),
    "english": Shape(150, 40, 28, 64),
    "mandarin": Shape(150, 20, 5000, 64),
    "wav2vec2": Shape(800, 200, 32, 32),
    "subword": Shape(400, 80, 1024, 32),
    "ocr": Shape(32, 10, 97, 256),
    "long": Shape(5000, 1000, 29, 1),
}
# Odd sizes that nothing was tuned for. They run as ragged batches.
OFF_LIST = [
    Shape(25, 7, 5, 129),
    Shape(61, 13, 11, 47),
    Shape(301, 77, 41, 13),
    Shape(97, 19, 211, 37),
    Shape(533, 61, 501, 11),
    Shape(2000, 311, 71, 5),
    Shape(1237, 403, 7, 9),
    Shape(203, 31, 2999, 17),
    Shape(51, 9, 7000, 23),
]
TINY = Shape(2, 1, 5, 1)


class Inputs(NamedTuple):
    """The first four arguments of `ctc_loss`. The blank is 0."""

    logits: np.ndarray  # float32 [T, N, A]
    labels: np.ndarray  # int32 [N, L]
    frame_counts: np.ndarray
    label_counts: np.ndarray


def make_inputs(shape: Shape, *, ragged: bool = False) -> Inputs:
    """Normal logits and uniform labels. Ragged utterances are 30% to 100% of the full size."""
    frames, labels, classes, utterances = shape
    rng = np.random.default_rng(0)
    size = rng.uniform(0.3, 1, utterances) if ragged else np.ones(utterances)
    size[0] = 1
    return Inputs(
        rng.standard_normal((frames, utterances, classes), np.float32),
        rng.integers(1, classes, (utterances, labels), np.int32),
        np.ceil(frames * size).astype(np.int32),
        np.ceil(labels * size).astype(np.int32),
    )


def has_speech() -> bool:
    """Whether `make_speech` has its file. If not, this says so."""
    if not (folder := os.environ.get("CTC_OP_DATA")):
        print("CTC_OP_DATA is not set, so a trained model's scores are not timed.")
    return bool(folder)


def make_speech(seconds: float, utterances: int = 1) -> Inputs:
    """wav2vec2's logits for noisy clips, shuffled and joined to about this length."""
    with np.load(Path(os.environ["CTC_OP_DATA"], "noisy_speech.npz")) as data:
        vocabulary, texts = data["vocab"].tolist(), data["texts"].tolist()
        clips = [data[f"logits_{i}"] for i in range(len(texts))]
    spelled = [[vocabulary.index(c) for c in text.replace(" ", "|") + "|"] for text in texts]
    count = round(seconds * 50 / statistics.mean(map(len, clips)))  # at 50 frames a second
    rng, shuffles = np.random.default_rng(0), count // len(clips) + 1
    orders = [
        np.concatenate([rng.permutation(len(clips)) for _ in range(shuffles)])[:count]
        for _ in range(utterances)
    ]
    frame_counts = np.array([sum(len(clips[i]) for i in order) for order in orders], np.int32)
    label_counts = np.array([sum(len(spelled[i]) for i in order) for order in orders], np.int32)
    logits = np.zeros((frame_counts.max(), utterances, len(vocabulary)), np.float32)
    labels = np.zeros((utterances, label_counts.max()), np.int32)
    for n, order in enumerate(orders):
        logits[: frame_counts[n], n] = np.concatenate([clips[i] for i in order])
        labels[n, : label_counts[n]] = np.concatenate([spelled[i] for i in order])
    return Inputs(logits, labels, frame_counts, label_counts)


class Timing(NamedTuple):
    """Seconds for one call; the spread is half the interquartile range over the median."""

    median: float
    spread: float

    def __str__(self) -> str:
        milliseconds = self.median * 1e3
        digits = f"{milliseconds:.0f}" if milliseconds >= 100 else f"{milliseconds:.3g}"
        return f"{digits} ±{self.spread:.0%}"


def time_calls(
    calls: Mapping[str, Callable[[], object]],
    rounds: int = 5,
    settings: Mapping[str, Callable[[], AbstractContextManager[object]]] | None = None,
) -> dict[str, Timing]:
    """Time each call alike. They take turns, so that a change in the machine reaches them all.

    A turn is a pause, in which the last one's threads go to sleep; a call to warm up; and then
    40 ms of timed calls, at least one. A call of over 2 s needs no warming up, and is a turn by
    itself. A call's turns run inside its entry of `settings`, if any.
    """
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            with (settings or {}).get(name, nullcontext)():
                samples[name] += _turn(call)
    timings = {}
    for name, seconds in samples.items():
        low, median, high = statistics.quantiles(seconds, n=4, method="inclusive")
        timings[name] = Timing(median, (high - low) / 2 / median)
    return timings


def _turn(call: Callable[[], object]) -> list[float]:
    time.sleep(0.02)
    started = time.perf_counter()
    call()
    samples, now = [], time.perf_counter()
    if now - started > 2:
        return [now - started]
    deadline = now + 0.04
    while now < deadline:
        started = time.perf_counter()
        call()
        now = time.perf_counter()
        samples.append(now - started)
    return samples


def use_two_cpus() -> None:
    """Confine the process to THREADS CPUs. Call it before a framework starts its threads."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:THREADS])


def set_up(parser: argparse.ArgumentParser, rounds: int = 5) -> argparse.Namespace:
    """Parse the command line, with the options that all benchmarks have, and apply those."""
    parser.add_argument("--instruction-set", choices=library.INSTRUCTION_SETS)
    parser.add_argument("--rounds", type=int, default=rounds, help="turns for each contender")
    args = parser.parse_args()
    library.instruction_set = args.instruction_set or library.instruction_set
    use_two_cpus()
    return args


def describe_machine(*distributions: str) -> str:
    """The processor, and the versions of ctc-op and these other distributions."""
    processor = platform.processor() or platform.machine()
    if (cpuinfo := Path("/proc/cpuinfo")).exists():
        lines = (line.partition(":") for line in cpuinfo.read_text().splitlines())
        fields = {key.strip(): value.strip() for key, _, value in lines}
        if "model name" in fields:
            processor = "{model name} (family {cpu family}, model {model})".format_map(fields)
    versions = (f"{name} {metadata.version(name)}" for name in ("numpy", *distributions))
    return (
        f"{processor}, {library.instruction_set}, {THREADS} threads; "
        f"Python {platform.python_version()}, ctc-op {ctc_op.__version__}, {', '.join(versions)}"
    )


def print_header(*titles: str) -> None:
    """Start a Markdown table."""
    print()
    print_row(titles)
    print_row(["---"] + ["---:"] * (len(titles) - 1))


def print_row(cells: Iterable[object]) -> None:
    print("| " + " | ".join(f"{cell!s:<10}" for cell in cells) + " |", flush=True)
