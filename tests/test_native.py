"""The native library as C and C++ programs meet it."""

import os
import sys
from pathlib import Path

import pytest

import ctc_op
from native import recipe
from tests.programs import ROOT, require, run, run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's tools")


def linking(library):
    return library, f"-Wl,-rpath,{Path(library).parent}"


@pytest.mark.source
@pytest.mark.parametrize("sanitizers", ["address,undefined", "thread"])
def test_the_self_test_passes_under_sanitizers(sanitizers):
    folder = ROOT / "build" / sanitizers.replace(",", "-")
    flags = ["-O1", "-g1", f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all"]
    if sanitizers == "thread":  # the threads do the same under every instruction set
        flags.append(recipe.BASELINE_ONLY)
    target = recipe.Target(flags=flags)
    library = recipe.build(folder, folder / "objects", target)
    source, program = ROOT / "tests" / "native" / "selftest.cpp", folder / "selftest"
    target.run(f"-I{folder / 'include'}", source, *linking(library), "-o", program)
    # ThreadSanitizer cannot start under the widest address randomisation.
    assert run("setarch", os.uname().machine, "-R", program).endswith(" passed, 0 failed\n")


def test_a_c_program_uses_both_interfaces(tmp_path):
    compile_c = "cc", "-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror"
    source, program = ROOT / "examples" / "client.c", tmp_path / "client"
    run(
        *compile_c,
        "-I",
        ctc_op.include_dir(),
        source,
        *linking(ctc_op.library_path()),
        "-o",
        program,
    )
    assert run(program).splitlines() == [
        f"{header}: loss 2.462858, gradient -0.70812" for header in ("ctc_op.h", "ctc.h")
    ]


def test_only_the_headers_functions_are_exported():
    headers = "".join(path.read_text() for path in Path(ctc_op.include_dir()).rglob("*.h"))
    symbols = run("nm", "-D", "--defined-only", "-j", ctc_op.library_path()).split()
    assert "compute_ctc_loss" in symbols
    assert [symbol for symbol in symbols if f" {symbol}(" not in headers] == []


FORKING_HANDLER = """
import os, signal, sys, numpy as np, ctc_op
class Stop(Exception): pass
def fork(*_):
    if child := os.fork():
        print(os.waitpid(child, 0)[1], flush=True)
        os._exit(0)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(100)  # a child that hangs must not outlive the test
    if sys.argv[1] == "raises": raise Stop
scores, labels = np.zeros((400_000, 30), np.float32), 1 + np.arange(160_000) % 29
def small(): return ctc_op.ctc_loss(scores[:900], labels[:200], threads=2)
expected = small()
signal.signal(signal.SIGALRM, fork)
signal.setitimer(signal.ITIMER_REAL, 0.2)
try:
    ctc_op.ctc_loss(scores, labels, threads=2)
except (RuntimeError, Stop) as error:
    print(type(error).__name__, "forked" in str(error), small() == expected, flush=True)
"""


@pytest.mark.parametrize(
    ("handler", "error"), [("returns", "RuntimeError True"), ("raises", "Stop False")]
)
def test_a_child_forked_by_a_signal_handler_does_not_wait_for_its_parents_threads(handler, error):
    assert run_python(FORKING_HANDLER, handler).splitlines() == [f"{error} True", "0"]


PADDLE_CLIENT = """
import os, numpy as np, paddle, ctc_op
from tests.contract import assert_accurate, random_problem
paddle.base.core._set_paddle_lib_path(os.path.dirname(ctc_op.library_path()))
for dtype in (np.float32, np.float64):
    problem = random_problem(40, 9, 11, 5).astype(dtype)
    logits = paddle.to_tensor(problem.scores, stop_gradient=False)
    rest = problem.labels.astype("int32"), problem.frame_counts, problem.label_counts
    costs = paddle.nn.functional.ctc_loss(logits, *map(paddle.to_tensor, rest), reduction="none")
    costs.sum().backward()
    assert_accurate(problem, costs.numpy(), logits.grad.numpy())
print(*{line.split()[-1] for line in open("/proc/self/maps") if "libwarpctc" in line})
"""


def test_paddles_own_loss_runs_on_this_library():
    require("paddle")
    assert run_python(PADDLE_CLIENT).split() == [ctc_op.library_path()]
