"""Finds or installs what GPU tests need besides a driver: nvcc, CUDA's headers and pycuda.

    python -m tests.gpu.toolkit FOLDER

puts wheels of pycuda and its dependencies into FOLDER. pycuda is published only as source, and its
own build wants a driver to link against.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
KEPT = Path(sys.prefix) / "gpu"  # inside the virtual environment, so that `make clean` spares it
PYCUDA = "pycuda==2026.1"
TOOLKIT = "cuda-toolkit[nvcc,crt,nvvm,cudart,cccl,profiler]==13.0.*"
CXX = shlex.split(os.environ.get("CXX") or "c++")


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, text=True, **options)


def pip(verb, *arguments):
    environment = os.environ | {"CXXFLAGS": ""}  # those are for our code, and may hold -Werror
    try:
        run(sys.executable, "-m", "pip", verb, *arguments, capture_output=True, env=environment)
    except subprocess.CalledProcessError as error:
        sys.exit(error.stdout + error.stderr)


def nvcc():
    """The machine's nvcc, or else one from PyPI."""
    if found := shutil.which(os.environ.get("NVCC") or "nvcc"):
        return Path(found)
    if not (KEPT / "toolkit").exists():
        pip("install", "--target", KEPT / "toolkit", TOOLKIT)
    return next((KEPT / "toolkit").rglob("bin/nvcc"))


def include_dir():
    """Where nvcc finds cuda.h. nvcc may be a wrapper script, so its own path tells nothing."""
    steps = run(nvcc(), "--dryrun", "-E", "-x", "cu", os.devnull, capture_output=True).stderr
    return Path(re.search(r'INCLUDES="-I([^"]+)"', steps)[1]).resolve()


def build_pycuda(wheels):
    print(f"Building {PYCUDA}, which takes a few minutes.", flush=True)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pip("download", "--no-deps", "--no-binary", "pycuda", "--dest", folder, PYCUDA)
        with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)
            archive.extractall(folder)
        source = next(folder.glob("pycuda*/setup.py")).parent

        # An empty library with the driver's name is all that linking needs.
        empty = ["-shared", "-x", "c++", os.devnull, "-Wl,-soname,libcuda.so.1"]
        run(*CXX, *empty, "-o", folder / "libcuda.so")
        settings = {
            "CUDA_ROOT": str(include_dir().parent),
            "CUDA_ENABLE_CURAND": False,
            "CUDADRV_LIB_DIR": [name],
            "CXXFLAGS": ["-O1", "-g0", "-w"],
            "LDFLAGS": ["-Wl,--no-as-needed", f"-L{name}", "-lcuda"],
        }
        (source / "siteconf.py").write_text("".join(f"{k} = {v!r}\n" for k, v in settings.items()))
        pip("wheel", "--wheel-dir", wheels, source)


def pycuda_wheels():
    """A folder of wheels for pycuda and its dependencies, built on first use."""
    wheels = KEPT / "wheels"
    if not any(wheels.glob(f"{PYCUDA.replace('==', '-')}-*.whl")):
        build_pycuda(wheels)
    return wheels


if __name__ == "__main__":
    shutil.copytree(pycuda_wheels(), sys.argv[1], dirs_exist_ok=True)
