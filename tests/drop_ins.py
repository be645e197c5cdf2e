"""Each adapter as a function from a `Problem` to `(costs, gradients)`, time first.

`weights` is the adjoint of the costs. Each function imports its own framework.
"""

import ml_dtypes
import numpy as np

from tests.contract import random_problem

DTYPES = [np.float32, np.float64, np.float16, ml_dtypes.bfloat16]
# Either side of where the gradient moves from the forward pass to the backward pass.
ALPHABETS = [7, 300]


def feasible_problem(classes=7, **options):
    """A ragged batch that every original accepts: no utterance lacks frames or labels."""
    problem = random_problem(24, 5, classes, 4, ragged=False, **options)
    problem.frame_counts[:], problem.label_counts[:] = [24, 11, 19, 15], [5, 3, 1, 4]
    return problem


def transcripts(problem):
    return problem.labels, problem.frame_counts, problem.label_counts


def to_torch(array, requires_grad=False):
    import torch

    if array.dtype == ml_dtypes.bfloat16:
        tensor = torch.tensor(array.astype(np.float32)).bfloat16()
    else:
        tensor = torch.tensor(array)
    return tensor.requires_grad_(requires_grad)


def torch_arguments(problem, device="cpu"):
    scores = to_torch(problem.scores).to(device).requires_grad_()
    return scores, *(to_torch(array).to(device) for array in transcripts(problem))


def through_torch(problem, weights=None, device="cpu"):
    import torch

    from ctc_op.torch import ctc_loss

    scores, *rest = torch_arguments(problem, device)
    options = problem.blank, "none", problem.zero_infinity
    costs = ctc_loss(
        scores,
        *rest,
        *options,
        from_logits=problem.from_logits,
        unnormalized=problem.unnormalized,
        delay_penalty=problem.delay_penalty,
    )
    costs.backward(torch.ones_like(costs) if weights is None else to_torch(weights).to(device))
    assert scores.grad.dtype == scores.dtype
    gradients = scores.grad.double().numpy(force=True).astype(problem.scores.dtype)
    return costs.numpy(force=True), gradients


def optax_arguments(problem):
    frames, room = len(problem.scores), problem.labels.shape[1]
    return (
        problem.scores.transpose(1, 0, 2),
        (np.arange(frames) >= problem.frame_counts[:, None]).astype(np.float32),
        problem.labels,
        (np.arange(room) >= problem.label_counts[:, None]).astype(np.float32),
    )


def jax_x64(is_on=True):
    """A context in which JAX has float64, in any version."""
    import jax.experimental

    return (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64(is_on)


def through_jax(problem, weights=None):
    import jax

    from ctc_op.jax import ctc_loss

    logits, *rest = optax_arguments(problem)
    options = {"blank_id": problem.blank, "log_epsilon": 0 if problem.zero_infinity else -np.inf}
    options["delay_penalty"] = problem.delay_penalty
    with jax_x64(logits.dtype == np.float64):
        costs, pull_back = jax.vjp(lambda x: ctc_loss(x, *rest, **options), logits)
        (gradients,) = pull_back(np.ones_like(costs) if weights is None else weights)
    return np.asarray(costs), np.asarray(gradients).transpose(1, 0, 2)


def paddle_arguments(problem):
    import paddle

    scores = paddle.to_tensor(problem.scores.astype(np.float64)).astype(problem.scores.dtype.name)
    scores.stop_gradient = False
    return scores, *map(paddle.to_tensor, transcripts(problem))


def through_paddle(problem, weights=None):
    import paddle

    from ctc_op.paddle import ctc_loss

    scores, *rest = paddle_arguments(problem)
    costs = ctc_loss(
        scores,
        *rest,
        problem.blank,
        "none",
        zero_infinity=problem.zero_infinity,
        delay_penalty=problem.delay_penalty,
    )
    costs.backward(paddle.ones_like(costs) if weights is None else paddle.to_tensor(weights))
    assert scores.grad.dtype == scores.dtype
    return costs.numpy(), scores.grad.astype("float64").numpy().astype(problem.scores.dtype)
