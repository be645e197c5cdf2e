"""Pythons for Windows and for Arm Linux that run on an x86-64 Linux machine.

They come from conda-forge, and are kept in the Makefile's ENVS with their packages from PyPI.
"""

import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from tests.programs import ROOT, run

ENVS = Path(os.environ.get("CTC_OP_ENVS") or ROOT / "build")
KEPT = ENVS / "pythons"
VERSION = "3.12"
QEMU_ARM = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]
# Wine's own C runtime lacks functions that NumPy calls; conda-forge's Python brings Microsoft's.
WINE_SETTINGS = {
    "WINEPREFIX": str(ENVS / "wine"),
    "WINEDEBUG": "-all",
    "WINEDLLOVERRIDES": "ucrtbase=n,b",
    "LC_ALL": "C.UTF-8",  # in which Wine reads the names of files
}
FOR_TESTS = f"--group={ROOT / 'pyproject.toml'}:portable-test"


def need(program, advice):
    assert shutil.which(program), f"{program} is missing; {advice}"


class Python(NamedTuple):
    command: list
    pip_platforms: list
    settings: dict
    path_separator: str

    def install(self, folder, *requirements):
        platforms = [f"--platform={name}" for name in self.pip_platforms]
        options = [*platforms, f"--python-version={VERSION}", "--only-binary=:all:"]
        pip = [sys.executable, "-m", "pip", "install", "--no-compile", f"--target={folder}"]
        run(*pip, *options, *requirements)

    def packages(self, numpy):
        """A folder with this NumPy and all that the tests import."""
        folder = KEPT / f"{self.pip_platforms[0]}-numpy-{numpy}"
        if not folder.exists():
            self.install(folder.with_name("new"), f"numpy=={numpy}.*", FOR_TESTS)
            self.install(folder.with_name("new"), "--only-binary=:none:", "--no-deps", "srt")
            folder.with_name("new").rename(folder)
        return folder

    def test(self, folder, packages, tests):
        """Runs the self-check, and then these tests of `folder`. Returns pytest's last lines."""
        paths = self.path_separator.join(map(str, packages))
        settings = self.settings | {"PYTHONPATH": paths, "PYTHONIOENCODING": "utf-8"}
        printed = run(*self.command, "-m", "ctc_op", cwd=folder, **settings)
        assert packages[0].name in printed
        assert "gpu: not available: NVIDIA's driver" in printed
        pytest = ["-m", "pytest", "-q", "--tb=short", "-m", "not source", *tests]
        return run(*self.command, *pytest, cwd=folder, timeout=3600, **settings)[-300:]


def _from_conda_forge(platform) -> Path:
    prefix = KEPT / platform
    if not prefix.exists():
        need("micromamba", "see mamba.readthedocs.io")
        options = ["--yes", "--no-pyc", "--channel=conda-forge", f"--platform={platform}"]
        run("micromamba", "create", *options, f"--prefix={prefix}", f"python={VERSION}")
    return prefix


def windows_python():
    need("wine", "on Debian: apt install wine wine64")
    prefix = _from_conda_forge("win-64")
    (prefix / "DLLs" / "_wmi.pyd").unlink(missing_ok=True)  # it fails in Wine, and is optional
    settings = WINE_SETTINGS | {"WINEPATH": str(prefix / "Library" / "bin")}
    return Python(["wine", prefix / "python.exe"], ["win_amd64"], settings, ";")


def arm_python():
    need("qemu-aarch64", "on Debian: apt install qemu-user libc6-arm64-cross")
    prefix = _from_conda_forge("linux-aarch64")
    # It takes this script for its own executable, and so can start others like itself.
    script, program = prefix / "bin" / "emulated-python", prefix / "bin" / f"python{VERSION}"
    emulator = shlex.join(QEMU_ARM)
    script.write_text(f'#!/bin/sh\nexec {emulator} -0 "$0" {shlex.quote(str(program))} "$@"\n')
    script.chmod(0o755)
    return Python([script], ["manylinux_2_28_aarch64", "manylinux2014_aarch64"], {}, ":")
