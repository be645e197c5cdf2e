"""The loss and forced alignment against an earlier commit's, taking turns in one process."""

from __future__ import annotations

import argparse
import importlib
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from types import ModuleType

import numpy as np

import ctc_op
from benchmarks import common
from benchmarks.common import SHAPES, THREADS, Inputs
from ctc_op._core import library

ROOT = Path(__file__).resolve().parents[1]


def build_commit(commit: str) -> Path:
    """A built checkout of the commit, which is kept in build/ for the next run."""
    folder = ROOT / "build" / f"commit-{commit}"
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        folder.mkdir(parents=True)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    for_the_cpu = os.environ | {"CTC_OP_CUDA": "0"}
    subprocess.run([sys.executable, "native/recipe.py"], cwd=folder, env=for_the_cpu, check=True)
    return folder


def import_from(checkout: Path) -> ModuleType:
    """The `ctc_op` of a built checkout, on the same instruction set as the one already imported."""

    def take_modules() -> dict[str, ModuleType]:
        names = [name for name in sys.modules if name.partition(".")[0] == "ctc_op"]
        return {name: sys.modules.pop(name) for name in names}

    current = take_modules()
    sys.path.insert(0, str(checkout))
    try:
        package = importlib.import_module("ctc_op")
    finally:
        del sys.path[0]
        earlier = take_modules()
        sys.modules.update(current)
    if not Path(package.library_path()).is_relative_to(checkout):
        raise SystemExit(f"{checkout} holds no ctc_op")
    loader = earlier.get("ctc_op._core.library") or earlier["ctc_op._native"]
    loader.instruction_set = library.instruction_set
    return package


def load_earlier(name: str) -> ModuleType:
    """The `ctc_op` of a commit, or of the folder of a built checkout."""
    return import_from(Path(name).resolve() if Path(name).is_dir() else build_commit(name))


def race_loss(earlier: ModuleType, inputs: Inputs, rounds: int) -> list[common.Timing]:
    out = np.empty_like(inputs.logits)
    calls = {
        name: partial(package.ctc_loss_and_grad, *inputs, threads=THREADS, out=out)
        for name, package in (("earlier", earlier), ("now", ctc_op))
    }
    costs, gradients = map(np.copy, calls["earlier"]())
    np.testing.assert_allclose(calls["now"]()[0], costs, rtol=2e-6)
    assert np.abs(out - gradients).max() < 1e-5
    return list(common.time_calls(calls, rounds).values())


def race_alignment(earlier: ModuleType, inputs: Inputs, rounds: int) -> list[common.Timing]:
    calls = {
        name: partial(package.forced_align, *inputs, threads=THREADS)
        for name, package in (("earlier", earlier), ("now", ctc_op))
    }
    for before, now in zip(calls["earlier"](), calls["now"](), strict=True):
        np.testing.assert_array_equal(now.path, before.path)
    return list(common.time_calls(calls, rounds).values())


def print_race(name: str, before: common.Timing, now: common.Timing) -> None:
    common.print_row([name, before, now, f"{before.median / now.median:.2f}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earlier", help="a commit to build, or the folder of a built checkout")
    args = common.set_up(parser, rounds=21)
    earlier = load_earlier(args.earlier)
    print(common.describe_machine())
    has_speech = common.has_speech()

    common.print_header("Loss and gradient", "Earlier, ms", "Now, ms", "Speed-up")
    for seconds in (18, 95) if has_speech else ():
        inputs = common.make_speech(seconds, utterances=8)
        print_race(f"trained, 8 of {seconds} s", *race_loss(earlier, inputs, args.rounds))
    for name, shape in SHAPES.items():
        print_race(name, *race_loss(earlier, common.make_inputs(shape), args.rounds))

    common.print_header("`forced_align`", "Earlier, ms", "Now, ms", "Speed-up")
    if has_speech:
        hour, rounds = common.make_speech(3600), min(args.rounds, 3)
        print_race("trained, an hour", *race_alignment(earlier, hour, rounds))
    for name in ("english", "long"):
        print_race(name, *race_alignment(earlier, common.make_inputs(SHAPES[name]), args.rounds))


if __name__ == "__main__":
    main()
