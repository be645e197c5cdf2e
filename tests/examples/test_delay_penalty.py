import re
import sys

from tests.programs import ROOT, require, run


def test_a_penalty_makes_a_streaming_model_write_its_labels_earlier():
    require("torch")
    printed = run(sys.executable, ROOT / "examples" / "delay_penalty.py", OMP_NUM_THREADS="1")
    plain, hurried = map(float, re.findall(r"labels are (-?[\d.]+) frames late", printed))
    assert hurried < plain - 1
