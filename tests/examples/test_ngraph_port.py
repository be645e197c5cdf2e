import re
import sys

from tests.programs import ROOT, run


def test_the_ported_loop_learns_and_the_binding_agrees_with_the_op():
    printed = run(sys.executable, ROOT / "examples" / "ngraph_port.py")
    first, last, difference = map(float, re.findall(r"\d+\.\d+(?:e-\d+)?", printed))
    assert last < first / 4
    assert difference == 0
