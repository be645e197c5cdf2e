import re
import sys

from tests.programs import ROOT, require, run


def test_the_demo_learns_to_read(tmp_path):
    picture = tmp_path / "digits.png"
    printed = run(sys.executable, ROOT / "examples" / "digits.py", "--picture", picture)
    assert float(re.search(r"error rate: ([\d.]+)%", printed)[1]) < 12
    assert float(re.search(r"With a beam search: +([\d.]+)%", printed)[1]) < 12
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_the_middle_half_of_each_text_is_enough_with_gaps():
    require("torch")
    printed = run(sys.executable, ROOT / "examples" / "partial_transcripts.py", OMP_NUM_THREADS="1")
    assert float(re.search(r"error rate: ([\d.]+)%", printed)[1]) <= 14
