"""The beam search against other decoders; models, constraints and tuning; long input; loading.

It reads its clips and models from the folder that CTC_OP_DATA names.
"""

from __future__ import annotations

import argparse
import functools
import gzip
import itertools
import math
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import ctc_op
from benchmarks import common, decoders
from tests.decoding.errors import PUNCTUATION, character_error_rate, word_error_rate


class Speech:
    """Noisy sentences, spoken or printed, as log-probabilities, which every decoder takes."""

    def __init__(self, path: Path) -> None:
        with np.load(path) as data:
            self.texts, self.vocabulary, self.hotwords = (
                data[name].tolist() for name in ("texts", "vocab", "hotwords")
            )
            logits = [
                data[f"logits_{n}"].astype(np.float32, order="C") for n in range(len(self.texts))
            ]
        self.clips = [x - np.logaddexp.reduce(x, axis=1, keepdims=True) for x in logits]
        self.frames = sum(map(len, self.clips))

    def read(self, decode: decoders.Decode) -> list[str]:
        return [decode(clip) for clip in self.clips]

    def errors(self, texts: list[str]) -> str:
        return f"{word_error_rate(self.texts, texts):.1%}"


@functools.cache
def _contender(race: str, name: str, folder: Path) -> Callable[[], list[str]]:
    clips, model, contenders = decoders.RACES[race]
    speech = Speech(folder / f"{clips}.npz")
    return functools.partial(
        speech.read, contenders[name](speech.vocabulary, folder / f"{model}.arpa")
    )


def _read(race: str, name: str, folder: Path) -> list[str]:
    return _contender(race, name, folder)()


def against_peers(folder: Path, rounds: int) -> None:
    """Each decoder takes the clips one by one, on one thread, and returns the best text.

    Each has a process of its own, so that none is slowed by what another left in the heap.
    """
    for race, (clips, _, contenders) in decoders.RACES.items():
        speech = Speech(folder / f"{clips}.npz")
        with ExitStack() as stack:
            calls = {}
            for name in contenders:
                worker = stack.enter_context(multiprocessing.get_context("spawn").Pool(1))
                calls[name] = functools.partial(worker.apply, _read, (race, name, folder))
            errors = {name: speech.errors(call()) for name, call in calls.items()}
            timings = common.time_calls(calls, rounds)
        common.print_header(
            race, "Word errors", f"ms for {speech.frames:,} frames", "Times as long"
        )
        pace = next(iter(timings.values())).median
        for name, timing in timings.items():
            common.print_row([name, errors[name], timing, f"{timing.median / pace:.1f}"])


def modes(folder: Path, _: int) -> None:
    """What each kind of model and constraint does to the errors, with the default settings."""
    speech = Speech(folder / "noisy_speech.npz")
    own, english = set(" ".join(speech.texts).split()), folder / "english.arpa"
    common.print_header("Noisy speech", "Word errors", "Words that no clip has", "Of ten names")
    for name, model, options in [
        ("no model", None, {}),
        ("a model of words", english, {}),
        ("the same, with the names as hotwords", english, {"hotwords": speech.hotwords}),
        ("the same, held to its words", english, {"unknown_word_penalty": math.inf}),
        ("the clips' words as a lexicon", None, {"lexicon": own}),
        ("that lexicon and the model", english, {"lexicon": own}),
    ]:
        texts = speech.read(decoders.ours(speech.vocabulary, model, **options))
        words = " ".join(texts).split()
        others, names = sum(word not in own for word in words), set(speech.hotwords) & set(words)
        common.print_row([name, speech.errors(texts), others, len(names)])

    printed = Speech(folder / "subword_ocr.npz")
    count = len(PUNCTUATION.findall(" ".join(printed.texts)))
    common.print_header(
        "OCR in subwords", "Word errors", f"Punctuation written, for {count} printed"
    )
    for name, model in [
        ("no model", None),
        ("a model of words", english),
        ("a model of tokens", folder / "pieces.arpa"),
    ]:
        texts = printed.read(decoders.ours(printed.vocabulary, model))
        common.print_row([name, printed.errors(texts), len(PUNCTUATION.findall(" ".join(texts)))])

    plates, plate = dict(np.load(folder / "plates.npz")), r"[A-Z]{2}\d\d [A-Z]{3}"
    common.print_header(f"{len(plates['texts'])} licence plates", "Right", "Well formed")
    for pattern in None, plate:
        decoder = ctc_op.BeamDecoder(plates["vocab"].tolist(), pattern=pattern)
        found = decoder.decode(plates["logits"], plates["lengths"], batch_first=True)
        texts = [best.text for [best] in found]
        shares = plates["texts"] == texts, [bool(re.fullmatch(plate, text)) for text in texts]
        common.print_row(
            [
                f"`{pattern}`" if pattern else "no pattern",
                *(f"{np.mean(share):.1%}" for share in shares),
            ]
        )


def tuning(folder: Path, _: int) -> None:
    """Errors on clips that the tuning did not see: each half is read with the other's weights."""
    halves = slice(0, None, 2), slice(1, None, 2)
    folds = list(zip(halves, reversed(halves), strict=True))

    def errors(speech: Speech, read_unseen: Callable[[slice, slice], list[str]]) -> str:
        texts = [""] * len(speech.texts)
        for seen, unseen in folds:
            texts[unseen] = read_unseen(seen, unseen)
        return speech.errors(texts)

    common.print_header("`tuned`", "Defaults", "Tuned on the other half", "Tuned on all")
    for name in "parakeet_speech", "noisy_speech", "subword_ocr":
        speech = Speech(folder / f"{name}.npz")
        decoder = ctc_op.BeamDecoder(speech.vocabulary, folder / "english.arpa")
        read = functools.partial(_read_tuned, decoder, speech)
        defaults = speech.errors([decoder.decode(clip)[0].text for clip in speech.clips])
        on_all = speech.errors(read(slice(None), slice(None)))
        common.print_row([name, defaults, errors(speech, read), on_all])

    speech = Speech(folder / "parakeet_speech.npz")
    common.print_header("Peers on Parakeet", "Defaults", "Tuned on the other half", "Tuned on all")
    for name, (make, defaults, lm_weights) in decoders.TUNABLE.items():
        grid = {
            weights: speech.read(make(speech.vocabulary, folder / "lower.arpa", weights))
            for weights in itertools.product(lm_weights, decoders.BONUSES)
        }
        read = functools.partial(_read_best, list(grid.values()), speech)
        on_all = speech.errors(read(slice(None), slice(None)))
        common.print_row([name, speech.errors(grid[defaults]), errors(speech, read), on_all])


def _read_tuned(
    decoder: ctc_op.BeamDecoder, speech: Speech, seen: slice, unseen: slice
) -> list[str]:
    tuned = decoder.tuned(speech.clips[seen], speech.texts[seen], progress=False)
    return [tuned.decode(clip)[0].text for clip in speech.clips[unseen]]


def _read_best(grid: list[list[str]], speech: Speech, seen: slice, unseen: slice) -> list[str]:
    return min(grid, key=lambda texts: word_error_rate(speech.texts[seen], texts[seen]))[unseen]


PATTERNS = {
    "date": r"\d{4}-\d\d-\d\d",
    "zhdate": r"\d{4}年\d\d?月\d\d?日",
    "iban": r"DE[0-9]{2}( [0-9]{4}){4} [0-9]{2}",
    "ja": r"\w+。?",
}


def many_classes(folder: Path, rounds: int) -> None:
    """PaddleOCR's 18,710 classes: errors in each kind of line, and what a pattern costs."""
    lines = Speech(folder / "paddle_ocr.npz")
    kinds, vocabulary = np.load(folder / "paddle_ocr.npz")["kinds"], lines.vocabulary

    def read(decode: decoders.Decode, *chosen: str) -> list[str]:
        return [decode(lines.clips[n]) for n in np.flatnonzero(np.isin(kinds, chosen))]

    def errors(decode: decoders.Decode, *chosen: str) -> str:
        truths = np.array(lines.texts)[np.isin(kinds, chosen)]
        return f"{character_error_rate(truths, read(decode, *chosen)):.1%}"

    groups = {
        "English": ["en"],
        "Chinese": ["zh", "mixed"],
        "Japanese": ["ja"],
        "Numbers": ["date", "zhdate", "iban"],
    }
    plain = decoders.ours(vocabulary, None)
    common.print_header("PaddleOCR's character errors", *groups)
    for name, decode in [
        ("no model", plain),
        ("a model of English", decoders.ours(vocabulary, folder / "english.arpa")),
        ("hotwords", decoders.ours(vocabulary, None, hotwords=lines.hotwords)),
    ]:
        common.print_row([name, *(errors(decode, *chosen) for chosen in groups.values())])

    common.print_header("Pattern", "Errors without", "Errors with", "ms without", "Times as long")
    for kind, pattern in PATTERNS.items():
        both = {"without": plain, "with": decoders.ours(vocabulary, None, pattern=pattern)}
        calls = {name: functools.partial(read, decode, kind) for name, decode in both.items()}
        without, with_pattern = common.time_calls(calls, rounds).values()
        ratio = f"{with_pattern.median / without.median:.1f}"
        rates = (errors(decode, kind) for decode in both.values())
        common.print_row([f"`{pattern}`", *rates, without, ratio])


def long_and_parallel(folder: Path, rounds: int) -> None:
    speech = Speech(folder / "noisy_speech.npz")
    decoder = ctc_op.BeamDecoder(speech.vocabulary, folder / "english.arpa")
    lengths, whole = [len(clip) for clip in speech.clips], np.concatenate(speech.clips)
    batch = np.stack([np.pad(x, [(0, max(lengths) - len(x)), (0, 0)]) for x in speech.clips], 1)

    def stream(repeats: int, attribute: str = "text") -> None:
        stream = decoder.stream()
        for start in [*range(0, len(whole), 50)] * repeats:
            stream.feed(whole[start : start + 50])
            getattr(stream, attribute)
        stream.finish()

    calls: dict[str, Callable[[], object]] = {
        "a batch, 1 thread": lambda: decoder.decode(batch, lengths, threads=1),
        "a batch, 2 threads": lambda: decoder.decode(batch, lengths, threads=2),
        "one by one": lambda: [decoder.decode(clip) for clip in speech.clips],
        "one by one, with word times": lambda: [decoder.decode(x)[0].words for x in speech.clips],
        "as one utterance": lambda: decoder.decode(whole),
        "as a stream, read each second": lambda: stream(1),
        "the same, 16 times as long": lambda: stream(16),
        "as a stream, settled each second": lambda: stream(1, "settled"),
        "that, 16 times as long": lambda: stream(16, "settled"),
    }
    timings = common.time_calls(calls, rounds)
    common.print_header("The 50 clips", "ms", "Times as long")
    for name, timing in timings.items():
        common.print_row(
            [name, timing, f"{timing.median / timings['a batch, 1 thread'].median:.2f}"]
        )


def write_large_model(path: Path, words: int = 200_000, tokens: int = 1_200_000) -> int:
    """A 4-gram model of a random text whose words follow Zipf's law. Returns its size."""
    rng = np.random.default_rng(0)
    letters = rng.integers(ord("A"), ord("Z") + 1, (words, 9), np.uint8)
    spellings = {bytes(row[: 4 + n % 6]).decode(): None for n, row in enumerate(letters)}
    names = np.array(["<unk>", "<s>", "</s>", *spellings], object)
    text = 3 + ((len(names) - 3) ** rng.random(tokens)).astype(np.int64) - 1
    sections, ranks = [np.arange(len(names))[:, None]], text
    for n in 2, 3, 4:
        keys = ranks[:-1] * len(names) + text[n - 1 :]
        _, starts, ranks = np.unique(keys, return_index=True, return_inverse=True)
        sections.append(np.stack([text[starts + i] for i in range(n)], axis=1))
    numbers = np.array([f"{x:.6f}" for x in rng.uniform(-6, -0.1, 10_000)], object)
    with path.open("w") as file:
        file.write("\\data\\\n")
        file.writelines(f"ngram {n}={len(rows)}\n" for n, rows in enumerate(sections, 1))
        for n, rows in enumerate(sections, 1):
            file.write(f"\n\\{n}-grams:\n")
            columns = [rng.choice(numbers, len(rows)), *names[rows.T]]
            columns += [rng.choice(numbers, len(rows))] * (n < 4)
            line = "%s\t" + " ".join(["%s"] * n) + "\t%s" * (n < 4) + "\n"
            file.writelines(map(line.__mod__, zip(*columns, strict=True)))
        file.write("\n\\end\\\n")
    return sum(map(len, sections))


# Prints the seconds, and the growth of the peak of resident memory.
_LOAD = """
import sys, time, ctc_op, kenlm
def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
before, start = peak(), time.perf_counter()
model = {}(sys.argv[1])
print(time.perf_counter() - start, peak() - before)
"""


def loading(folder: Path) -> None:
    """Each load is in a new process, from a file that the system has cached. Linux only."""
    count = write_large_model(path := folder / "large.arpa")
    common.print_header(f"Loading {count:,} n-grams", "Seconds", "Peak bytes an n-gram")
    for name in "ctc_op.LanguageModel", "kenlm.Model":
        command = [sys.executable, "-c", _LOAD.format(name), str(path)]
        runs = [subprocess.run(command, capture_output=True, check=True) for _ in range(2)]
        seconds, size = min(tuple(map(float, run.stdout.split())) for run in runs)
        common.print_row([name, f"{seconds:.2f}", f"{size / count:.1f}"])


def unpack(data: Path, folder: Path) -> None:
    """The peers read only plain ARPA files, and need them in the recogniser's letter case."""
    for name in "noisy_speech", "parakeet_speech", "subword_ocr", "paddle_ocr", "plates":
        (folder / f"{name}.npz").write_bytes((data / f"{name}.npz").read_bytes())
    for name in "english.arpa", "pieces.arpa":
        (folder / name).write_bytes(gzip.decompress((data / f"{name}.gz").read_bytes()))
    (folder / "lower.arpa").write_bytes((folder / "english.arpa").read_bytes().lower())


PARTS = {
    "peers": against_peers,
    "modes": modes,
    "tuning": tuning,
    "classes": many_classes,
    "scaling": long_and_parallel,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=[*PARTS, "loading"])
    args = common.set_up(parser, rounds=3)
    print(common.describe_machine(*decoders.DISTRIBUTIONS))
    parts = [part for name, part in PARTS.items() if args.only in (None, name)]
    with tempfile.TemporaryDirectory() as folder:
        if parts and "CTC_OP_DATA" not in os.environ:
            print("CTC_OP_DATA does not name the folder of real input, so nothing is decoded.")
        elif parts:
            unpack(Path(os.environ["CTC_OP_DATA"]), Path(folder))
            for part in parts:
                part(Path(folder), args.rounds)
        if args.only in (None, "loading"):
            loading(Path(folder))


if __name__ == "__main__":
    main()
