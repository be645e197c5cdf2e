"""How right align_text is on damaged texts and hard speech. It reads CTC_OP_DATA's files."""

from __future__ import annotations

import argparse
import os
from pathlib import Path

import numpy as np

from benchmarks import common
from ctc_op import align_text, forced_align
from tests.text import damage


def damaged_texts(folder: Path, trials: int) -> None:
    """Each trial shuffles the clips and joins 30 of them. Every other text has no punctuation."""
    clips, vocabulary = damage.load_clips(folder / "noisy_speech.npz")
    common.print_header(
        "Damage to the text",
        "Starts within 0.1 s",
        "Unspoken, no time",
        "Left out, reported",
        "False reports",
    )
    for kind in damage.DAMAGE:
        rng, tally = np.random.default_rng(0), damage.Tally()
        for trial in range(trials):
            some = [clips[i] for i in rng.permutation(len(clips))[:34]]
            damage.try_damage(some, vocabulary, kind, rng, tally, punctuated=trial % 2 == 0)
        counts = (tally.untimed, tally.unspoken), (tally.reported, tally.left_out)
        shares = [f"{found} of {total}" if total else "" for found, total in counts]
        on_time = f"{tally.on_time / tally.spoken:.1%}"
        common.print_row([kind, on_time, *shares, str(tally.false_reports)])


def damaged_lines(folder: Path, trials: int) -> None:
    common.print_header("Damaged lines in the lowest quarter", *damage.LINE_DAMAGE)
    for name in "noisy_speech", "subword_ocr":
        data = np.load(folder / f"{name}.npz")
        logits = np.concatenate([data[f"logits_{i}"] for i in range(len(data["texts"]))])
        rng, shares = np.random.default_rng(1), []
        for kind in damage.LINE_DAMAGE:
            arguments = logits, data["texts"], data["vocab"], kind, rng
            shares.append(np.mean([damage.rank_damaged_lines(*arguments) for _ in range(trials)]))
        common.print_row([name, *(f"{share:.0%}" for share in shares)])


def hard_speech(folder: Path) -> None:
    """The hall is the clean clips with an echo, so those give its true times."""
    hard, clean = np.load(folder / "hard_speech.npz"), np.load(folder / "speech_logits.npz")
    joined = (np.concatenate([clean[f"{k}_{i}"] for i in range(5)]) for k in ("logits", "labels"))
    truth = [word.start for word in forced_align(*joined).words(clean["vocab"])]
    common.print_header("all_spoken", "Hoarse speaker's words lost", "Hall's starts within 0.2 s")
    for all_spoken in False, True:
        hoarse, hall = (
            align_text(hard[name], str(hard[f"{name}_text"]), hard["vocab"], all_spoken=all_spoken)
            for name in ("hoarse", "hall")
        )
        on_time = abs(np.array([word.start for word in hall.words], float) - truth) <= 10
        lost = f"{len(hoarse.unspoken)} of {len(hoarse.words)}"
        common.print_row([all_spoken, lost, f"{on_time.sum()} of {len(on_time)}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=40, help="of each kind of damage")
    args = common.set_up(parser)
    if not (folder := os.environ.get("CTC_OP_DATA")):
        print("CTC_OP_DATA is not set, so align_text's accuracy is not measured.")
        return
    damaged_texts(Path(folder), args.trials)
    damaged_lines(Path(folder), args.trials)
    hard_speech(Path(folder))


if __name__ == "__main__":
    main()
