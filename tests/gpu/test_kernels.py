"""The kernels against the reference at every boundary of their geometry."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from ml_dtypes import bfloat16

from ctc_op._core.inputs import make_batch
from ctc_op._core.options import Options
from ctc_op._core.views import CUDA, View
from tests.contract import assert_accurate, assert_same_bits, random_problem, single
from tests.front_ends import through_graph, through_numpy
from tests.gpu.figures import workspace_bytes
from tests.gpu.front_ends import Resident, through_cuda, through_warpctc

pytestmark = pytest.mark.gpu

DTYPES = [np.float32, np.float64, np.float16, bfloat16]


@pytest.mark.parametrize("from_logits", [True, False])
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(37, 11, 6, 35), (90, 40, 1100, 3), (400, 270, 40, 2)], ids=str)
def test_every_dtype_is_accurate(shape, dtype, from_logits, runtime):
    problem = random_problem(*shape, blank=-1, from_logits=from_logits).astype(dtype)
    assert_accurate(problem, *through_cuda(runtime, problem))


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_falls_back_on_doubles(dtype, runtime):
    problem = random_problem(210, 140, 3, 2)
    problem.scores[:, 0, 1] = -6e4
    problem = problem.astype(dtype)
    assert problem.reference[0][0] > 2**21
    assert_accurate(problem, *through_cuda(runtime, problem))


@pytest.mark.parametrize(
    "classes", [2, 31, 32, 33, 128, 129, 1023, 1024, 1025, 24576, 24577, 40000]
)
def test_rows_of_every_length_are_accurate(classes, runtime):
    problem = random_problem(9, 3, classes, 2)
    problem.scores[0, 0, -1] = 9  # a peak in the last stretch
    assert_accurate(problem, *through_cuda(runtime, problem))


@pytest.mark.parametrize("classes", [511, 513, 6144, 6145])
def test_rows_of_doubles_are_accurate(classes, runtime):
    problem = random_problem(5, 2, classes, 2).astype(np.float64)
    assert_accurate(problem, *through_cuda(runtime, problem))


@pytest.mark.parametrize("labels", [0, 1, 31, 32, 33, 64, 255, 256, 257, 512, 2000])
def test_labels_of_every_length_are_accurate(labels, runtime):
    problem = random_problem(labels * 5 // 4 + 6, labels, 300, 1)
    assert_accurate(problem, *through_cuda(runtime, problem))


def test_every_small_number_of_frames_and_labels_is_accurate(runtime):
    frames, labels = np.indices((35, 19)).reshape(2, -1)
    problem = random_problem(34, 18, 4, len(frames), ragged=False)
    problem.frame_counts, problem.label_counts = frames, labels
    assert_accurate(problem, *through_cuda(runtime, problem, labels=problem.flat_labels))


@pytest.mark.parametrize("from_logits", [True, False])
@pytest.mark.parametrize("mask", [-np.inf, -1e4, -3e6])
def test_random_masks_send_each_utterance_its_own_way(mask, from_logits, runtime, rng):
    problem = random_problem(70, 40, 6, 60, from_logits=from_logits)
    problem.scores[rng.random(problem.scores.shape) < rng.uniform(0, 0.3, (60, 1))] = mask
    assert_accurate(problem, *through_cuda(runtime, problem))


def test_a_single_path_gets_all_the_occupancy(runtime):
    problem = random_problem(300, 300, 301, 1, from_logits=False)
    problem.labels[0], problem.label_counts[0] = np.arange(1, 301), 300
    np.testing.assert_array_equal(through_cuda(runtime, problem)[1][:, 0], -np.eye(301)[1:])


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_half_precision_is_rounded_once_after_the_weights(dtype, runtime):
    problem = random_problem(60, 9, 40, 3)
    problem.scores *= 6
    problem, weights = problem.astype(dtype), np.array([1024, -0.3, 0])
    gradients = through_cuda(runtime, problem, weights=weights)[1]
    in_floats = through_cuda(runtime, problem.astype(np.float32), weights=weights)[1]
    assert_same_bits([gradients], [in_floats.astype(dtype)])
    expected = problem.reference[1] * weights[:, None]
    assert (np.abs(in_floats - expected) <= 1e-5 * np.abs(weights[:, None])).all()


@pytest.mark.parametrize("dtype", DTYPES)
def test_real_speech_is_accurate(dtype, speech, runtime):
    for i in range(len(speech["losses"])):
        logits, labels = speech[f"logits_{i}"], speech[f"labels_{i}"]
        problem = single(logits, labels).astype(dtype)
        assert_accurate(problem, *through_cuda(runtime, problem))


LAYOUTS = {
    "batch first": {"store": lambda x: x.swapaxes(0, 1), "view": lambda x: x.swapaxes(0, 1)},
    "reversed": {"store": lambda x: x[::-1, ::-1], "view": lambda x: x[::-1, ::-1]},
    "odd rows": {"store": lambda x: np.dstack([x[..., :1], x]), "view": lambda x: x[..., 1:]},
}


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_layout_does_not_change_a_bit(layout, dtype, runtime):
    problem = random_problem(50, 12, 600, 3).astype(dtype)
    resident = Resident(runtime, problem, **LAYOUTS[layout]).queue()
    assert_same_bits(resident.results(), through_cuda(runtime, problem))
    if layout == "odd rows":
        assert (runtime.download(resident.gradients)[..., 0] == 7).all()


def test_neither_the_batch_nor_the_front_end_nor_the_run_changes_a_bit(runtime):
    problem = random_problem(330, 200, 29, 12)
    problem.label_counts[2:] //= 8  # so that concatenated labels get too few warps for one band
    costs, gradients = expected = through_cuda(runtime, problem)
    narrow = {name: getattr(problem, name).astype("i4") for name in ("labels", "frame_counts")}
    assert_same_bits(through_cuda(runtime, replace(problem, **narrow)), expected)
    assert_same_bits(through_cuda(runtime, problem, labels=problem.flat_labels), expected)
    assert_same_bits(through_warpctc(runtime, problem), expected)
    assert_same_bits(through_graph(problem, "gpu"), expected)
    for n, frames in enumerate(problem.frame_counts[:4]):
        alone = through_cuda(runtime, problem.only(n))
        assert_same_bits(alone, [costs[n : n + 1], gradients[:frames, n : n + 1]])


@pytest.mark.parametrize("kind", ["floats", "fallback", "doubles"])
def test_segments_do_not_change_a_bit(kind, runtime):
    problem = random_problem(700, 300, 5, 1).astype("f8" if kind == "doubles" else "f4")
    problem.scores[..., 1] -= 1e6 * (kind == "fallback")
    # Among 600 empty utterances that might have had as many labels, its shares do not fit.
    crowd = random_problem(700, 300, 5, 600).astype(problem.scores.dtype)
    crowd.frame_counts[1:] = crowd.label_counts[1:] = 0
    crowd.scores[:, :1], crowd.labels[0] = problem.scores, problem.labels[0]
    resident = Resident(runtime, crowd).queue()
    assert resident.workspace.nbytes < 600 * 700 * 300 * 8 / 2
    costs, gradients = resident.results()
    assert_same_bits([costs[:1], gradients[:, :1]], through_cuda(runtime, problem))
    assert_accurate(problem, costs[:1], gradients[:, :1])


@pytest.mark.parametrize("kind", ["floats", "fallback", "doubles"])
def test_a_block_for_each_half_does_not_change_a_bit(kind, runtime, counts):
    problem = random_problem(700, 160, 5, 9).astype("f8" if kind == "doubles" else "f4")
    problem.scores[..., 1] -= 1e6 * (kind == "fallback")
    problem.frame_counts[3:] //= 40
    counts()
    costs, gradients = through_cuda(runtime, problem)  # too many for the 16 multiprocessors
    launches = counts()["launches"]
    # With room for so many frames and labels, the first utterance also takes several segments.
    few = replace(
        problem,
        scores=np.pad(problem.scores[:, :8], [(0, 7300), (0, 0), (0, 0)]),
        labels=np.pad(problem.labels[:8], [(0, 0), (0, 7840)]),
        frame_counts=problem.frame_counts[:8],
        label_counts=problem.label_counts[:8],
    )
    found = through_cuda(runtime, few)
    assert counts()["launches"] > launches  # The halves did meet at a further launch.
    assert_same_bits([found[0], found[1][:700]], [costs[:8], gradients[:, :8]])
    assert_same_bits(through_cuda(runtime, few, with_gradients=False), [costs[:8]])


def test_the_workspace_of_long_input_is_bounded():
    # All the shares of these would take 8 GB and 144 GB.
    assert workspace_bytes(50_000, 20_000, 29, 1) < 350e6
    assert workspace_bytes(180_000, 100_000, 29, 1) < 2.2e9
    assert workspace_bytes(50_000, 20_000, 29, 1, with_gradients=False) < 4e6


@pytest.mark.slow
def test_twenty_thousand_labels_agree_with_the_cpu(runtime):
    problem = random_problem(30_000, 20_000, 29, 1)
    (costs, gradients), expected = through_cuda(runtime, problem), through_numpy(problem)
    np.testing.assert_allclose(costs, expected[0], rtol=1e-6)
    np.testing.assert_allclose(gradients, expected[1], atol=3e-5, rtol=0)


def test_rows_may_lie_more_than_four_gigabytes_apart(runtime):
    problem = random_problem(3, 1, 5, 2, ragged=False)
    resident, room = Resident(runtime, problem), runtime.allocate_bytes((4 << 31) + 80)
    with runtime.activated():
        for t in range(3):
            runtime.upload(room[t << 32 :][:40], problem.scores[t].view(np.uint8).ravel())
    scores = View(room.ptr, (3, 2, 5), (1 << 32, 20, 4), "float32", CUDA)
    resident.batch = make_batch(scores, resident.batch.labels, None, None, Options())
    costs, _ = resident.queue(gradient=replace(scores, address=room.ptr + 40)).results()
    with runtime.activated():
        rows = [runtime.download(room[t << 32 :][40:80]).view(np.float32) for t in range(3)]
    assert_accurate(problem, costs, np.reshape(rows, (3, 2, 5)))


def test_a_call_only_launches(runtime, counts):
    resident = Resident(runtime, random_problem(20, 4, 6, 3))
    counts()
    resident.queue()
    assert counts().keys() == {"launches"}


def test_a_captured_graph_replays_on_new_scores_and_labels(runtime, driver):
    first, second = (random_problem(60, 35, 9, 4, seed=seed) for seed in (1, 2))
    resident = Resident(runtime, first).queue()
    stream, graph, runnable = map(ctypes.c_void_p, (runtime.stream.handle, None, None))
    with runtime.activated():
        assert driver.cuStreamBeginCapture_v2(stream, 0) == 0
        resident.queue()
        assert driver.cuStreamEndCapture(stream, ctypes.byref(graph)) == 0
        flags = ctypes.c_uint64(0)
        assert driver.cuGraphInstantiateWithFlags(ctypes.byref(runnable), graph, flags) == 0
        values = second.scores, second.labels, second.frame_counts, second.label_counts
        for tensor, value in zip([resident.scores, *resident.integers], values, strict=True):
            runtime.upload(tensor, value)
        assert driver.cuGraphLaunch(runnable, stream) == 0
    assert_accurate(second, *resident.results())


def test_the_default_stream_works_in_a_thread_with_no_context(runtime, driver):
    problem = random_problem(20, 4, 6, 3)
    resident, current = Resident(runtime, problem), ctypes.c_void_p(1)

    def work():
        resident.queue(stream=0)
        driver.cuCtxGetCurrent(ctypes.byref(current))

    with ThreadPoolExecutor(1) as pool:
        pool.submit(work).result()
    assert current.value is None
    assert_accurate(problem, *resident.results())


@pytest.mark.parametrize(
    ("pattern", "change"),
    [
        ("workspace has 100 bytes, but needs", lambda r: {"workspace_bytes": 100}),
        ("whole elements", lambda r: {"costs": r.costs.ptr + 1}),
        ("shaped and typed", lambda r: {"gradient": replace(r.batch.scores, shape=(1, 3, 6))}),
        ("adjacent", lambda r: {"gradient": replace(r.batch.scores, strides=(4, 80, 240))}),
    ],
)
def test_a_refused_call_writes_nothing(pattern, change, runtime):
    resident = Resident(runtime, random_problem(20, 4, 6, 3))
    with pytest.raises(ValueError, match=pattern):
        resident.queue(**change(resident))
    assert all((result == 7).all() for result in resident.results())
