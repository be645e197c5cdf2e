"""A device is tried before it is trusted: what fails, and what each caller does then."""

import ctypes
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from ctc_op._core import gpu
from ctc_op.installation import report
from ctc_op.transformers import make_transformer
from ctc_op.warpctc import WarpCTC
from tests.contract import assert_accurate, random_problem
from tests.gpu.front_ends import Resident, to_gpu, warpctc_arguments
from tests.programs import run_python

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("stand_in")]

DISAGREES = r"GPU 0 \(stand-in for a GPU, compute capability 9.0\) disagrees with the CPU"


@pytest.fixture(autouse=True)
def untried(runtime, monkeypatch):
    monkeypatch.setattr(gpu, "_objections", {})


@pytest.fixture
def spoil(stand_in):
    """Plants a wrong kernel on the first device."""
    spoiled = []

    def plant(name):
        spoiled.append(name.encode())
        stand_in.stand_in_spoil_kernel(spoiled[-1], 0, True)

    yield plant
    for name in spoiled:
        stand_in.stand_in_spoil_kernel(name, 0, False)


def test_a_sound_device_is_tried_once_and_left_as_it_was(stand_in, counts):
    references = stand_in.stand_in_retained(0)
    counts()
    assert gpu.why_unusable(0) is None
    assert counts()["launches"] > 0
    assert gpu.why_unusable(0) is None
    assert counts() == {}
    assert stand_in.stand_in_retained(0) == references


@pytest.mark.parametrize(
    "kernel",
    [
        "short_rows_float32",
        "long_rows_bfloat16",
        "lattice_float16",
        "wide_lattice_float32",
        "wide_lattice_float64",
        "patch_float32",
        "rescale_float64",
    ],
)
def test_a_wrong_kernel_is_found(kernel, spoil):
    spoil(kernel)
    assert re.match(f"{DISAGREES}: on a small {kernel.split('_')[-1]} batch", gpu.why_unusable(0))


def test_the_graphs_transformer_raises(spoil):
    spoil("patch_float32")
    with pytest.raises(RuntimeError, match=f"the GPU cannot be used: {DISAGREES}"):
        make_transformer("gpu")


def test_the_self_check_fails(spoil, capsys):
    spoil("patch_float32")
    assert report() == 1
    assert re.search(f"gpu check: FAILED .{DISAGREES}", capsys.readouterr().out)


def test_the_warpctc_binding_raises_and_writes_nothing(spoil, runtime):
    given = warpctc_arguments(runtime, random_problem(30, 5, 7, 4))
    spoil("patch_float32")
    with pytest.raises(RuntimeError, match=DISAGREES):
        WarpCTC("gpu").bind_to_gpu(**given)
    assert (runtime.download(given["grads"]) == 7).all()


def test_the_pytorch_drop_in_warns_once_and_is_right(spoil, counts):
    pytest.importorskip("torch")
    from tests.drop_ins import feasible_problem, through_torch
    from tests.torch.cuda_route import on_stand_in

    spoil("patch_float32")
    problem = feasible_problem()
    with on_stand_in(), pytest.warns(UserWarning, match=DISAGREES) as warnings:  # noqa: PT031
        first = through_torch(problem)
        counts()
        second = through_torch(problem)
    assert sum("disagrees" in str(warning.message) for warning in warnings) == 1
    assert counts() == {}
    assert_accurate(problem, *first)
    assert_accurate(problem, *second)


def test_the_comparison_waits_for_the_end_of_a_capture(spoil, runtime, driver):
    spoil("patch_float32")
    stream = runtime.stream.handle
    with runtime.activated():
        assert driver.cuStreamBeginCapture_v2(ctypes.c_void_p(stream), 0) == 0
        answer = gpu.why_unusable(0, stream)
        graph = ctypes.c_void_p()
        assert driver.cuStreamEndCapture(ctypes.c_void_p(stream), ctypes.byref(graph)) == 0
    assert answer is None
    assert re.match(DISAGREES, gpu.why_unusable(0, stream))


def test_the_comparison_waits_for_free_memory(spoil, stand_in):
    spoil("patch_float32")
    stand_in.stand_in_run_out_of_memory(True)
    answer = gpu.why_unusable(0)
    stand_in.stand_in_run_out_of_memory(False)
    assert answer is None
    assert re.match(DISAGREES, gpu.why_unusable(0))


def answers(devices, **machine):
    """What a new process says of each device of a machine with these compute capabilities."""
    count = devices.count(",") + 1
    code = f"from ctc_op._core import gpu\nfor i in range({count}): print(gpu.why_unusable(i))"
    return run_python(code, STAND_IN_DEVICES=devices, **machine).splitlines()


def test_each_device_is_judged_by_itself():
    old, new = answers("61,90")
    assert re.match(r"GPU 0 \(.* 6.1\) is too old: .* compute capability \d+\.\d or later", old)
    assert new == "None"


def test_a_machine_whose_gpus_are_all_too_old_is_told_so():
    assert answers("52,61")[0].startswith("the GPU is too old")


def test_a_driver_that_cannot_compile_the_ptx_is_found_before_any_launch():
    [answer] = answers("130", STAND_IN_NEWEST_PTX="80")
    assert re.search(r"cannot load the kernels \(unsupported PTX version\); the driver is", answer)


def test_a_driver_of_an_earlier_release_is_told_which_one_it_needs():
    [answer] = answers("90", STAND_IN_DRIVER_VERSION="11080")
    pattern = r"for CUDA 11.8, and .* built with CUDA (\d+)\.\d. Install one for CUDA \1 or later$"
    assert re.search(pattern, answer)


def test_only_device_memory_has_a_device(runtime):
    assert gpu.device_of(to_gpu(runtime, [1.0]).ptr) == 0
    with pytest.raises(RuntimeError, match="should be on a GPU is on none"):
        gpu.device_of(id(runtime))


def test_pooled_memory_works_in_a_thread_with_no_context(runtime, stand_in):
    problem = random_problem(20, 4, 6, 3)
    resident = Resident(runtime, problem)
    stand_in.stand_in_pool_memory(True)
    try:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(resident.queue, stream=0).result()
    finally:
        stand_in.stand_in_pool_memory(False)
    assert_accurate(problem, *resident.results())
