"""Whole training steps of three typical models, with PyTorch's loss and with ours.

A step is the forward pass, the loss, the backward pass and Adam's update. What a faster loss gains
depends on how much of that the loss was.
"""

from __future__ import annotations

import argparse
import functools
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

import ctc_op.torch
from benchmarks import common
from benchmarks.common import THREADS, Shape


class Recurrent(nn.Module):
    """Convolutions, then an LSTM over the last of their axes."""

    def __init__(self, convolutions: list[nn.Module], lstm: nn.LSTM, classes: int) -> None:
        super().__init__()
        self.convolutions, self.lstm = nn.Sequential(*convolutions), lstm
        self.output = nn.Linear(lstm.hidden_size * (1 + lstm.bidirectional), classes)

    def forward(self, inputs: Tensor) -> Tensor:
        frames = self.convolutions(inputs).flatten(1, -2).permute(2, 0, 1)
        return self.output(self.lstm(frames)[0])


def crnn(classes: int) -> nn.Module:
    """After Shi, Bai and Yao, 2015, for lines of text that are 32 pixels high."""
    layers: list[nn.Module] = []
    widths, pools = [1, 64, 128, 256, 256, 512], [(2, 2), (2, 2), (2, 1), (2, 1), (2, 1)]
    for taken, given, pool in zip(widths, widths[1:], pools, strict=False):
        layers += [nn.Conv2d(taken, given, 3, padding=1), nn.BatchNorm2d(given), nn.ReLU()]
        layers.append(nn.MaxPool2d(pool))
    return Recurrent(layers, nn.LSTM(512, 256, 2, bidirectional=True), classes)


def basecaller(classes: int) -> nn.Module:
    """A small network that reads a nanopore's signal as four bases."""
    layers = [nn.Conv1d(1, 16, 5, padding=2), nn.SiLU(), nn.Conv1d(16, 96, 19, 5, 9), nn.SiLU()]
    return Recurrent(layers, nn.LSTM(96, 96, 5), classes)


class ConformerBlock(nn.Module):
    """After Gulati et al., 2020. It takes and gives [T, N, width]."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.feed_forwards = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width),
                nn.Linear(width, 4 * width),
                nn.SiLU(),
                nn.Linear(4 * width, width),
            )
            for _ in range(2)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.attention = nn.MultiheadAttention(width, 4)
        self.convolution = nn.Sequential(
            nn.Conv1d(width, 2 * width, 1),
            nn.GLU(1),
            nn.Conv1d(width, width, 31, padding=15, groups=width),
            nn.BatchNorm1d(width),
            nn.SiLU(),
            nn.Conv1d(width, width, 1),
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.feed_forwards[0](x) / 2
        query = self.norms[0](x)
        x = x + self.attention(query, query, query, need_weights=False)[0]
        x = x + self.convolution(self.norms[1](x).permute(1, 2, 0)).permute(2, 0, 1)
        return self.norms[2](x + self.feed_forwards[1](x) / 2)


def conformer(classes: int) -> nn.Module:
    """It takes four stacked frames of 80 mel bands at a time."""
    blocks = [ConformerBlock(144) for _ in range(8)]
    return nn.Sequential(nn.Linear(320, 144), *blocks, nn.Linear(144, classes))


class Task(NamedTuple):
    model: Callable[[int], nn.Module]
    inputs: tuple[int, ...]  # their shape
    scores: Shape


TASKS = {
    "CRNN for text lines": Task(crnn, (16, 1, 32, 256), Shape(64, 20, 97, 16)),
    "Conformer with 5,000 subwords": Task(conformer, (250, 8, 320), Shape(250, 40, 5000, 8)),
    "Nanopore basecaller": Task(basecaller, (16, 1, 4000), Shape(800, 400, 5, 16)),
}


def steps(task: Task) -> dict[str, Callable[[], object]]:
    torch.manual_seed(0)
    model, inputs = task.model(task.scores.classes), torch.randn(task.inputs)
    # With a rate of 0 the work is the same, and every contender sees the same untrained scores.
    optimiser = torch.optim.Adam(model.parameters(), lr=0)
    rest = [*map(torch.from_numpy, common.make_inputs(task.scores)[1:])]
    losses = {
        "PyTorch": lambda logits: functional.ctc_loss(logits.log_softmax(2), *rest),
        "one import": lambda logits: ctc_op.torch.ctc_loss(logits.log_softmax(2), *rest),
        "from_logits": lambda logits: ctc_op.torch.ctc_loss(logits, *rest, from_logits=True),
    }

    def step(loss: Callable[[Tensor], Tensor]) -> None:
        optimiser.zero_grad()
        loss(model(inputs)).backward()
        optimiser.step()

    return {name: functools.partial(step, loss) for name, loss in losses.items()}


def main() -> None:
    args = common.set_up(argparse.ArgumentParser(description=__doc__), rounds=15)
    torch.set_num_threads(THREADS)
    print(common.describe_machine("torch"))
    common.print_header("Model", "T, L, A, N", "PyTorch's loss, ms", "One import", "from_logits")
    for name, task in TASKS.items():
        theirs, *ours = common.time_calls(steps(task), args.rounds).values()
        speed_ups = [f"{theirs.median / timing.median:.2f}" for timing in ours]
        common.print_row([name, ", ".join(map(str, task.scores)), theirs, *speed_ups])


if __name__ == "__main__":
    main()
