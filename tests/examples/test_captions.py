"""The example of a stream."""

import json
import sys

import numpy as np
import pytest

from tests.decoding.models import spoken
from tests.programs import ROOT, run


@pytest.mark.source
def test_words_settle_on_the_screen_and_a_pause_ends_the_line(tmp_path):
    tokens = list("_|ABC")
    np.save(tmp_path / "logits.npy", spoken(f"AB|CAB|BA{'_' * 50}CC|A", tokens, sure=12))
    (tmp_path / "vocab.json").write_text(json.dumps({token: c for c, token in enumerate(tokens)}))
    files = tmp_path / "logits.npy", tmp_path / "vocab.json"
    shown = run(sys.executable, ROOT / "examples" / "captions.py", *files).split("\033[K")
    captions = [caption.strip() for caption in shown]
    assert "AB CAB [BA]" in captions
    assert [caption for caption in captions if caption and "[" not in caption] == [
        "AB CAB BA",
        "CC A",
    ]
