"""The wheels in dist/, each on its platform or an emulator of it. `make test-wheels` runs this."""

import os
import re
import shutil
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import ctc_op
from native import recipe
from tests.programs import ROOT, run
from tests.test_packaging import USE
from tests.wheels.emulated import QEMU_ARM, WINE_SETTINGS, arm_python, need, windows_python
from tools.wheels import DIST, TARGETS

X86, ARM, WINDOWS, MACOS = TARGETS
OLDEST_PYTHON = (3, 10)


def wheel(tag):
    return DIST / f"ctc_op-{ctc_op.__version__}-py3-none-{tag}.whl"


@pytest.mark.parametrize("tag", TARGETS)
def test_a_wheel_is_small_well_formed_and_has_only_its_own_library(tag):
    assert wheel(tag).stat().st_size < 5e6
    run(sys.executable, "-m", "twine", "check", "--strict", wheel(tag))
    names = {name for name in zipfile.ZipFile(wheel(tag)).namelist() if "warpctc." in name}
    assert names == {"ctc_op/warpctc.py", f"ctc_op/lib/{TARGETS[tag].library_name}"}


@pytest.mark.parametrize("tag", [X86, ARM, WINDOWS])
def test_a_wheel_has_the_gpu_kernels_of_cuda_12_for_every_architecture(tag, monkeypatch):
    monkeypatch.delenv("CUDAARCHS", raising=False)
    kernels = recipe.compile_gpu_kernels(TARGETS[tag])
    assert (kernels.release[0], kernels.architectures) == (12, TARGETS[tag].gpu_architectures)
    assert (87 in kernels.architectures) == (tag == ARM)  # Jetson Orin
    with zipfile.ZipFile(wheel(tag)) as archive:
        for name, member in {"loss": TARGETS[tag].library_name, "graph": "graph.fatbin"}.items():
            is_there = (kernels.folder / f"{name}.fatbin").read_bytes() in archive.read(
                f"ctc_op/lib/{member}"
            )
            assert is_there, name


@pytest.mark.parametrize("tag", [X86, ARM])
def test_auditwheel_agrees_with_the_tag(tag):
    report = " ".join(run(sys.executable, "-m", "auditwheel", "show", wheel(tag)).split())
    assert f'platform tag: "{tag.partition(".")[2]}"' in report


def test_the_macos_library_is_signed_arm64_code_that_needs_only_the_system():
    library = zipfile.ZipFile(wheel(MACOS)).read("ctc_op/lib/libwarpctc.dylib")
    magic, processor, _, _, count = struct.unpack_from("<5I", library)
    assert (magic, processor) == (0xFEEDFACF, 0x0100000C)
    commands, offset = [], 32
    for _ in range(count):
        kind, size = struct.unpack_from("<2I", library, offset)
        commands.append((kind, library[offset + 24 : offset + size].rstrip(b"\0")))
        offset += size
    load_library, signature = 0xC, 0x1D
    assert [name for kind, name in commands if kind == load_library] == [
        b"/usr/lib/libSystem.B.dylib"
    ]
    assert signature in dict(commands)


@pytest.mark.parametrize(
    ("tag", "emulator", "package", "instruction_set"),
    [
        (X86, ["env"], "coreutils", "[123]"),
        (X86, ["qemu-x86_64", "-cpu", "Opteron_G1"], "qemu-user", "1"),
        (X86, ["qemu-x86_64", "-cpu", "Haswell"], "qemu-user", "2"),
        (ARM, QEMU_ARM, "qemu-user libc6-arm64-cross", "1"),
        (WINDOWS, ["wine"], "wine wine64", "[123]"),
    ],
    ids=["x86-64", "x86-64 with only SSE2", "x86-64 with AVX2", "aarch64", "Windows"],
)
def test_the_library_passes_the_self_test(tag, emulator, package, instruction_set, tmp_path):
    need(emulator[0], f"on Debian: apt install {package}")
    zipfile.ZipFile(wheel(tag)).extractall(tmp_path)
    target, folder = TARGETS[tag], tmp_path / "ctc_op" / "lib"
    program = folder / "selftest.exe"
    source, headers = ROOT / "tests" / "native" / "selftest.cpp", folder.with_name("include")
    target.run(
        "-UCTC_OP_BUILDING", f"-I{headers}", source, folder / target.library_name, "-o", program
    )
    printed = run(*emulator, program, LD_LIBRARY_PATH=str(folder), **WINE_SETTINGS)
    assert re.fullmatch(rf"instruction set {instruction_set}\s+\d+ passed, 0 failed\s+", printed)


# Emulation is slow, so these leave out long inputs, whose code is the same on every system.
ON_ARM = [
    "test_file_names.py",
    "test_contract.py::test_numpy_gives_the_stated_answer",
    "test_alignment.py::test_a_ragged_batch_is_optimal_and_equals_its_utterances",
    "label_graph/test_loss.py::test_small_graphs_equal_the_enumeration_of_their_paths",
    "scoring/test_prefixes.py::test_scores_equal_the_enumeration_of_all_paths",
    "text/test_search.py",
    "decoding/test_decoder.py",
]
ON_WINDOWS = [
    *ON_ARM,
    "test_contract.py::test_a_refusal_names_the_argument_the_utterance_and_the_value",
    "test_op.py",
    "test_warpctc.py",
    "core/test_inputs.py",
    "core/test_process.py",
    "text/test_align.py",
    "text/test_formats.py",
    "decoding/test_model.py::test_a_bad_file_is_refused_by_name_and_cause",
]


@pytest.mark.parametrize(
    ("tag", "get_python", "numpy", "tests"),
    [
        (WINDOWS, windows_python, "2.1", ON_WINDOWS),
        (WINDOWS, windows_python, "1.26", ON_WINDOWS),  # whose default integer there has 32 bits
        (ARM, arm_python, "2", ON_ARM),
    ],
    ids=["Windows", "Windows with NumPy 1.26", "aarch64"],
)
def test_the_wheel_passes_the_python_tests(tag, get_python, numpy, tests, tmp_path):
    python, installed = get_python(), tmp_path / "Pakete für 語"
    python.install(installed, "--no-deps", wheel(tag))
    shutil.copytree(ROOT / "tests", tmp_path / "tests")  # away from the checkout's own ctc_op
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    print(
        python.test(
            tmp_path, [installed, python.packages(numpy)], [f"tests/{name}" for name in tests]
        )
    )


def pythons():
    """The supported interpreters on the PATH or under pyenv, by version."""
    folders = [*map(Path, os.get_exec_path()), *Path.home().glob(".pyenv/versions/*/bin")]
    found = {}
    for path in (path for folder in folders for path in folder.glob("python3.[0-9][0-9]")):
        if subprocess.run([path, "-c", ""], capture_output=True, check=False).returncode == 0:
            found[3, int(path.suffix[1:])] = path
    return found


@pytest.mark.parametrize(("age", "numpy"), [("oldest", "1.26"), ("oldest", "2"), ("newest", "2")])
def test_the_linux_wheel_installs_with_no_compiler(age, numpy, tmp_path):
    available = pythons()
    assert OLDEST_PYTHON in available, "put python3.10 on the PATH"
    interpreter = available[OLDEST_PYTHON if age == "oldest" else max(available)]
    run(interpreter, "-m", "venv", tmp_path)
    python = tmp_path / "bin" / "python"
    bare = {"cwd": tmp_path, "PATH": str(python.parent), "PYTHONPATH": ""}
    run(
        python,
        "-m",
        "pip",
        "install",
        "--only-binary=:all:",
        wheel(X86),
        f"numpy=={numpy}.*",
        **bare,
    )
    assert float(run(python, "-c", USE, **bare)) == pytest.approx(2.4628584)
    print(run(python, "-c", "import sys, numpy; print(sys.version.split()[0], numpy.__version__)"))
