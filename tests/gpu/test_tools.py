"""What will run on a real GPU, tried without one: tools/check-gpu and the benchmark."""

import itertools
import re
import runpy
import sys
from types import SimpleNamespace
from unittest import mock

import pytest

from benchmarks import common
from benchmarks import gpu as benchmark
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


@pytest.fixture
def dry_run(monkeypatch, capsys):
    monkeypatch.setattr(
        benchmark, "SHAPES", dict.fromkeys(["ocr", "mandarin"], common.Shape(9, 2, 5, 3))
    )
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["gpu", "--device=cpu", "--rounds=2", *arguments])
        return benchmark.main(), capsys.readouterr().out

    return run


def test_the_benchmark_reports_a_wrong_answer_and_goes_on(dry_run, monkeypatch):
    pytest.importorskip("torch")
    from ctc_op.torch import ctc_loss

    def wrong_in_bfloat16(scores, *rest, **options):
        return ctc_loss(scores, *rest, **options) * (1.01 if scores.itemsize == 2 else 1)

    monkeypatch.setattr("ctc_op.torch.ctc_loss", wrong_in_bfloat16)
    status, printed = dry_run("torch")
    assert status == 1
    assert re.findall("FAILED (.*), ctc-op: loss off by 1.0e-02", printed) == [
        "ocr, bfloat16",
        "mandarin, bfloat16",
    ]
    assert len(re.findall(r"(?m)^\| (ocr|mandarin) .* \d+\.\d\d +\|$", printed)) == 16
    assert len(re.findall(r"(?m)^Target: .*, (met|MISSED)$", printed)) == 4
    assert printed.count("FAILED") == 2


def test_the_benchmark_takes_every_wall_time_before_it_profiles(dry_run, monkeypatch):
    pytest.importorskip("torch")
    clocks = []
    monkeypatch.setattr(common, "_turn", lambda _: clocks.append("wall") or [1.0])
    monkeypatch.setattr(benchmark.Torch, "kernel_times", lambda *_: clocks.append("device") or {})
    status, printed = dry_run("torch")
    assert [clock for clock, _ in itertools.groupby(clocks)] == ["wall", "device"]
    assert (status, printed.count("ctc-op has no time")) == (1, 8)  # the profiler saw nothing


def test_the_benchmark_times_jax_against_optax(dry_run, monkeypatch):
    pytest.importorskip("optax")
    monkeypatch.setattr(benchmark, "CASES", {"both": benchmark.Case(True, "bfloat16", True)})
    status, printed = dry_run("jax", "--shapes", "ocr")
    assert status == 0
    assert re.search(r"(?m)^\| ocr +\| both +(\| [\d.]+ +){3}\|$", printed)
