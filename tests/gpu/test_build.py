"""What nvcc makes of the kernels, and what is left when nvcc, the driver or pycuda is missing."""

import ctypes.util
import re
import shutil
import sys

import pytest

from ctc_op._core import gpu
from native import recipe
from tests.gpu.figures import resources_of
from tests.programs import ROOT, run, run_python

pytestmark = pytest.mark.source
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's tools")

ASK_FOR_THE_GPU = """
import ctc_op
from ctc_op.transformers import make_transformer
for ask in (lambda: make_transformer("gpu"), lambda: ctc_op.warpctc.WarpCTC("gpu")):
    try:
        ask()
    except RuntimeError as error:
        print(error)
print(f"{ctc_op.ctc_loss([[0.0, 0.0]], [1]):.4f}")
"""


@pytest.mark.gpu
def test_no_kernel_spills_registers_on_any_architecture():
    kernels = recipe.compile_gpu_kernels(recipe.Target(cuda=True))
    found, wanted = resources_of(kernels), {f"sm_{code}" for code in kernels.architectures}
    assert {architecture for _, architecture, *_ in found} == wanted
    assert [(name, architecture) for name, architecture, stack, _ in found if stack] == []


@pytest.mark.gpu
def test_without_pycuda_the_transformer_names_the_extra():
    printed = run_python("import sys; sys.modules['pycuda'] = None" + ASK_FOR_THE_GPU)
    assert re.fullmatch(r".*needs pycuda.*\[gpu\].*\n0.6931\n", printed)


@pytest.mark.gpu
def test_without_a_device_asking_for_the_gpu_says_so():
    printed = run_python(ASK_FOR_THE_GPU, CUDA_VISIBLE_DEVICES="")
    assert re.fullmatch(r"(.*driver finds no GPU\n){2}0.6931\n", printed)


@on_linux
def test_the_self_check_says_what_this_machine_lacks():
    printed = run(sys.executable, "-m", "ctc_op", LD_LIBRARY_PATH="")
    assert re.search(r"ctc-op \d.*instruction set: .*threads: \d.*cpu check: passed", printed, re.S)
    if not ctypes.util.find_library("cuda") and gpu.missing():
        assert re.search("gpu: not available: .*(driver is not installed|no GPU kernels)", printed)


def fake_nvcc(folder, release):
    path = folder / "bin" / "nvcc"
    path.parent.mkdir(parents=True)
    answers = f"--version) echo release {release};; --list-gpu-code) echo sm_61 sm_75 sm_90;;"
    path.write_text(f"#!/bin/sh\ncase $1 in {answers} *) echo it broke >&2; exit 1;; esac\n")
    path.chmod(0o755)
    return str(path)


@on_linux
@pytest.mark.parametrize(
    ("release", "reason"), [("11.5", "release 12 or later"), ("13.0", "it broke")]
)
def test_an_unusable_nvcc_is_explained(release, reason, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("NVCC", fake_nvcc(tmp_path, release))
    monkeypatch.delenv("CUDAARCHS", raising=False)
    monkeypatch.setattr(recipe, "FAT_BINARIES", tmp_path / "cuda")
    assert not recipe.compile_gpu_kernels(recipe.Target(cuda=None))
    assert re.search(f"(?s){reason}.*for the CPU alone", capsys.readouterr().err)
    with pytest.raises(recipe.BuildError, match=f"(?s)required.*{reason}"):
        recipe.compile_gpu_kernels(recipe.Target(cuda=True))


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Sets up a machine from the CUDA releases of its driver and compilers. Gives their paths."""
    which = shutil.which

    def set_up(driver=None, cuda_home=None, on_path=None, from_pypi=None):
        releases = {"cuda_home": cuda_home, "on_path": on_path, "from_pypi": from_pypi}
        paths = {name: fake_nvcc(tmp_path / name, r) for name, r in releases.items() if r}
        for variable in ("NVCC", "CUDA_PATH", "CUDAARCHS"):
            monkeypatch.delenv(variable, raising=False)
        monkeypatch.setenv("CUDA_HOME", str(tmp_path / "cuda_home"))
        monkeypatch.setenv("PATH", str(tmp_path / "on_path" / "bin"))
        monkeypatch.setattr(recipe, "PYPI_NVCC", [str(tmp_path / "from_pypi" / "bin" / "nvcc")])
        monkeypatch.setattr(recipe, "_driver_release", lambda: driver)
        monkeypatch.setattr(
            shutil,
            "which",
            lambda name, path: None if "/usr/" in str(path) else which(name, path=path),
        )
        return paths

    return set_up


@on_linux
@pytest.mark.parametrize(
    ("chosen", "releases"),
    [
        ("cuda_home", {"cuda_home": "12.4", "on_path": "13.0", "from_pypi": "12.9"}),
        ("on_path", {"on_path": "13.0", "from_pypi": "12.9"}),
        ("on_path", {"cuda_home": "11.8", "on_path": "12.1"}),
        ("from_pypi", {"driver": 12, "on_path": "13.0", "from_pypi": "12.9"}),
    ],
)
def test_the_first_compiler_that_suits_the_driver_is_chosen(chosen, releases, machine):
    paths = machine(**releases)
    assert recipe.find_nvcc() == [paths[chosen]]


@on_linux
@pytest.mark.parametrize(
    ("is_fetched", "cuda", "releases"),
    [
        (True, None, {"driver": 12}),
        (True, None, {"driver": 12, "on_path": "13.0"}),
        (True, None, {"driver": 13, "on_path": "11.5"}),
        (True, True, {}),
        (False, None, {}),
        (False, None, {"driver": 11}),
        (False, None, {"driver": 13, "cuda_home": "12.8"}),
        (False, False, {"driver": 13}),
    ],
)
def test_a_compiler_is_fetched_only_where_one_is_wanted(is_fetched, cuda, releases, machine):
    machine(**releases)
    assert bool(recipe.requirements(recipe.Target(cuda=cuda))) == is_fetched


@on_linux
def test_an_architecture_that_cannot_be_had_is_refused(machine, monkeypatch):
    machine(on_path="12.4")
    monkeypatch.setenv("CUDAARCHS", "61;90")
    with pytest.raises(recipe.BuildError, match=r"CUDAARCHS is '61;90', but .* \[75, 90\]"):
        recipe.compile_gpu_kernels(recipe.Target(cuda=True))


@on_linux
def test_a_build_without_nvcc_is_whole_and_says_what_it_lacks(tmp_path, monkeypatch):
    monkeypatch.setenv("NVCC", "no-such-nvcc")
    shutil.copytree(ROOT / "ctc_op", tmp_path / "ctc_op", ignore=shutil.ignore_patterns("*.pyc*"))
    if (ROOT / "build" / "native").exists():  # its objects spare most of the compiling
        shutil.copytree(ROOT / "build" / "native", tmp_path / "objects")
    recipe.build(tmp_path / "ctc_op", tmp_path / "objects", recipe.Target(cuda=None))
    printed = run_python(ASK_FOR_THE_GPU, cwd=tmp_path)
    assert re.fullmatch(r"(.*has no GPU kernels.*nvcc.*\n){2}0.6931\n", printed)
