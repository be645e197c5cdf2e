"""tools/check-gpu, tried without a GPU."""

import re
import runpy
import sys
from types import SimpleNamespace
from unittest import mock

import pytest

from tests.programs import ROOT

pytestmark = [pytest.mark.source, pytest.mark.skipif(sys.platform != "linux", reason="for Linux")]


@pytest.fixture(scope="module")
def check_gpu():
    return SimpleNamespace(**runpy.run_path(str(ROOT / "tools" / "check-gpu")))


def test_every_step_names_files_that_exist(check_gpu):
    steps = check_gpu.set_up(ROOT) | check_gpu.checks()
    words = {word for step in steps.values() for word in step.command}
    paths = {word for word in words if word.startswith(("tests/", "native/"))}
    assert len(paths) >= 4
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_a_step_that_is_named_still_gets_its_packages_and_the_build(check_gpu, tmp_path, capsys):
    arguments = ["check-gpu", "jax", f"--report={tmp_path / 'report.md'}"]
    with (
        mock.patch.dict(
            check_gpu.main.__globals__, NEEDED=["absent"], run=lambda *_: ("passed", "")
        ),
        mock.patch.object(sys, "argv", arguments),
    ):
        assert check_gpu.main() == 0
    assert re.findall("(.*): passed", capsys.readouterr().out) == ["install-absent", "build", "jax"]


def test_a_step_that_hangs_keeps_its_failures_and_says_where_it_was(check_gpu, tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import time, pytest\npytestmark = pytest.mark.gpu\n"
        "def test_first(): assert 2 + 2 == 5\n"
        f"def test_second(): open({str(tmp_path / 'hanging')!r}, 'w'); time.sleep(600)\n"
    )

    class OnceItHangs(check_gpu.subprocess.Popen):
        def wait(self, timeout=None):
            while self.poll() is None and not (tmp_path / "hanging").exists():
                check_gpu.time.sleep(0.05)
            return super().wait(min(timeout, 1))

    *command, _ = check_gpu.checks()["kernels"].command
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTEST_ADDOPTS", raising=False)
        patch.setattr(check_gpu.subprocess, "Popen", OnceItHangs)
        verdict, output = check_gpu.run(check_gpu.Step(60, [*command, str(tmp_path)]), 60)
    assert verdict == "FAILED: out of time"
    assert re.search(r"(?s)assert \(2 \+ 2\) == 5.*line 4 in test_second", output)
