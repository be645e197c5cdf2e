"""Train the recogniser of digits.py when only the middle half of each text is known.

A `LabelGraph` puts a gap before and after the known digits. Compare with `--loss plain`, which
takes them for the whole text, and `--loss full`, which is given every digit.
"""

from __future__ import annotations

import argparse
from typing import Any

import numpy as np
import torch
from digits import BLANK, HEIGHT, HIDDEN, WINDOW, edit_distance, make_strips, spell
from sklearn.datasets import load_digits
from tqdm import trange

from ctc_op import LabelGraph, greedy_decode
from ctc_op.torch import ctc_loss

LEARNING_RATE = 0.01


def target_of(text: np.ndarray, loss: str, gap_weight: float) -> Any:
    if loss == "full":
        return text
    known = len(text) - len(text) // 2
    first = (len(text) - known) // 2
    middle = text[first : first + known]
    return middle if loss == "plain" else LabelGraph.from_slots([..., *middle, ...], gap_weight)


def error_rate(loss: str, gap_weight: float, steps: int, seed: int) -> float:
    """Train a model, and measure its character errors on whole strips of images never seen."""
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    data = load_digits()
    images, split = data.images / 16, len(data.images) * 4 // 5
    model = torch.nn.Sequential(
        torch.nn.Linear(HEIGHT * WINDOW, HIDDEN),
        torch.nn.ReLU(),
        torch.nn.Linear(HIDDEN, BLANK + 1),
    )
    optimiser = torch.optim.Adam(model.parameters(), LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    for _ in trange(steps, desc="training", unit="step", disable=None):
        strips = make_strips(images[:split], data.target[:split], rng)
        targets = [target_of(text, loss, gap_weight) for text in strips.texts]
        logits = model(torch.tensor(strips.windows))
        optimiser.zero_grad()
        ctc_loss(logits, targets, strips.widths, None, blank=BLANK, from_logits=True).backward()
        optimiser.step()
        schedule.step()

    errors = characters = 0
    for _ in range(16):
        strips = make_strips(images[split:], data.target[split:], rng)
        read = greedy_decode(model(torch.tensor(strips.windows)), strips.widths, blank=BLANK)
        errors += sum(map(edit_distance, map(spell, strips.texts), map(spell, read)))
        characters += sum(map(len, strips.texts))
    return errors / characters


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loss", choices=["gaps", "plain", "full"], default="gaps")
    parser.add_argument("--gap-weight", type=float, default=0.5)
    parser.add_argument("--steps", type=int, default=1200)
    parser.add_argument("--seed", type=int, default=0)
    print(f"Character error rate: {error_rate(**vars(parser.parse_args())):.1%}")


if __name__ == "__main__":
    main()
