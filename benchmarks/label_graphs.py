"""The loss and gradient over label graphs, through PyTorch.

Every fifth slot has two alternatives. RETURNN's `fast_baum_welch` gets the same graphs as automata,
which are built beforehand, and its results are checked against ours. The plain losses get each
slot's first alternative.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from returnn.torch.util.native_op import fast_baum_welch

import ctc_op.torch
from benchmarks import common
from benchmarks.common import THREADS, Shape
from ctc_op import LabelGraph

SHAPES = [Shape(400, 110, 32, 16), Shape(400, 110, 1024, 16), Shape(2000, 400, 32, 2)]

Slots = list[Any]


def slots_of(labels: list[int], classes: int) -> Slots:
    return [
        [(label,), (label % (classes - 1) + 1,)] if i % 5 == 4 else label
        for i, label in enumerate(labels)
    ]


def automata_of(batch: list[Slots]) -> dict[str, torch.Tensor]:
    """RETURNN's form: edges of (source, target, class, utterance), which each take one frame."""
    edges, bounds, count = [], [], 0
    for n, slots in enumerate(batch):
        start = blank = count  # the state in which a path waits before the next slot
        before: dict[int, int] = {}  # the state of each label of the last slot
        for slot in slots:
            labels = [slot] if isinstance(slot, int) else [label for (label,) in slot]
            states = {label: count + 1 + i for i, label in enumerate(labels)}
            count += len(labels) + 1
            edges.append((blank, blank, 0, n))
            for label, state in states.items():
                sources = [blank, state, *(s for other, s in before.items() if other != label)]
                edges += [(source, state, label, n) for source in sources]
                edges.append((state, count, 0, n))
            blank, before = count, states
        edges.append((blank, blank, 0, n))
        # There may be only one final state, so each edge that could be a path's last has a copy.
        count += 1
        finals = {blank, *before.values()}
        edges += [(source, count, c, n) for source, target, c, _ in edges if target in finals]
        bounds.append((start, count))
        count += 1
    return {
        "edges": torch.tensor(edges, dtype=torch.int32).T.contiguous(),
        "weights": torch.zeros(len(edges)),
        "start_end_states": torch.tensor(bounds, dtype=torch.int32).T.contiguous(),
    }


def steps_of(shape: Shape) -> dict[str, Callable[[], Any]]:
    """Each gives the summed loss and the gradient of the logits, except the last."""
    inputs = common.make_inputs(shape)
    logits = torch.from_numpy(inputs.logits).requires_grad_()
    labels, frames, counts = (torch.from_numpy(array).long() for array in inputs[1:])
    batch = [slots_of(row, shape.classes) for row in inputs.labels.tolist()]
    graphs, automata = [LabelGraph.from_slots(slots) for slots in batch], automata_of(batch)
    mask = torch.ones(logits.shape[:2])

    def step(function: Callable[..., torch.Tensor], targets: Any, lengths: Any) -> Any:
        loss = function(logits.log_softmax(-1), targets, frames, lengths, reduction="sum")
        return loss.detach(), torch.autograd.grad(loss, logits)[0]

    def returnn() -> Any:
        log_probs = logits.detach().log_softmax(-1)
        occupancies, costs = fast_baum_welch(am_scores=-log_probs, seq_mask=mask, **automata)
        return costs[0].sum(), log_probs.exp() - (-occupancies).exp()

    return {
        "graphs": lambda: step(ctc_op.torch.ctc_loss, graphs, None),
        "our plain loss": lambda: step(ctc_op.torch.ctc_loss, labels, counts),
        "PyTorch's plain loss": lambda: step(torch.nn.functional.ctc_loss, labels, counts),
        "RETURNN": returnn,
        "building the graphs": lambda: [LabelGraph.from_slots(slots) for slots in batch],
    }


def main() -> None:
    args = common.set_up(argparse.ArgumentParser(description=__doc__))
    torch.set_num_threads(THREADS)
    print(common.describe_machine("torch", "returnn"), flush=True)
    print("\nMedian ms, and in brackets the time over that of the graphs' loss and gradient.")
    for shape in SHAPES:
        steps = steps_of(shape)
        if shape == SHAPES[0]:
            common.print_header("T, L, A, N", *steps, "largest difference from RETURNN")
        (loss, gradient), (their_loss, their_gradient) = steps["graphs"](), steps["RETURNN"]()
        np.testing.assert_allclose(loss, their_loss, rtol=1e-4)
        timings = common.time_calls(steps, args.rounds)
        cells = [
            f"{each} ({each.median / timings['graphs'].median:.3g})" for each in timings.values()
        ]
        common.print_row([tuple(shape), *cells, f"{(gradient - their_gradient).abs().max():.1e}"])


if __name__ == "__main__":
    main()
