"""`forced_align` against torchaudio's, which takes one utterance at a time.

It needs torchaudio and a PyTorch that matches it, for which `make bench` makes an environment.
"""

from __future__ import annotations

import argparse
from functools import partial

import torch
import torchaudio

from benchmarks import common
from benchmarks.common import SHAPES, THREADS, Inputs
from ctc_op import forced_align

# torchaudio keeps a move for each state of each frame, which for an hour would take many GB.
SECONDS = {"trained, 18 s": 18, "trained, 95 s": 95, "trained, 10 min": 600}


def race(inputs: Inputs, rounds: int) -> dict[str, common.Timing]:
    """Both get the same log-probabilities, and our path must be at least as likely."""
    log_probs = torch.from_numpy(inputs.logits).log_softmax(2)
    by_utterance = log_probs.transpose(0, 1).contiguous().split(1)
    utterances = list(zip(by_utterance, torch.from_numpy(inputs.labels).split(1), strict=True))

    def theirs() -> list[tuple[torch.Tensor, torch.Tensor]]:
        return [torchaudio.functional.forced_align(*utterance) for utterance in utterances]

    ours = partial(forced_align, log_probs.numpy(), *inputs[1:], from_logits=False)
    for alignment, (_, frame_scores) in zip(ours(), theirs(), strict=True):
        total = frame_scores.double().sum().item()
        assert 1.02 * alignment.score < total <= alignment.score + 1e-6
    calls = {
        "torchaudio": theirs,
        "one": partial(ours, threads=1),
        "two": partial(ours, threads=THREADS),
    }
    return common.time_calls(calls, rounds)


def main() -> None:
    args = common.set_up(argparse.ArgumentParser(description=__doc__))
    torch.set_num_threads(THREADS)
    print(common.describe_machine("torch", "torchaudio"))
    cases = {name: common.make_inputs(SHAPES[name]) for name in ("english", "wav2vec2", "long")}
    if common.has_speech():
        cases |= {name: common.make_speech(seconds) for name, seconds in SECONDS.items()}
    common.print_header("Input", "torchaudio", "One thread", "Speed-up", "Two threads", "Speed-up")
    for name, inputs in cases.items():
        theirs, one, two = race(inputs, args.rounds).values()
        speed_ups = [f"{theirs.median / timing.median:.1f}" for timing in (one, two)]
        common.print_row([name, theirs, one, speed_ups[0], two, speed_ups[1]])


if __name__ == "__main__":
    main()
