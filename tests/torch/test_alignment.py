"""ctc_op.torch.forced_align, the drop-in for torchaudio's."""

import itertools

import numpy as np
import pytest

from tests.contract import REFUSALS, random_problem
from tests.drop_ins import DTYPES, feasible_problem, torch_arguments

torch = pytest.importorskip("torch")

from ctc_op.torch import forced_align  # noqa: E402
from tests.torch.other_device import Traffic, lazy_device  # noqa: E402


def arguments(problem):
    scores, *rest = torch_arguments(problem)
    return scores.detach().transpose(0, 1), *rest


def best_of_all_paths(log_probs, labels, blank):
    frames, classes = log_probs.shape
    spelling = [
        path
        for path in itertools.product(range(classes), repeat=frames)
        if [c for c, _ in itertools.groupby(path) if c != blank] == labels
    ]
    return list(max(spelling, key=lambda path: log_probs[range(frames), path].sum()))


@pytest.mark.parametrize("blank", [0, 2, -1])
def test_each_utterance_gets_the_best_of_all_paths_and_blanks_after_it(blank):
    problem = random_problem(6, 3, 4, 5, blank=blank)
    log_probs, *rest = arguments(problem)
    for n, frames in enumerate(problem.frame_counts):
        log_probs[n, frames:] = np.nan
    paths, scores = forced_align(log_probs, *rest, blank)
    for n, (frames, count) in enumerate(zip(*map(torch.Tensor.tolist, rest[1:]), strict=True)):
        live, labels = log_probs[n, :frames].numpy(), problem.labels[n, :count].tolist()
        best = best_of_all_paths(live, labels, blank % 4)
        assert paths[n].tolist() == best + [blank % 4] * (6 - frames)
        assert scores[n].tolist() == live[range(frames), best].tolist() + [0] * (6 - frames)


@pytest.mark.parametrize("integer", [torch.int32, torch.int64])
@pytest.mark.parametrize("dtype", DTYPES)
def test_the_results_have_the_dtypes_of_the_targets_and_of_the_scores(dtype, integer):
    log_probs, targets, *_ = arguments(feasible_problem().astype(dtype))
    paths, scores = forced_align(log_probs[:1], targets[:1].to(integer))
    assert (paths.dtype, paths.shape) == (integer, (1, 24))
    assert (scores.dtype, scores.shape) == (log_probs.dtype, (1, 24))


def test_one_utterance_needs_no_batch_axis_and_an_empty_batch_is_empty():
    log_probs, targets, *_ = arguments(feasible_problem())
    expected = [x[2] for x in forced_align(log_probs, targets)]
    torch.testing.assert_close(list(forced_align(log_probs[2], targets[2].tolist())), expected)
    assert [x.shape for x in forced_align(log_probs[:0], targets[:0])] == [(0, 24)] * 2


def test_the_scores_pass_a_gradient_to_the_paths_live_frames():
    log_probs, *rest = arguments(feasible_problem())
    paths, scores = forced_align(log_probs.requires_grad_(), *rest)
    scores.sum().backward()
    is_live = torch.arange(24) < rest[1][:, None]
    assert torch.equal(log_probs.grad, torch.eye(7)[paths] * is_live[..., None])


@pytest.mark.parametrize("device", [lambda: "cpu", lazy_device], ids=["cpu", "lazy"])
@pytest.mark.parametrize(
    ("where", "value", "frames", "pattern"),
    [
        ((1, 0, 0), 0, 3, "targets length is too long for CTC: utterance 1 has 3 .* needs 4"),
        ((1, 4, 299), np.nan, 11, "utterance 1 has NaN"),
        ((1, 4, 299), np.inf, 11, r"utterance 1 has NaN or \+inf"),
        (np.s_[1, :, 9], -np.inf, 11, "every path of utterance 1 crosses"),
    ],
)
def test_an_utterance_with_no_path_is_named_in_an_error(where, value, frames, pattern, device):
    log_probs, targets, frame_counts, label_counts = arguments(feasible_problem(300))
    log_probs[where], targets[1, :3], frame_counts[1] = value, torch.tensor([5, 9, 9]), frames
    with pytest.raises(RuntimeError, match=pattern):
        forced_align(log_probs.to(device()), targets, frame_counts, label_counts)


@pytest.mark.parametrize("name", REFUSALS)
def test_a_refusal_is_both_of_torchaudios_kinds_of_error(name):
    problem, _, pattern = REFUSALS[name]
    with pytest.raises(ValueError, match=pattern) as refusal:
        forced_align(*arguments(problem), problem.blank)
    assert isinstance(refusal.value, RuntimeError)


def test_time_first_scores_are_refused_with_a_hint():
    with pytest.raises(ValueError, match="swapping its first two axes would fit"):
        forced_align(*torch_arguments(feasible_problem()))


@pytest.mark.parametrize("classes", [7, 5000])
def test_another_device_gives_the_same_and_moves_few_bytes_of_a_large_alphabet(classes):
    on_cpu = arguments(feasible_problem(classes, blank=3))
    on_device = [x.to(lazy_device()) for x in on_cpu]
    with Traffic() as traffic:
        results = forced_align(*on_device, 3)
    assert {x.device.type for x in results} == {"lazy"}
    assert 0 < traffic.bytes < 6000
    torch.testing.assert_close([x.cpu() for x in results], list(forced_align(*on_cpu, 3)))


def test_it_can_be_compiled_and_mapped():
    log_probs, *rest = arguments(feasible_problem())
    expected = forced_align(log_probs, *rest)
    compiled = torch.compile(forced_align, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(log_probs, *rest), expected)
    torch.testing.assert_close(torch.vmap(forced_align)(log_probs, *rest), expected)


@pytest.mark.parametrize("device", [lambda: "cpu", lazy_device], ids=["cpu", "lazy"])
@pytest.mark.parametrize("classes", [7, 300])
def test_probabilities_are_refused_and_their_logarithms_are_not(classes, device, recwarn):
    logits, *rest = arguments(feasible_problem(classes))
    forced_align(logits.log_softmax(2).to(device()), *rest)
    assert not recwarn
    with pytest.raises(ValueError, match=r"^log_probs holds probabilities"):
        forced_align(logits.softmax(2).to(device()), *rest)
