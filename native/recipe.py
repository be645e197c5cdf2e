"""How the native library is built: its flags, and the commands that apply them.

setup.py builds through this file, and so does ``python native/recipe.py``, which rebuilds the
library of a checkout in place. Only the binding for Python needs a package, which is cffi.

The GPU kernels are built in if a CUDA compiler is found and works. CTC_OP_CUDA=0 leaves them out,
and CTC_OP_CUDA=1 makes their absence an error. NVCC or CUDA_HOME names the compiler, and CUDAARCHS
the GPUs to compile for, such as "80;90".
"""

from __future__ import annotations

import argparse
import ctypes
import functools
import hashlib
import importlib.util
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

NATIVE = Path(__file__).resolve().parent

# Every .cpp file below this folder is compiled; one of this name, once for each instruction set.
KERNELS = "kernels.cpp"
NO_GPU_KERNELS = NATIVE / "cuda" / "no_kernels.cpp"
BINDING = Path("_core", "_binding.py")  # in the package

# Narrowest first. Of an inline function that several objects share the linker keeps the first
# copy, which is then one that every caller's processor can run.
X86_INSTRUCTION_SETS = {
    "avx2": "-DCTC_OP_TARGET_AVX2 -mavx2 -mfma -mf16c",
    "avx512": "-DCTC_OP_TARGET_AVX512 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma -mf16c",
}

BASELINE_ONLY = "-DCTC_OP_BASELINE_ONLY"  # a flag that leaves those out

# The compiler may not fuse operations on its own: the same bits must come from every code path.
FLAGS = [
    *["-std=c++17", "-O2", "-ffp-contract=off", "-fno-math-errno", "-fPIC", "-pthread"],
    *["-fvisibility=hidden", "-fvisibility-inlines-hidden", "-DCTC_OP_BUILDING"],
    *["-Wall", "-Wextra", "-Wshadow", "-Wno-psabi"],
]

# Compute capabilities. Machine code serves its whole generation of GPUs, and the driver compiles
# the PTX for later ones. A compiler builds those that it knows: CUDA 13 has dropped 7.0.
GPU_ARCHITECTURES = [70, 75, 80, 90, 100, 120]
# Jetson Orin runs only its own machine code, and its drivers are too old to compile our PTX.
ARM_GPU_ARCHITECTURES = [87]
# The kernels use an instruction of this capability where they can, and none of a later one.
NEWEST_PTX = 80
NVCC_FLAGS = ["-std=c++17", "--fmad=false", "--threads=0", "-Xptxas=-v", "-Xfatbin=-compress-all"]
# A folder for each release of CUDA and choice of GPUs, which targets share.
FAT_BINARIES = NATIVE.parent / "build" / "cuda"

# Where a machine has no nvcc, nvrtc.py takes its place with these packages.
PYPI_RELEASE = "12.9"
PYPI_PACKAGES = ["nvidia-cuda-nvrtc-cu12", "nvidia-cuda-nvcc-cu12", "nvidia-nvfatbin-cu12"]
PYPI_REQUIREMENTS = [f"{package}~={PYPI_RELEASE}.0" for package in PYPI_PACKAGES]
PYPI_NVCC = [sys.executable, str(NATIVE / "nvrtc.py")]

COMPILER_ADVICE = """\
Building ctc-op from source needs a C++17 compiler, GCC or Clang. Install one:
  Debian, Ubuntu   apt install g++
  Fedora, RHEL     dnf install gcc-c++
  macOS            xcode-select --install
or name the one you have in the CXX environment variable."""


class BuildError(Exception):
    """The library could not be built; the message says why."""


def _words(variable: str, default: str = "") -> list[str]:
    return shlex.split(os.environ.get(variable) or default)


def _cuda_setting() -> bool | None:
    setting = os.environ.get("CTC_OP_CUDA", "")
    if setting not in ("", "0", "1"):
        raise BuildError(f"CTC_OP_CUDA must be 0 or 1, not {setting!r}")
    return setting == "1" if setting else None


def _run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise BuildError(f"{shlex.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done


def _with_headers(*sources: Path) -> list[Path]:
    """The sources, and all of our files that they include."""
    found = list(sources)
    for path in found:
        for name in re.findall(rb'^#include "(.+?)"', path.read_bytes(), re.MULTILINE):
            header = (path.parent / name.decode()).resolve()
            if header not in found:
                found.append(header)
    return found


def _digest(settings: object, *sources: Path) -> str:
    digest = hashlib.sha256(repr(settings).encode())
    for path in _with_headers(*sources):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _is_current(stamp: Path, digest: str) -> bool:
    """Whether the stamp holds this digest. If not, it is gone and its folder exists."""
    if stamp.exists() and stamp.read_text() == digest:
        return True
    stamp.parent.mkdir(parents=True, exist_ok=True)
    stamp.unlink(missing_ok=True)
    return False


@dataclass(frozen=True)
class Target:
    """A compiler and the system it builds for. The default is this machine.

    `cuda` is True to require the GPU kernels, False to leave them out, and None to have them if
    they can be built. `nvcc` is the command that compiles them; if empty, one is looked for.
    """

    compiler: Sequence[str] = field(default_factory=lambda: _words("CXX", "c++"))
    system: str = sys.platform
    machine: str = platform.machine()
    flags: Sequence[str] = field(default_factory=lambda: _words("CXXFLAGS"))
    cuda: bool | None = field(default_factory=_cuda_setting)
    nvcc: Sequence[str] = field(default_factory=lambda: _words("NVCC"), repr=False)

    @property
    def library_name(self) -> str:
        names = {"win32": "warpctc.dll", "darwin": "libwarpctc.dylib"}
        return names.get(self.system, "libwarpctc.so")

    @property
    def gpu_architectures(self) -> list[int]:
        extra = ARM_GPU_ARCHITECTURES if self.machine == "aarch64" else []
        return sorted(GPU_ARCHITECTURES + extra)

    @functools.cached_property
    def compiler_version(self) -> str:
        return _run(*self.compiler, "--version").stdout

    @property
    def link_flags(self) -> list[str]:
        if self.system == "win32":
            return []
        if self.system == "darwin":
            return [f"-Wl,-install_name,@rpath/{self.library_name}"]
        # warp-ctc exports the same names and may be in the process too.
        exports = f"-Wl,--version-script={NATIVE / 'exports.map'}"
        return [f"-Wl,-soname,{self.library_name}", "-Wl,-Bsymbolic", exports, "-ldl"]

    def run(self, *arguments: str | Path) -> None:
        sys.stderr.write(_run(*self.compiler, *FLAGS, *self.flags, *arguments).stderr)


def _driver_release() -> int | None:
    """The major release of CUDA that this machine's NVIDIA driver is for, if it has one."""
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return None
    return version.value // 1000 or None


def cuda_release(nvcc: Sequence[str]) -> tuple[int, int]:
    found = re.search(r"release (\d+)\.(\d+)", _run(*nvcc, "--version").stdout)
    if not found or int(found[1]) < 12:
        release = found[0] if found else "of an unknown release"
        raise BuildError(f"{nvcc[0]} is {release}; the GPU kernels need release 12 or later.")
    return int(found[1]), int(found[2])


def find_nvcc() -> list[str]:
    """The first compiler whose kernels this machine's driver, if there is one, can load."""
    homes = [os.environ.get(variable) for variable in ("CUDA_HOME", "CUDA_PATH")]
    folders = [*(Path(home, "bin") for home in homes if home), None, "/usr/local/cuda/bin"]
    installed = [[path] for folder in folders if (path := shutil.which("nvcc", path=folder))]
    driver, objections = _driver_release(), []
    for nvcc in [*installed, PYPI_NVCC]:
        try:
            major, _ = cuda_release(nvcc)
        except (OSError, BuildError) as error:
            objections += [] if nvcc is PYPI_NVCC else [str(error)]
            continue
        if driver is None or major <= max(driver, 12):
            return nvcc
        objections.append(f"{nvcc[0]} is release {major}, but the driver is for CUDA {driver}.")
    advice = f"Set CUDA_HOME, or on Linux: pip install {shlex.join(PYPI_REQUIREMENTS)}"
    raise BuildError("\n".join([*objections, f"No usable CUDA compiler was found. {advice}"]))


def requirements(target: Target) -> list[str]:
    """What to install first: a CUDA compiler, if the GPU kernels are wanted and there is none."""
    is_wanted = (_driver_release() or 0) >= 12 if target.cuda is None else target.cuda
    is_on_pypi = target.system == "linux" and target.machine in ("x86_64", "aarch64")
    if not is_wanted or not is_on_pypi or target.nvcc:
        return []
    try:
        return PYPI_REQUIREMENTS if find_nvcc() is PYPI_NVCC else []
    except BuildError:
        return PYPI_REQUIREMENTS


class GpuKernels(NamedTuple):
    folder: Path  # of the fat binaries, each with the compiler's report in a .log file
    release: tuple[int, int]
    architectures: list[int]


def compile_gpu_kernels(target: Target) -> GpuKernels | None:
    """Bring the fat binaries up to date, if the target is to have them."""
    if target.cuda is False or (target.cuda is None and target.system == "darwin"):
        return None
    try:
        return _run_nvcc(target.nvcc or find_nvcc(), target.gpu_architectures)
    except (OSError, BuildError) as error:
        if target.cuda:
            raise BuildError(f"The GPU kernels are required, but: {error}") from None
        print(f"{error}\nBuilding ctc-op for the CPU alone.", file=sys.stderr)
        return None


def _architectures(nvcc: Sequence[str], default: list[int]) -> list[int]:
    known = {int(code) for code in re.findall(r"\d+", _run(*nvcc, "--list-gpu-code").stdout)}
    usable = {code for code in known if code >= GPU_ARCHITECTURES[0]}
    setting = os.environ.get("CUDAARCHS", "")
    # CMake reads this variable too, and has words for it such as "native", which name no number.
    asked = {int(code) for code in re.findall(r"\d+", setting.replace(".", ""))}
    if not asked <= usable:
        raise BuildError(f"CUDAARCHS is {setting!r}, but the choice is among {sorted(usable)}.")
    return sorted(asked or usable.intersection(default))


def _code_options(architectures: list[int]) -> list[str]:
    """Machine code for each architecture, and the newest of the PTX that it was made from."""
    codes: dict[int, list[str]] = {}
    for code in architectures:
        ptx = NEWEST_PTX if code >= NEWEST_PTX else architectures[0]
        codes.setdefault(ptx, []).append(f"sm_{code}")
    codes[max(codes)].append(f"compute_{max(codes)}")
    return [f"-gencode=arch=compute_{ptx},code=[{','.join(codes[ptx])}]" for ptx in codes]


def _run_nvcc(nvcc: Sequence[str], default_architectures: list[int]) -> GpuKernels:
    release, architectures = cuda_release(nvcc), _architectures(nvcc, default_architectures)
    folder = FAT_BINARIES / ".".join(map(str, release)) / "-".join(map(str, architectures))
    options = [*NVCC_FLAGS, *_code_options(architectures)]
    settings = _run(*nvcc, "--version").stdout, options
    for source in sorted(NATIVE.glob("cuda/*.cu")):
        image = folder / f"{source.stem}.fatbin"
        stamp, digest = image.with_suffix(".sha256"), _digest(settings, source)
        if not _is_current(stamp, digest):
            print(f"Compiling {source.name}; CTC_OP_CUDA=0 leaves it out.", file=sys.stderr)
            report = _run(*nvcc, *options, "-fatbin", source, "-o", image).stderr
            image.with_suffix(".log").write_text(report)
            stamp.write_text(digest)
    return GpuKernels(folder, release, architectures)


def _embed(kernels: GpuKernels, folder: Path) -> Path:
    """A source that holds the loss's fat binary. Every compiler takes it as a string."""
    text = "".join(f"\\{byte:o}" for byte in (kernels.folder / "loss.fatbin").read_bytes())
    major, minor = kernels.release
    fields = f"image, {1000 * major + 10 * minor}, {kernels.architectures[0]}"
    source = folder / "gpu_kernels.cpp"
    source.write_text(
        f'#include "{NATIVE.as_posix()}/cuda/image.h"\n'
        f'alignas(16) static const char image[] = "{text}";\n'
        f"ctc_op::cuda::Image ctc_op::cuda::kernel_image() {{ return {{{fields}}}; }}\n",
        encoding="utf-8",
    )
    return source


def _compile(target: Target, source: Path, flags: str, compiled: Path) -> Path:
    """Bring one object up to date."""
    stamp = compiled.with_suffix(".sha256")
    digest = _digest((replace(target, cuda=None), target.compiler_version, FLAGS, flags), source)
    if not _is_current(stamp, digest):
        target.run(*flags.split(), "-c", source, "-o", compiled)
        stamp.write_text(digest)
    return compiled


def compile_objects(target: Target, folder: Path) -> list[Path]:
    """Compile the library's objects into `folder`, unless they are there, in linking order."""
    _check_compiler(target, folder)
    sources = sorted(set(NATIVE.rglob("*.cpp")) - {NO_GPU_KERNELS})
    units = [(source, "", "") for source in sources]
    if target.machine.lower() in ("x86_64", "amd64") and BASELINE_ONLY not in target.flags:
        kernels = [source for source in sources if source.name == KERNELS]
        for name, flags in X86_INSTRUCTION_SETS.items():
            units += [(source, flags, f".{name}") for source in kernels]

    def compile_unit(unit: tuple[Path, str, str]) -> Path:
        source, flags, variant = unit
        return _compile(target, source, flags, folder / f"{source.relative_to(NATIVE)}{variant}.o")

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(compile_unit, reversed(units)))  # the slow ones first
    return objects[::-1]


def _check_compiler(target: Target, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    probe = folder / "probe.cpp"
    probe.write_text("#include <optional>\nstd::optional<int> probe;\n")
    try:
        target.run("-c", probe, "-o", folder / "probe.o")
    except (OSError, BuildError) as error:
        raise BuildError(f"{error}\n\n{COMPILER_ADVICE}") from None


def build(package: Path, folder: Path, target: Target | None = None) -> Path:
    """Put the library and its headers into the `package` folder, compiling in `folder`."""
    target = target or Target()
    linked = folder / target.library_name
    objects = compile_objects(target, folder)
    gpu_kernels = compile_gpu_kernels(target)
    image = _embed(gpu_kernels, folder) if gpu_kernels else NO_GPU_KERNELS
    objects.append(_compile(target, image, "", folder / f"{image.name}.o"))
    target.run("-shared", *objects, *target.link_flags, "-o", linked)
    shutil.copytree(NATIVE / "include", package / "include", dirs_exist_ok=True)
    library = package / "lib" / target.library_name
    library.parent.mkdir(exist_ok=True)
    library.unlink(missing_ok=True)  # a running process keeps the old file
    shutil.copy(linked, library)
    library.with_name("graph.fatbin").unlink(missing_ok=True)
    if gpu_kernels:
        shutil.copy(gpu_kernels.folder / "graph.fatbin", library.parent)  # pycuda loads this one
    return library


def write_binding(package: Path) -> None:
    """Put the module through which Python calls the library into the `package` folder."""
    _run(sys.executable, NATIVE / "binding.py", package / BINDING)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requirements", action="store_true", help="print what pip should fetch")
    if parser.parse_args().requirements:
        print(*requirements(Target()))
        return
    package = NATIVE.parent / "ctc_op"
    build(package, NATIVE.parent / "build" / "native")
    if importlib.util.find_spec("cffi"):
        write_binding(package)
    else:
        (package / BINDING).unlink(missing_ok=True)  # an older one may not fit this library
        print("Without cffi, the library was built for C programs alone.", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except BuildError as failure:
        sys.exit(str(failure))
