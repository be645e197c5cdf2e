"""How a gap's weight matters, when only the middle half of each text is known.

Digits: the character errors of examples/partial_transcripts.py. Speech: those of a new output layer
over wav2vec2's scores, trained on 40 noisy clips and tried on 10 others. Alignment: the share of
those clips' known labels that `forced_align` starts more than a frame from where the whole text has
them.
"""

from __future__ import annotations

import argparse
import os
import statistics
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

import ctc_op.torch
from benchmarks import common
from ctc_op import LabelGraph

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import digits
import partial_transcripts

WEIGHTS = [0.05, 0.2, 0.35, 0.5, 0.7, 0.9, 1.0]
TRAINING_CLIPS, SPEECH_STEPS = 40, 400


class Clip(NamedTuple):
    logits: np.ndarray
    labels: list[int]
    known: slice  # the labels of the middle half of its words

    def target(self, loss: str, gap_weight: float) -> Any:
        if loss == "gaps":
            return LabelGraph.from_slots([..., *self.labels[self.known], ...], gap_weight)
        return self.labels if loss == "full" else self.labels[self.known]


def read_clips() -> list[Clip]:
    clips = []
    with np.load(Path(os.environ["CTC_OP_DATA"], "noisy_speech.npz")) as data:
        tokens = data["vocab"].tolist()
        for i, text in enumerate(data["texts"].tolist()):
            words = [[tokens.index(c) for c in word + "|"] for word in text.split()]
            starts, left_out = np.cumsum([0, *map(len, words)]), round(len(words) / 4)
            known = slice(starts[left_out], starts[len(words) - left_out])
            labels = [label for word in words for label in word]
            clips.append(Clip(data[f"logits_{i}"].astype(np.float32), labels, known))
    return clips


def speech_errors(clips: list[Clip], loss: str, gap_weight: float, seed: int) -> float:
    torch.manual_seed(seed)
    features = torch.nn.utils.rnn.pad_sequence([torch.from_numpy(clip.logits) for clip in clips])
    features = torch.nn.functional.layer_norm(features, features.shape[2:])
    lengths = [len(clip.logits) for clip in clips]
    training, held_out = slice(TRAINING_CLIPS), slice(TRAINING_CLIPS, None)
    targets = [clip.target(loss, gap_weight) for clip in clips[training]]

    layer = torch.nn.Linear(features.shape[2], features.shape[2])
    optimiser = torch.optim.Adam(layer.parameters(), 0.03)
    for _ in range(SPEECH_STEPS):
        optimiser.zero_grad()
        logits = layer(features[:, training])
        ctc_op.torch.ctc_loss(logits, targets, lengths[training], None, from_logits=True).backward()
        optimiser.step()
    read = ctc_op.greedy_decode(layer(features[:, held_out]), lengths[held_out])
    truths = [clip.labels for clip in clips[held_out]]
    return sum(map(digits.edit_distance, truths, read)) / sum(map(len, truths))


def misplaced_labels(clips: list[Clip], loss: str, gap_weight: float) -> float:
    is_misplaced = []
    for clip in clips:
        whole = ctc_op.forced_align(clip.logits, clip.labels).spans[clip.known]
        found = ctc_op.forced_align(clip.logits, clip.target(loss, gap_weight)).spans
        is_misplaced += [abs(a.start - b.start) > 1 for a, b in zip(whole, found, strict=True)]
    return statistics.mean(is_misplaced)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="the errors are a mean over these")
    seeds = range(parser.parse_args().seeds)
    torch.set_num_threads(1)
    if not common.has_speech():
        return
    clips = read_clips()
    common.print_header("Labels", "Digits", "Speech", "Alignment")
    for loss, weight in [("full", 0), ("plain", 0), *(("gaps", weight) for weight in WEIGHTS)]:
        rates = [
            statistics.mean(partial_transcripts.error_rate(loss, weight, 1200, s) for s in seeds),
            statistics.mean(speech_errors(clips, loss, weight, seed) for seed in seeds),
            0 if loss == "full" else misplaced_labels(clips, loss, weight),
        ]
        common.print_row([f"gaps of {weight}" if weight else loss, *(f"{r:.1%}" for r in rates)])


if __name__ == "__main__":
    main()
