"""warp-ctc's C interface on the GPU, and its binding."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

from ctc_op.warpctc import WarpCTC
from tests.contract import assert_accurate, random_problem
from tests.gpu.front_ends import to_gpu, warpctc_arguments
from tests.programs import ROOT, run

pytestmark = pytest.mark.gpu


def altered(tensor, **changes):
    return SimpleNamespace(__cuda_array_interface__=tensor.__cuda_array_interface__ | changes)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("stream", ["object", "handle", "none"])
def test_costs_may_be_on_the_gpu_and_unused_frames_get_zeros(stream, dtype, runtime):
    problem = random_problem(30, 5, 7, 4).astype(dtype)
    problem.frame_counts = np.minimum(problem.frame_counts, 25)
    given = warpctc_arguments(runtime, problem)
    given["costs"] = to_gpu(runtime, given["costs"])
    given["stream"] = {"object": runtime.stream, "handle": runtime.stream.handle}.get(stream)
    WarpCTC("gpu").bind_to_gpu(**given)
    assert_accurate(problem, runtime.download(given["costs"]), runtime.download(given["grads"]))


def test_the_gradient_is_optional_and_the_workspace_may_be_an_odd_address(runtime):
    problem = random_problem(30, 5, 7, 4)
    given = warpctc_arguments(runtime, problem)
    room = runtime.allocate_bytes(given["scratch_size"] + 1)
    WarpCTC("gpu").bind_to_gpu(**given | {"grads": None, "workspace": room.ptr + 1})
    assert_accurate(problem, given["costs"])


def test_a_call_synchronises_once(runtime, counts):
    given = warpctc_arguments(runtime, random_problem(30, 5, 7, 4))
    counts()
    WarpCTC("gpu").bind_to_gpu(**given)
    made = counts()
    assert made.keys() == {"uploads", "launches", "downloads", "synchronisations"}
    assert made["synchronisations"] == 1


def test_it_waits_for_the_stream_that_an_array_names(runtime):
    from pycuda import driver

    problem = random_problem(30, 5, 7, 4)
    given = warpctc_arguments(runtime, problem)
    acts = to_gpu(runtime, 0 * problem.scores)
    runtime.synchronize()
    with runtime.activated():
        producer = driver.Stream()
        driver.memcpy_dtod_async(acts.gpudata, given["acts"].gpudata, acts.nbytes, producer)
    WarpCTC("gpu").bind_to_gpu(**given | {"acts": altered(acts, stream=producer.handle)})
    assert_accurate(problem, given["costs"])


@pytest.mark.parametrize(
    ("error", "pattern", "name", "change"),
    [
        (TypeError, "acts must be on the GPU", "acts", lambda g: np.zeros((30, 4, 7), "f4")),
        (TypeError, "grads must be float32", "grads", lambda g: altered(g["grads"], typestr="<i4")),
        (ValueError, "C-contiguous", "acts", lambda g: altered(g["acts"], strides=(4, 120, 480))),
        (TypeError, "grads .* no memory", "grads", lambda g: altered(g["grads"], data=(0, False))),
        (ValueError, "grads overlaps acts", "grads", lambda g: g["acts"]),
        (ValueError, "workspace overlaps grads", "workspace", lambda g: g["grads"].ptr),
        (ValueError, "workspace is missing", "workspace", lambda g: None),
        (ValueError, "scratch_size is 9, but", "scratch_size", lambda g: 9),
        (ValueError, "workspace must be", "scratch_size", lambda g: g["scratch_size"] + 1),
        (ValueError, "lbls: utterance 0 has 0", "lbls", lambda g: 0 * g["lbls"]),
        (ValueError, "utt_lens: utterance 0", "utt_lens", lambda g: g["utt_lens"] + 1),
        (TypeError, "stream cannot be a str", "stream", lambda g: "default"),
    ],
)
def test_nothing_unchecked_reaches_the_gpu(error, pattern, name, change, runtime):
    given = warpctc_arguments(runtime, random_problem(30, 5, 7, 4))
    with pytest.raises(error, match=pattern):
        WarpCTC("gpu").bind_to_gpu(**given | {name: change(given)})
    assert (runtime.download(given["grads"]) == 7).all()


@pytest.mark.parametrize(
    ("pattern", "arguments"),
    [
        ("lbl_lens: utterance 1 has length -1", ([1, -1], [4, 4], 3, 2)),
        ("lbl_lens is for 2 utterances, but bsz has 3", ([1, 1], [4, 4], 3, 3)),
        ("nout is 0", ([1, 1], [4, 4], 0, 2)),
    ],
)
def test_the_workspace_size_names_bad_input(pattern, arguments):
    with pytest.raises(ValueError, match=pattern):
        WarpCTC("gpu").get_gpu_workspace_size(*arguments)


def test_the_manuals_gpu_kernel_runs():
    printed = run(sys.executable, ROOT / "examples" / "warpctc_gpu_kernel.py")
    assert printed.splitlines() == [
        "logits [0, 0]: loss 0.2877, gradient -0.1667",
        "logits [0, -200]: loss 199.3069, gradient -0.5000",
    ]
