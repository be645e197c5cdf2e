"""ctc_op.torch beside the functions that it replaces."""

import inspect
import pickle
from dataclasses import replace

import numpy as np
import pytest

from tests.contract import TWO_FRAMES, assert_same_bits, single
from tests.drop_ins import (
    ALPHABETS,
    feasible_problem,
    through_torch,
    torch_arguments,
)
from tests.front_ends import through_numpy, through_warpctc

torch = pytest.importorskip("torch")

from ctc_op.torch import CTCLoss, WarpCTCLoss, ctc_loss  # noqa: E402

original = torch.nn.functional.ctc_loss
REDUCTIONS = ["none", "mean", "sum"]


def loss_and_gradient(function, logits, *arguments, **options):
    """The loss of the logits' log-softmax, and the gradient of a nonlinear function of it."""
    loss = function(logits.log_softmax(-1), *arguments, **options)
    return loss, *torch.autograd.grad(loss.sqrt().sum(), logits)


def assert_matches_the_original(*arguments, **options):
    torch.testing.assert_close(
        loss_and_gradient(ctc_loss, *arguments, **options),
        loss_and_gradient(original, *arguments, **options),
        rtol=1e-9,
        atol=1e-9,
    )


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("flat", [False, True], ids=["padded", "flat"])
@pytest.mark.parametrize("lengths", [torch.int64, torch.int32, list, tuple])
@pytest.mark.parametrize(("classes", "blank"), [(7, 0), (300, 299)])
def test_it_matches_pytorch(reduction, flat, lengths, classes, blank):
    problem = feasible_problem(classes, blank=blank).astype(np.float64)
    problem.label_counts[2] = 0
    logits, targets, *counts = torch_arguments(problem)
    targets = torch.tensor(problem.flat_labels, dtype=torch.int32) if flat else targets
    counts = [lengths(x.tolist()) if callable(lengths) else x.to(lengths) for x in counts]
    assert_matches_the_original(logits, targets, *counts, blank, reduction)


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("form", [torch.tensor, lambda n: (n,)], ids=["scalar", "tuple"])
def test_one_utterance_needs_no_batch_axis(reduction, form):
    logits, targets, *_ = torch_arguments(feasible_problem().astype(np.float64))
    assert_matches_the_original(logits[:, 0], targets[0], form(20), form(5), reduction=reduction)


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_a_zeroed_loss_still_counts_in_the_mean(reduction):
    problem = feasible_problem().astype(np.float64)
    problem.frame_counts[1] = 2
    logits, *rest = torch_arguments(problem)
    ours, theirs = (
        f(logits.log_softmax(-1), *rest, 0, reduction, True) for f in (ctc_loss, original)
    )
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(x.sum(), logits) for x in (ours, theirs)))


def test_unnormalised_scores_give_pytorchs_loss():
    arguments = torch_arguments(feasible_problem().astype(np.float64))
    torch.testing.assert_close(ctc_loss(*arguments, unnormalized=True), original(*arguments))


@pytest.mark.parametrize("from_logits", [False, True])
def test_the_two_frame_example(from_logits):
    scores, *rest = torch_arguments(single(TWO_FRAMES, [1, 2]))
    scores = scores if from_logits else scores.log_softmax(-1)
    loss = ctc_loss(scores, *rest, reduction="sum", from_logits=from_logits)
    assert loss.item() == pytest.approx(2.4628584, abs=3e-7)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (ctc_loss, original),
        (CTCLoss, torch.nn.CTCLoss),
        (CTCLoss.forward, torch.nn.CTCLoss.forward),
    ],
)
def test_the_signature_starts_with_pytorchs(ours, theirs):
    ours, theirs = (
        [(p.name, p.default, p.kind) for p in inspect.signature(f).parameters.values()]
        for f in (ours, theirs)
    )
    assert ours[: len(theirs)] == theirs


def test_the_module_can_be_subclassed_pickled_and_called_by_keyword():
    def with_blank_last(base):
        class Loss(base):
            def __init__(self, classes):
                super().__init__(blank=classes - 1, reduction="none", zero_infinity=True)

            def forward(self, log_probs, **others):
                loss = super().forward(log_probs=log_probs, **others)
                loss[0] *= 3
                return loss

        return Loss(7)

    logits, *rest = torch_arguments(feasible_problem(blank=6).astype(np.float64))
    keywords = dict(zip(["targets", "input_lengths", "target_lengths"], rest, strict=True))
    costs = [
        with_blank_last(base)(logits.log_softmax(-1), **keywords)
        for base in (CTCLoss, torch.nn.CTCLoss)
    ]
    torch.testing.assert_close(*costs)
    expected = original(logits.log_softmax(-1), *rest, 6, "none") @ logits.new_tensor([3, 1, 1, 1])
    torch.testing.assert_close(
        *(torch.autograd.grad(x, logits) for x in (costs[0].sum(), expected))
    )

    module = pickle.loads(pickle.dumps(CTCLoss(6, from_logits=True, batch_first=True)))
    torch.testing.assert_close(
        module(logits.transpose(0, 1), *rest), original(logits.log_softmax(-1), *rest, 6)
    )


@pytest.mark.parametrize("classes", ALPHABETS)
@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("layout", [(0, 1, 2), (1, 0, 2), (1, 2, 0), "every other"], ids=str)
def test_every_layout_gives_the_same_bits(layout, batch_first, classes):
    problem = feasible_problem(classes)
    logits, *rest = torch_arguments(problem)
    if layout == "every other":
        scores = logits.repeat_interleave(2, 0)[::2]
    else:
        scores = logits.permute(layout).contiguous().permute(*np.argsort(layout))
    scores = scores.transpose(0, 1) if batch_first else scores
    costs = ctc_loss(scores, *rest, reduction="none", from_logits=True, batch_first=batch_first)
    (costs * torch.tensor([1, 2, 4, 8])).sum().backward()
    gradient = logits.grad / torch.tensor([[1], [2], [4], [8]])
    assert_same_bits([costs.numpy(force=True), gradient.numpy()], through_numpy(problem))


FORMS = {
    "lists of labels": lambda y, t, n: (
        [r[:k].tolist() for r, k in zip(y, n, strict=True)],
        t,
        None,
    ),
    "a list of tensors": lambda y, t, n: (list(y), t, n),
    "NumPy": lambda y, t, n: (y.numpy()[:, ::-1].copy()[:, ::-1], t.numpy(), n.numpy()),
    "floats": lambda y, t, n: (y.float(), t.double(), n.half()),
    "bytes": lambda y, t, n: (y.byte(), t.byte(), n.byte()),
    "a column and a row": lambda y, t, n: (y, t[:, None], n[None]),
    "lists of scalar tensors": lambda y, t, n: (y, list(t), list(n)),
    "strided": lambda y, t, n: (y.T.contiguous().T, *torch.stack([t, n], 1).T),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_labels_and_lengths_gives_the_same_mean(form):
    logits, *rest = torch_arguments(feasible_problem())
    scores = logits.log_softmax(2)
    assert torch.equal(ctc_loss(scores, *FORMS[form](*rest)), ctc_loss(scores, *rest))


def test_lengths_of_none_are_everything():
    logits, targets, *_ = torch_arguments(feasible_problem())
    for loss in CTCLoss(from_logits=True), WarpCTCLoss(length_average=True):
        assert torch.equal(
            loss(logits, targets, None, None), loss(logits, targets, [24] * 4, [5] * 4)
        )


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        ({"reduction": "average"}, ValueError, "reduction must be .* not 'average'"),
        ({"log_probs": np.zeros((24, 4, 7))}, TypeError, "log_probs must be a tensor, not ndarray"),
        ({"log_probs": torch.zeros(24, 4, 7).long()}, TypeError, "log_probs must be .* not int64"),
        ({"log_probs": torch.zeros(7)}, ValueError, r"log_probs must have three axes.*\(7,\)"),
        ({"log_probs": torch.zeros(4, 24, 7)}, ValueError, "input_lengths .* check batch_first"),
        ({"targets": torch.ones(4, 5, 1)}, ValueError, "targets must be padded"),
        ({"targets": [[1.5] * 5] * 4}, ValueError, r"targets: utterance 0 has 1\.5"),
        ({"targets": ["abc"] * 4, "target_lengths": None}, ValueError, "targets: utterance 0"),
        ({"input_lengths": [24, 24]}, ValueError, "input_lengths is for 2 utterances"),
        ({"target_lengths": [1, 1, 1, 0.5]}, ValueError, r"target_lengths: utterance 3 has 0\.5"),
        ({"blank": 0.5}, TypeError, "blank must be an integer"),
    ],
)
def test_a_refusal_is_a_runtime_error_too(change, kind, message):
    names = ["log_probs", "targets", "input_lengths", "target_lengths"]
    arguments = dict(zip(names, torch_arguments(feasible_problem()), strict=True))
    with pytest.raises(kind, match=message) as refusal:
        ctc_loss(**arguments | change)
    assert isinstance(refusal.value, RuntimeError)


@pytest.mark.parametrize(
    ("options", "divisor"),
    [
        ({}, 1),
        ({"size_average": True}, 4),
        ({"length_average": True}, 60),
        ({"size_average": True, "length_average": True}, 60),
    ],
)
@pytest.mark.parametrize("label_dtype", [torch.int32, torch.int64])
def test_warpctcloss_is_the_c_interface_summed(options, divisor, label_dtype):
    problem = feasible_problem(blank=3)
    problem.frame_counts[1] = 2  # too short
    costs, gradients = through_warpctc(problem)
    acts, _, *counts = torch_arguments(problem)
    labels = torch.tensor(problem.flat_labels, dtype=label_dtype)
    loss = WarpCTCLoss(3, **options)(acts, labels, *counts)
    torch.testing.assert_close(loss, torch.tensor([costs.sum()]) / divisor)
    (-2 * loss).backward(retain_graph=True)
    (3 * loss).backward()
    torch.testing.assert_close(acts.grad, torch.tensor(gradients / divisor))


def test_warpctcloss_uses_its_own_names_in_a_refusal():
    acts, labels, act_lens, label_lens = torch_arguments(feasible_problem())
    with pytest.raises(RuntimeError, match=r"^act_lens: utterance 0 has length 25.* acts"):
        WarpCTCLoss()(acts, labels, act_lens + 1, label_lens)


def test_an_impossible_target_leaves_the_others_gradients_alone():
    problem = feasible_problem()
    impossible = replace(problem, frame_counts=np.array([24, 2, 19, 15]))
    costs, gradients = through_torch(impossible)
    assert costs[1] == np.inf
    assert not gradients[:, 1].any()
    np.testing.assert_array_equal(gradients[:, 2:], through_torch(problem)[1][:, 2:])
