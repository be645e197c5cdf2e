"""The native step of the build. Everything else is in pyproject.toml."""

import sys
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

ROOT = Path(__file__).resolve().parent
sys.path.insert(0, str(ROOT / "native"))

import recipe  # noqa: E402


class BuildLibrary(build_ext):
    def run(self) -> None:
        root = ROOT if self.inplace or self.editable_mode else Path(self.build_lib)
        try:
            recipe.build(root / "ctc_op", ROOT / "build" / "native")
            recipe.write_binding(root / "ctc_op")
        except recipe.BuildError as error:
            raise CompileError(str(error)) from None


class PlatformDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class WheelForAnyPython(bdist_wheel):
    """The library does not link against Python, so one wheel serves every version."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    setup_requires=["cffi>=1.16", *recipe.requirements(recipe.Target())],
    distclass=PlatformDistribution,
    cmdclass={"build_ext": BuildLibrary, "bdist_wheel": WheelForAnyPython},
)
