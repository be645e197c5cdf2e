"""Each way to install gives a package that works away from the checkout."""

import shutil
import sys

import pytest

from native import recipe
from tests.programs import ROOT, run

pytestmark = pytest.mark.source

USE = """
import ctc_op, importlib.resources as resources, os, sys
assert "pycparser" not in sys.modules  # the headers were parsed when the package was built
assert (resources.files("ctc_op") / "py.typed").is_file()
assert os.path.isfile(os.path.join(ctc_op.include_dir(), "ctc.h"))
assert "site-packages" in ctc_op.library_path()
print(ctc_op.ctc_loss([[.1, .6, .1, .1, .1], [.1, .1, .6, .1, .1]], [1, 2]))
"""


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """The sdist, and a wheel built from it."""
    folder = tmp_path_factory.mktemp("dist")
    quickly = {"CTC_OP_CUDA": "0", "CXXFLAGS": f"-O1 {recipe.BASELINE_ONLY}"}
    run(sys.executable, "-m", "build", "--outdir", folder, **quickly)
    return folder


@pytest.mark.parametrize(
    "source",
    ["*-py3-none-*.whl", *(pytest.param(s, marks=pytest.mark.slow) for s in ("*.tar.gz", "git"))],
)
def test_it_installs_into_a_clean_environment(source, dist, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    requirement = f"git+{ROOT.as_uri()}" if source == "git" else next(dist.glob(source))
    run(sys.executable, "-m", "venv", tmp_path / "env")
    python = shutil.which(
        "python", path=tmp_path / "env" / ("Scripts" if sys.platform == "win32" else "bin")
    )
    run(python, "-m", "pip", "install", requirement, cwd=tmp_path, CTC_OP_CUDA="0")
    assert float(run(python, "-c", USE, cwd=tmp_path)) == pytest.approx(2.4628584)


@pytest.mark.skipif(sys.platform == "win32", reason="its compiler is a shell script")
def test_an_upgraded_compiler_compiles_everything_again(tmp_path):
    script, log = tmp_path / "c++", tmp_path / "log"

    def compiled_by(version):
        script.write_text(f'[ $1 = --version ] && echo {version} || echo "$@" >> {log}')
        log.write_text("")
        recipe.compile_objects(recipe.Target(compiler=["sh", str(script)]), tmp_path / "objects")
        return len(log.read_text().splitlines()) - 1  # the first only tries the compiler

    first, again, upgraded = map(compiled_by, [12, 12, 13])
    assert first == upgraded > again == 0


@pytest.mark.parametrize("compiler", ["no-such-compiler", "false"])
def test_a_build_without_a_usable_compiler_says_what_to_install(compiler, tmp_path):
    with pytest.raises(recipe.BuildError, match=r"(?s)needs a C\+\+17 compiler.*apt install g\+\+"):
        recipe.build(tmp_path, tmp_path / "objects", recipe.Target(compiler=[compiler]))
