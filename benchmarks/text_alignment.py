"""align_text on damaged texts, and its time and memory for an hour against forced_align's.

It reads noisy_speech.npz from the folder that CTC_OP_DATA names. Without that folder it times
made-up scores, and measures no accuracy.
"""

from __future__ import annotations

import argparse
import os
import resource
import sys
from pathlib import Path

import numpy as np

import ctc_op
from benchmarks import common
from ctc_op import align_text
from tests.text.damage import DAMAGE, Clip, Tally, load_clips, make_clip, try_damage

HOUR, WORDS = 180_000, 10_000


def accuracy(clips: list[Clip], vocabulary: list[str], trials: int) -> None:
    """Each trial shuffles the clips and joins 30 of them. Every other text has no punctuation."""
    common.print_header(
        "The text",
        "Starts within 0.1 s",
        "Unspoken, no time",
        "Left out, reported",
        "False reports",
    )
    for damage in DAMAGE:
        rng, tally = np.random.default_rng(0), Tally()
        for trial in range(trials):
            some = [clips[i] for i in rng.permutation(len(clips))[:34]]
            try_damage(some, vocabulary, damage, rng, tally, punctuated=trial % 2 == 0)
        counts = (tally.untimed, tally.unspoken), (tally.reported, tally.left_out)
        shares = [f"{found} of {total}" if total else "" for found, total in counts]
        on_time = f"{tally.on_time / tally.spoken:.1%}"
        common.print_row([damage, on_time, *shares, str(tally.false_reports)])


def made_up_clips() -> tuple[list[Clip], list[str]]:
    """Sentences of random words, with a letter in every third frame."""
    rng, vocabulary = np.random.default_rng(0), ["<pad>", *"|ABCDEFGHIJKLMNOPQRSTUVWXYZ"]
    clips = []
    for _ in range(50):
        text = " ".join("".join(rng.choice(vocabulary[2:], n)) for n in rng.integers(2, 8, 10))
        labels = [vocabulary.index(letter) for letter in text.replace(" ", "|") + "|"]
        peaks = 8 * np.eye(len(vocabulary))[np.outer(labels, [1, 0, 0]).ravel()]
        clips.append(make_clip(rng.normal(peaks), text, vocabulary))
    return clips, vocabulary


def an_hour(clips: list[Clip], vocabulary: list[str], rounds: int) -> None:
    rng, chosen = np.random.default_rng(0), []
    while sum(len(clip.words) for clip in chosen) < WORDS:
        chosen.append(clips[rng.integers(len(clips))])
    speech = np.concatenate([clip.logits for clip in chosen], dtype=np.float32)
    logits = np.pad(speech, [(0, max(0, HOUR - len(speech))), (0, 0)], "edge")
    words = [word for clip in chosen for word in clip.words]
    labels = [vocabulary.index(letter) for letter in "|".join(words).upper() + "|"]
    print(f"{len(logits)} frames and {len(words)} words, on one thread")
    calls = {
        "align_text": lambda: align_text(logits, " ".join(words), vocabulary),
        "forced_align": lambda: ctc_op.forced_align(logits, labels),
    }
    calls["align_text"]()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6
    ours, exact = common.time_calls(calls, rounds).values()
    common.print_header("align_text, ms", "forced_align, ms", "Ratio", "The process's peak, MB")
    common.print_row([ours, exact, f"{ours.median / exact.median:.1f}", f"{megabytes:.0f}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["hour", "accuracy"])
    parser.add_argument("--trials", type=int, default=40, help="of each kind of damage")
    args = common.set_up(parser)
    folder = os.environ.get("CTC_OP_DATA")
    clips, vocabulary = load_clips(Path(folder, "noisy_speech.npz")) if folder else made_up_clips()
    if not folder:
        print("CTC_OP_DATA is not set, so the scores are made up and accuracy is not measured.")
    if args.only != "accuracy":
        print(common.describe_machine())
        an_hour(clips, vocabulary, args.rounds)
    if args.only != "hour" and folder:
        accuracy(clips, vocabulary, args.trials)


if __name__ == "__main__":
    main()
