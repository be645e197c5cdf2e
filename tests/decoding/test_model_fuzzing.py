"""Damaged model files of every kind, under the sanitizers."""

import sys

import pytest

from native import recipe
from tests.decoding.models import arpa_text, probing_bytes, random_ngrams, write
from tests.decoding.tries import TRIE_TYPES, trie_bytes
from tests.programs import ROOT, run

READERS = ["arpa", "binary", "probing", "trie_file"]


@pytest.mark.source
@pytest.mark.skipif(sys.platform != "linux", reason="uses the sanitizers")
@pytest.mark.parametrize("trials", [1000, pytest.param(50_000, marks=pytest.mark.slow)])
def test_a_damaged_file_is_refused_or_safe_to_use(trials, rng, tmp_path):
    bigrams, fourgrams = (random_ngrams(rng, "ABCDEFGH", *size) for size in [(2, 3), (4, 40)])
    contents = [trie_bytes(ngrams, kind) for ngrams in (bigrams, fourgrams) for kind in TRIE_TYPES]
    contents += [form(random_ngrams(rng, "AB", 3, 3)) for form in (probing_bytes, arpa_text)]
    files = [write(tmp_path, content, f"{n}.model") for n, content in enumerate(contents)]

    # As one unit, the sources compile their headers only once.
    sources = ["common/interruption", "common/platform", *(f"lm/{name}" for name in READERS)]
    included = [f"-include{recipe.NATIVE / name}.cpp" for name in sources]
    target = recipe.Target(flags=["-O0", "-fsanitize=address,undefined", "-fno-sanitize-recover"])
    target.run(*included, ROOT / "tests" / "native" / "fuzz_models.cpp", "-o", tmp_path / "fuzz")

    accepted = list(map(int, run(tmp_path / "fuzz", trials, 1, *files, timeout=3600).split()))
    assert len(accepted) == len(files)
    assert all(0.01 * trials < count < 0.7 * trials for count in accepted)
