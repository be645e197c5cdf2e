"""Train a streaming model with and without a delay penalty, and see how late it writes its labels.

Each of five labels is a noisy sound that lasts ten frames, and the model sees only the past.
"""

import torch
from torch import Tensor

from ctc_op.torch import ctc_loss, forced_align

CLASSES, LABELS = 6, 4
SOUND, PERIOD = 10, 16  # in frames; a pause follows each sound


def sounds(utterances: int) -> tuple[Tensor, Tensor]:
    """Inputs [N, CLASSES, T], and their labels [N, LABELS]."""
    labels = torch.randint(1, CLASSES, (utterances, LABELS))
    steps = torch.nn.functional.one_hot(labels, CLASSES).repeat_interleave(PERIOD, dim=1).float()
    steps[:, torch.arange(LABELS * PERIOD) % PERIOD >= SOUND] = 0
    return (steps + 0.4 * torch.randn(steps.shape)).mT, labels


def train(delay_penalty: float) -> torch.nn.Module:
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.ConstantPad1d((PERIOD - 1, 0), 0),
        torch.nn.Conv1d(CLASSES, 32, PERIOD),
        torch.nn.ReLU(),
        torch.nn.Conv1d(32, CLASSES, 1),
    )
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(300):
        inputs, labels = sounds(32)
        logits = model(inputs).permute(2, 0, 1)
        loss = ctc_loss(logits, labels, None, None, from_logits=True, delay_penalty=delay_penalty)
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
    return model


def mean_delay(model: torch.nn.Module) -> float:
    """The frames from a sound's start to its label."""
    inputs, labels = sounds(200)
    paths, _ = forced_align(model(inputs).mT.log_softmax(2), labels)
    begins = (paths != 0) & (paths.diff(prepend=paths[:, :1] * 0) != 0)
    delays = begins.nonzero()[:, 1].reshape(-1, LABELS) - PERIOD * torch.arange(LABELS)
    return delays.float().mean().item()


if __name__ == "__main__":
    for penalty in 0, 0.3:
        print(
            f"With a penalty of {penalty}, labels are {mean_delay(train(penalty)):.1f} frames late."
        )
