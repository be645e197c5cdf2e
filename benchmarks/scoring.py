"""`posteriors`, `score_hypotheses` and `PrefixScorer`, each beside what people use without it."""

from __future__ import annotations

import argparse
import functools
import importlib.util
import multiprocessing
import os
import resource
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

import ctc_op.torch
from benchmarks import common
from benchmarks.common import SHAPES, THREADS, Shape

N_BEST = Shape(300, 50, 5000, 100)
BEAM, CANDIDATES = 10, 15


def print_posteriors(rounds: int) -> None:
    print(
        "\nposteriors: median ms. Filling is the time to allocate and write arrays of its result."
    )
    common.print_header("Shape", "posteriors", "loss and gradient", "filling", "beyond filling")
    for name, shape in SHAPES.items():
        inputs, size = common.make_inputs(shape), (shape.frames, shape.labels)
        calls = {
            "posteriors": functools.partial(ctc_op.posteriors, *inputs, threads=THREADS),
            "loss": functools.partial(ctc_op.ctc_loss_and_grad, *inputs, threads=THREADS),
            "filling": lambda n=shape.utterances, s=size: [np.ones(s, "f4") for _ in range(n)],
        }
        ours, loss, filling = common.time_calls(calls, rounds).values()
        ratio = (ours.median - filling.median) / loss.median
        common.print_row([name, ours, loss, filling, f"{ratio:.2f} times the loss"])


def n_best_steps(shape: Shape = N_BEST) -> dict[str, Callable[[], Any]]:
    """Each gives the scores of hypotheses with no label in common, and their sum's gradient."""
    rng = np.random.default_rng(0)
    logits = torch.from_numpy(rng.standard_normal((shape.frames, shape.classes), np.float32))
    logits.requires_grad_()
    labels = torch.from_numpy(rng.integers(1, shape.classes, (shape.utterances, shape.labels)))
    lengths = [shape.frames] * shape.utterances, [shape.labels] * shape.utterances

    def expanded() -> torch.Tensor:
        repeated = logits.log_softmax(1)[:, None].expand(-1, shape.utterances, -1)
        return -torch.nn.functional.ctc_loss(repeated, labels, *lengths, reduction="none")

    def with_gradient(scores: torch.Tensor) -> Any:
        return scores.detach(), torch.autograd.grad(scores.sum(), logits)[0]

    return {
        "score_hypotheses": lambda: with_gradient(ctc_op.torch.score_hypotheses(logits, labels)),
        "PyTorch's loss, expanded": lambda: with_gradient(expanded()),
    }


def extra_megabytes(name: str) -> float:
    """How far one step raises the peak memory of a new process, after a small step."""
    torch.set_num_threads(THREADS)
    step = n_best_steps()[name]
    n_best_steps(Shape(300, 50, 60, 2))[name]()
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    step()
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 / 1e6


def print_n_best(rounds: int) -> None:
    steps = n_best_steps()
    # A new process starts with its parent's peak, so this comes before the parent runs a step.
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        megabytes = pool.map(extra_megabytes, steps, chunksize=1)
    (ours, _), (theirs, _) = (step() for step in steps.values())
    torch.testing.assert_close(ours, theirs, rtol=1e-5, atol=0)
    size = N_BEST.frames * N_BEST.classes * 4 / 1e6
    print(f"\nScores and gradient at T, L, A, H = {tuple(N_BEST)}. One gradient is {size:.0f} MB.")
    common.print_header("", "median ms", "time over ours", "extra MB")
    timings = common.time_calls(steps, rounds)
    for (name, timing), extra in zip(timings.items(), megabytes, strict=True):
        ratio = timing.median / timings["score_hypotheses"].median
        common.print_row([name, timing, f"{ratio:.0f}", f"{extra:.0f}"])


class Step(NamedTuple):
    """One step of a beam search."""

    prefixes: list[list[int]]
    candidates: np.ndarray  # [B, C]
    kept: np.ndarray  # the pairs that go on, as indices into the flattened candidates


def plan_search(log_probs: np.ndarray, blank: int, end: int) -> list[Step]:
    """A search by prefix scores alone, for as many labels as the greedy transcript has.

    Both scorers then replay its steps, so that only their own work is timed.
    """
    scorer, steps = ctc_op.PrefixScorer(log_probs, blank=blank), []
    labels = np.setdiff1d(np.arange(log_probs.shape[1]), [blank, end])
    prefixes: list[list[int]] = [[]] * BEAM
    for length in range(len(ctc_op.greedy_decode(log_probs, blank=blank))):
        candidates = labels[np.argsort(-scorer.score(prefixes, labels))[:, :CANDIDATES]]
        scores = scorer.score(prefixes, candidates)[: BEAM if length else 1]
        kept = np.argsort(-scores.ravel())[:BEAM]
        steps.append(Step(prefixes, candidates, kept))
        prefixes = [[*prefixes[k // CANDIDATES], int(candidates.flat[k])] for k in kept]
    return steps


def our_search(log_probs: np.ndarray, blank: int, steps: list[Step]) -> list[Any]:
    scorer = ctc_op.PrefixScorer(log_probs, blank=blank, from_logits=False)
    return [(scorer.score(p, candidates), scorer.complete(p)) for p, candidates, _ in steps]


@functools.cache
def espnet_scorer() -> Any:
    """Its file needs only PyTorch, so it is loaded without the rest of ESPnet."""
    path = metadata.distribution("espnet").locate_file("espnet2/legacy/nets/ctc_prefix_score.py")
    spec = importlib.util.spec_from_file_location("ctc_prefix_score", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.CTCPrefixScoreTH


def espnet_search(log_probs: np.ndarray, blank: int, end: int, steps: list[Step]) -> list[Any]:
    frames, classes = log_probs.shape
    scorer = espnet_scorer()(torch.from_numpy(log_probs)[None], [frames], blank, end, margin=0)
    state, results = None, []
    for prefixes, candidates, kept in steps:
        started, tried = torch.tensor([[end, *p] for p in prefixes]), torch.from_numpy(candidates)
        _, state = scorer(started, state, tried)
        results.append((state[1].gather(1, tried), state[1][:, end]))
        chosen = torch.from_numpy(kept // CANDIDATES * classes + candidates.flat[kept])
        state = scorer.index_select_state(state, chosen[None])
    return results


def print_prefix_scores(rounds: int) -> None:
    print(f"\nA search at beam {BEAM} with {CANDIDATES} candidates, on one thread: median ms.")
    titles = "PrefixScorer", "ESPnet", "speed-up", "largest relative difference"
    common.print_header("Model", "T, A, steps", *titles)
    torch.set_num_threads(1)
    models = {"wav2vec2": ("speech_logits", 0, 2), "Parakeet": ("parakeet_speech", 1024, 0)}
    for name, (file, blank, end) in models.items():  # The end token is a class that is never said.
        with np.load(Path(os.environ["CTC_OP_DATA"], f"{file}.npz")) as data:
            log_probs = torch.from_numpy(data["logits_0"]).float().log_softmax(1).numpy()
        steps = plan_search(log_probs, blank, end)
        calls = {
            "ours": functools.partial(our_search, log_probs, blank, steps),
            "ESPnet": functools.partial(espnet_search, log_probs, blank, end, steps),
        }
        ours, theirs = (
            np.concatenate([np.ravel(part) for result in call() for part in result])
            for call in calls.values()
        )
        difference = (abs(ours - theirs) / np.maximum(abs(ours), 1)).max()
        assert difference < 1e-4, difference
        ours, theirs = common.time_calls(calls, rounds).values()
        cells = ours, theirs, f"{theirs.median / ours.median:.0f}", f"{difference:.1e}"
        common.print_row([name, (*log_probs.shape, len(steps)), *cells])


def main() -> None:
    args = common.set_up(argparse.ArgumentParser(description=__doc__))
    torch.set_num_threads(THREADS)
    print(common.describe_machine("torch", "espnet"), flush=True)
    print_n_best(args.rounds)
    print_posteriors(args.rounds)
    if common.has_speech():
        print_prefix_scores(args.rounds)


if __name__ == "__main__":
    main()
