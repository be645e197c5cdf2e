"""Programs and files that were made with a release work with today's code."""

import importlib
import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

import ctc_op
from ctc_op.pyctcdecode import BeamSearchDecoderCTC
from tests.programs import require, run
from tests.released.record import MODULES, THE_CUT, TOKENS, describe

HERE = Path(__file__).parent
RELEASES = ["8fcb612", "892438c", "9d810ec"]
SIGNATURES = {name: json.loads((HERE / name / "signatures.json").read_text()) for name in RELEASES}
NEEDS = {"torch": "torch", "jax": "jax", "paddle": "paddle", "plot": "matplotlib"}
# Where a call has a vocabulary, these defaults became None, which means the same wherever they were
# right. tests/vocabulary/test_vocabulary.py holds it to that.
WORKED_OUT = {("blank", "0"), ("separator", "'|'"), ("frame_seconds", "1.0")}
# CHANGELOG.md has the upgrade step for each of these.
NEW_DEFAULTS = {("lm_weight", "0.7", "0.5")}
REMOVED = {"ctc_op:UnnormalizedWarning"}
SCORES = np.log(np.array([[1, 8, 1], [8, 1, 1], [1, 1, 8], [1, 2, 7]]) / 10)

each_release = pytest.mark.parametrize("release", RELEASES)
opens_arrays = pytest.mark.skipif(
    np.__version__ == "1.26.0", reason="it opens no array that NumPy 2 pickled"
)


@pytest.fixture(params=RELEASES[1:])
def stored(request, monkeypatch):
    """Opens a release's pickle, beside the language model that it may name."""
    monkeypatch.chdir(HERE / request.param)
    return lambda name: pickle.loads(Path(f"{name}.pickle").read_bytes())


since_format_3 = pytest.mark.parametrize("stored", RELEASES[2:], indirect=True)


def assert_takes_the_same_calls(released, today, what):
    by_position = [p for p in released if p[1] != "KEYWORD_ONLY"]
    for then, now in zip(by_position, today, strict=False):
        assert then[:2] == now[:2], what
    defaults = {name: default for name, _, default in today}
    for name, _, default in released:
        assert name in defaults, what
        now = defaults.pop(name)
        is_worked_out = now == "None" and (name, default) in WORKED_OUT
        assert default in (None, now) or is_worked_out or (name, default, now) in NEW_DEFAULTS, what
    is_variadic = {name for name, kind, _ in today if kind.startswith("VAR")}
    assert {name for name, default in defaults.items() if default is None} <= is_variadic, what


@pytest.mark.parametrize(
    ("release", "module"),
    [
        (r, m)
        for r in RELEASES
        for m in MODULES
        if any(n.startswith(f"{m}:") for n in SIGNATURES[r])
    ],
)
def test_released_names_take_the_same_calls(release, module):
    if needed := NEEDS.get(module.removeprefix("ctc_op.")):
        require(needed)
    for name, released in SIGNATURES[release].items():
        if name.startswith(f"{module}:") and name not in REMOVED:
            today = describe(getattr(importlib.import_module(module), name.partition(":")[2]))
            assert released.keys() <= today.keys(), name
            for member, parameters in released.items():
                is_undocumented = name.endswith(":Stream") and member == "__init__"
                if parameters is not None and not is_undocumented:
                    assert_takes_the_same_calls(parameters, today[member], f"{name} {member}")


@opens_arrays
@each_release
def test_a_released_alignment_opens_whole(release):
    for alignment in pickle.loads((HERE / release / "alignments.pickle").read_bytes()):
        assert alignment.path.tolist() == [1, 0, 2, 2]
        assert alignment.score == pytest.approx(np.log(0.8**3 * 0.7))
        np.testing.assert_allclose(alignment.spans, [(1, 0, 1, 0.8), (2, 2, 4, 0.75)])
        assert [word[:3] for word in alignment.words("_ab")] == [("ab", 0, 4)]


@each_release
def test_a_released_pytorch_checkpoint_opens_whole(release):
    torch = pytest.importorskip("torch")
    ours, warp = torch.load(HERE / release / "torch_losses.pt", weights_only=False)
    scores, rest = torch.tensor(np.stack([SCORES, SCORES + 1])), ([[1], [0]], [4, 0], [1, 1])
    expected = ctc_op.ctc_loss(SCORES, [1], blank=2)
    assert ours(scores, *rest).item() == pytest.approx(expected)
    assert warp(scores.transpose(0, 1), *rest).item() == pytest.approx(expected / 2)


@each_release
def test_a_released_paddle_layer_opens_whole(release):
    paddle = pytest.importorskip("paddle")
    layer = pickle.loads((HERE / release / "paddle_loss.pickle").read_bytes())
    loss = layer(paddle.to_tensor(SCORES[:, None]), [[1, 0]], [4], [2])
    assert loss.item() == pytest.approx(ctc_op.ctc_loss(SCORES, [1, 0], blank=2))


def test_a_released_language_model_opens_whole(stored):
    assert stored("model").score("THE CAT") == pytest.approx(-3 * np.log(10))


@opens_arrays
def test_a_released_decoder_finds_its_released_hypotheses(stored):
    released, decoder = stored("hypotheses"), stored("decoder")
    assert [hypothesis.text for hypothesis in released] == ["THE CAT", "THE CUT"]
    assert "beam_width=7" in repr(decoder)
    for copy in decoder, pickle.loads(pickle.dumps(decoder)):
        for then, now in zip(released, copy.decode(THE_CUT, n_best=2), strict=True):
            assert (now.text, now.labels.tolist()) == (then.text, then.labels.tolist())
            assert (now.score, now.ctc_score) == pytest.approx((then.score, then.ctc_score))
            assert [word[:3] for word in now.words] == [word[:3] for word in then.words]


def test_a_released_decoder_keeps_its_blank_separator_and_hotwords(stored):
    logits = 12.0 * np.eye(7)[[0, 6, 1, 2, 5, 6]]
    logits[4, 3] = 11
    [best] = stored("subwords").decode(logits)
    assert (best.text, best.score - best.ctc_score) == ("THE CAT", pytest.approx(3))


@since_format_3
@pytest.mark.parametrize(
    ("name", "gain"),
    [
        ("default_weights", 2 * 0.5 - 0.7 * 3 * np.log(10)),
        ("closed", 2 * 0.5 - 0.7 * 3 * np.log(10)),
        ("letter_model", 2 * 0.5 - 0.7 * 8 * np.log(10)),
        ("lexicon", 0),
        ("pattern", 0),
    ],
)
def test_a_released_decoder_keeps_its_weights_and_constraints(stored, name, gain):
    [best] = stored(name).decode(THE_CUT)
    assert (best.text, best.score - best.ctc_score) == ("THE CAT", pytest.approx(gain))


def assert_is_the_released_drop_in(decoder):
    text, _, _, ctc_score, score = decoder.decode_beams(THE_CUT)[0]
    assert (text, score - ctc_score) == ("THE CAT", pytest.approx(2 - 0.6 * 3 * np.log(10)))
    assert pickle.loads(pickle.dumps(decoder)).decode(THE_CUT, beam_width=5) == "THE CAT"


def test_a_released_drop_in_decoder_opens_whole(stored):
    assert_is_the_released_drop_in(stored("drop_in"))


@pytest.mark.parametrize("release", RELEASES[2:])
def test_a_released_drop_in_decoders_folder_opens_whole(release):
    assert_is_the_released_drop_in(BeamSearchDecoderCTC.load_from_dir(HERE / release / "drop_in"))


@pytest.mark.parametrize("release", RELEASES[2:])
def test_a_released_recogniser_loads_its_model(release, tmp_path, monkeypatch):
    from tests import wav2vec2

    wav2vec2.save_small_model(tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    recogniser = pickle.loads((HERE / release / "recogniser.pickle").read_bytes())
    logits = recogniser.logits((np.zeros(16000, np.float32), 16000))
    assert logits.shape == (49, len(wav2vec2.TOKENS))


@opens_arrays
def test_released_spans_and_words_open_whole(stored):
    alignment, spans, words = stored("words")
    assert (alignment.spans, alignment.words(TOKENS)) == (spans, words)
    assert [(word.text, word.start, word.end) for word in words] == [("THE", 1, 4), ("CUT", 5, 9)]


@opens_arrays
def test_a_released_text_alignment_opens_whole_and_its_json_keeps_every_key(stored, tmp_path):
    found = stored("text")
    assert isinstance(found, ctc_op.TextAlignment)
    assert [word.text for word in found.unspoken] == ["Nobody", "said", "this."]
    found.save(tmp_path / "text.srt")
    assert "The cut." in (tmp_path / "text.srt").read_text()
    found.save(tmp_path / "text.json")
    then, now = (json.loads(Path(folder, "text.json").read_text()) for folder in (".", tmp_path))
    for old, new in zip(then.pop("words"), now["words"], strict=True):
        assert old.items() <= new.items()
    assert then.items() <= now.items()


@opens_arrays
@since_format_3
def test_released_lines_open_whole_and_a_training_set_keeps_every_key(stored, tmp_path):
    found, lines = stored("text"), stored("lines")
    assert found.lines == lines
    assert [line[:3] for line in lines] == [
        ("The cut.", 0.5, 4.5),
        ("Nobody said this.", None, None),
    ]
    found.save(tmp_path / "text.jsonl")
    then, now = (json.loads(Path(folder, "text.jsonl").read_text()) for folder in (".", tmp_path))
    assert then.keys() <= now.keys()
    assert (now["audio_filepath"], now["text"]) == (then["audio_filepath"], then["text"])


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's tools")
@each_release
def test_a_client_of_the_released_headers_runs_on_todays_library(release, tmp_path):
    library, program = Path(ctc_op.library_path()), tmp_path / "client"
    linking = library, f"-Wl,-rpath,{library.parent}"
    headers = f"-DRELEASE_{release}", "-I", HERE / release / "include"
    run("cc", "-std=c11", *headers, HERE / "client.c", *linking, "-o", program)
    assert run(program).splitlines() == [
        "loss 2.462858, gradient -1.41625",
        "path 1 2",
        "status 2, bad label",
    ]
