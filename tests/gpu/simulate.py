"""Runs Python on the stand-in driver, after building and installing whatever that needs.

python -m tests.gpu.simulate -m pytest tests/gpu
python -m tests.gpu.simulate examples/digits.py --device gpu --steps 20
"""

import os
import platform
import re
import sys
from concurrent.futures import ThreadPoolExecutor

from tests.gpu.toolkit import CXX, KEPT, ROOT, include_dir, nvcc, pip, pycuda_wheels, run

SOURCES = ROOT / "tests" / "gpu" / "stand_in"
BUILT = ROOT / "build" / "stand_in"
PACKAGES = KEPT / "packages"

FLAGS = [
    *["-std=c++17", "-O2", "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing"],
    *["-fPIC", "-fvisibility=hidden", "-Wall", "-Wextra", "-Werror", "-Wno-unknown-pragmas"],
    *["-Wno-deprecated-declarations"],
    *(["-march=native"] if platform.machine() == "x86_64" else []),  # for a quick fma()
]


def write_refusals(path):
    """pycuda imports the whole driver. Whatever the stand-in lacks must exist, and fail loudly."""
    module = next(PACKAGES.glob("pycuda/_driver*.so"))
    names = re.findall(r" U (cu\w+)", run("nm", "-D", module, capture_output=True).stdout)
    text = f'#include "{SOURCES}/threads.h"\n' + "".join(
        f'extern "C" __attribute__((weak, visibility("default"))) void {name}() '
        f'{{ stand_in::fail("{name} is not simulated"); }}\n'
        for name in names
    )
    if not path.exists() or path.read_text() != text:
        path.write_text(text)


def build_stand_in():
    if not (PACKAGES / "pycuda").exists():
        pip("install", "--no-deps", "--target", PACKAGES, *pycuda_wheels().glob("*.whl"))
    BUILT.mkdir(parents=True, exist_ok=True)
    write_refusals(BUILT / "refusals.cpp")
    headers = ["-isystem", include_dir()]

    def compile_unit(source):
        target = BUILT / f"{source.stem}.o"
        inputs = [source, *SOURCES.glob("*.h")]
        if source.stem == "kernels":
            inputs += [*ROOT.glob("native/**/*.h"), *ROOT.glob("native/cuda/*.cu*")]
        if not target.exists() or any(i.stat().st_mtime > target.stat().st_mtime for i in inputs):
            run(*CXX, *FLAGS, *headers, "-c", source, "-o", target)
        return target

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(compile_unit, [*SOURCES.glob("*.cpp"), BUILT / "refusals.cpp"]))
    run(*CXX, "-shared", *objects, "-Wl,-soname,libcuda.so.1", "-o", BUILT / "new.so")
    (BUILT / "new.so").replace(BUILT / "libcuda.so.1")


def main():
    environment = os.environ | {"NVCC": str(nvcc()), "CTC_OP_CUDA": "1"}
    run(sys.executable, ROOT / "native" / "recipe.py", env=environment)
    build_stand_in()
    for variable, folder in {"LD_LIBRARY_PATH": BUILT, "PYTHONPATH": PACKAGES}.items():
        environment[variable] = ":".join(filter(None, [str(folder), os.environ.get(variable)]))
    os.execve(sys.executable, [sys.executable, *sys.argv[1:]], environment)


if __name__ == "__main__":
    main()
