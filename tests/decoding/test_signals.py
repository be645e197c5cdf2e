"""Decoding among signals and forks."""

import os
import queue
import signal
import sys
import threading

import numpy as np
import pytest

from ctc_op import BeamDecoder, LanguageModel
from tests.decoding.models import write
from tests.programs import require, run_python
from tests.signals import assert_is_interrupted, handling_in_native_code

pytestmark = [
    pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs timer signals and fork"),
    pytest.mark.filterwarnings("ignore:.*fork"),
]
VOCABULARY = list("_|ABC")


@pytest.fixture
def noise(rng):
    """Some seconds of work for a wide beam."""
    return rng.standard_normal((20_000, 5))


@pytest.fixture(scope="module")
def large_model(tmp_path_factory):
    words = np.random.default_rng(0).integers(65, 68, (400_000, 32), np.uint8).view("S32").ravel()
    lines = b"\n-6 ".join([b"\\data\\\nngram 1=400000\n\\1-grams:", *words.tolist()])
    return write(tmp_path_factory.mktemp("model"), lines + b"\n\\end\\\n")


@pytest.mark.parametrize("lexicon", [None, ["AB", "C", "CAB"]])
def test_ctrl_c_stops_a_batch_a_feed_and_each_reading_of_what_that_left(lexicon, noise):
    decoder = BeamDecoder(VOCABULARY, beam_width=2000, beam_threshold=30, lexicon=lexicon)
    assert_is_interrupted(lambda: decoder.decode([noise] * 3, batch_first=True, threads=2))
    stream = decoder.stream()
    assert_is_interrupted(lambda: stream.feed(noise))
    assert stream.frames in (0, len(noise))
    if stream.frames:
        for name in "text", "settled", "silent_frames":
            assert_is_interrupted(lambda name=name: getattr(stream, name))
        assert_is_interrupted(stream.finish)


@pytest.mark.parametrize("lexicon", [None, ["AB", "C", "CAB"]])
def test_a_stream_goes_on_after_ctrl_c(lexicon, noise):
    decoder = BeamDecoder(VOCABULARY, beam_width=100, lexicon=lexicon)
    stream = decoder.stream()
    assert_is_interrupted(lambda: stream.feed(noise))
    stream.feed(noise[stream.frames :])
    assert stream.finish()[0].score == decoder.decode(noise)[0].score


def test_ctrl_c_stops_the_listing_of_many_long_hypotheses(rng):
    logits = np.full((50_000, 2, 5), -np.inf)
    logits[:, 0, 2], logits[:, 1, 1], logits[:100:10, 0, 3] = 0, 0, rng.uniform(-1, 0, 10)
    stream = BeamDecoder(VOCABULARY, beam_width=500).stream()
    stream.feed(logits.reshape(-1, 5))
    assert_is_interrupted(lambda: stream.finish(n_best=500))
    assert stream.finish()[0].text == " ".join("A" * 50_000)


def test_ctrl_c_stops_the_indexing_of_a_models_words_and_a_fork_can_make_its_own(large_model):
    model = LanguageModel(large_model)
    assert_is_interrupted(lambda: BeamDecoder(VOCABULARY, model))

    def make():
        return BeamDecoder(VOCABULARY, model).decode(np.zeros((1, 5)))

    with handling_in_native_code(lambda: statuses.append(status_of_fork(make))):
        statuses = []
        make()
    assert statuses == [0]


def test_a_handler_that_uses_a_stream_during_its_call_is_refused(noise):
    stream, refused = BeamDecoder(VOCABULARY, beam_width=100).stream(), []

    def use():
        for call in lambda: stream.text, stream.finish, lambda: stream.feed(noise):
            with pytest.raises(RuntimeError, match=r"middle of a call, .* signal handler"):
                call()
            refused.append(call)

    with handling_in_native_code(use):
        stream.feed(noise)
    assert (len(refused), stream.frames) == (3, len(noise))


def status_of_fork(work):
    """0 if `work` returns in a child. One that hangs is ended."""
    if not (child := os.fork()):
        status = 1
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(120)
            work()
            status = 0
        finally:
            os._exit(status)
    return os.waitpid(child, 0)[1]


def test_a_child_is_refused_a_stream_that_another_thread_was_feeding(noise):
    decoder, has_begun, may_go_on = BeamDecoder(VOCABULARY), threading.Event(), threading.Event()
    busy, idle = decoder.stream(), decoder.stream()

    class SlowScores:
        def __array__(self, *_, **__):
            has_begun.set()
            may_go_on.wait()
            return noise[:9]

    def in_child():
        idle.feed(noise[:9])
        assert idle.finish() == decoder.decode(noise[:9])
        with pytest.raises(RuntimeError, match=r"middle of a call, .* fork"):
            busy.finish()

    thread = threading.Thread(target=busy.feed, args=[SlowScores()])
    thread.start()
    has_begun.wait()
    status = status_of_fork(in_child)
    may_go_on.set()
    thread.join()
    assert (status, busy.frames) == (0, 9)


def test_a_child_can_make_a_decoder_whichever_function_another_threads_is_in():
    stops, seen, statuses = queue.SimpleQueue(), set(), {}

    def make():
        decoder = BeamDecoder(["_", "▁A", "▁B", "C"], hotwords=["AC"], lexicon=["AC", "B"])
        decoder.decode(np.eye(4))[0].timed(0.02).lines  # noqa: B018

    def stop_in_each_function(frame, event, _):
        is_ours = frame.f_globals.get("__name__", "").startswith("ctc_op.")
        if event == "call" and is_ours and frame.f_code not in seen:
            seen.add(frame.f_code)
            stops.put((frame.f_code.co_name, may_go_on := threading.Event()))
            may_go_on.wait()

    def make_with_stops():
        sys.setprofile(stop_in_each_function)
        try:
            make()
        finally:
            stops.put(None)

    threading.Thread(target=make_with_stops, daemon=True).start()
    for name, may_go_on in iter(stops.get, None):
        statuses[name] = status_of_fork(make)
        assert statuses[name] == 0, name
        may_go_on.set()
    assert {"subword_affix", "lines"} <= statuses.keys()


def test_a_handler_can_make_a_pattern_while_another_is_made():
    require("interegular")
    program = """
import signal, ctc_op
made = []

def handler(*_):
    made.append(ctc_op.BeamDecoder("_|A", pattern="A+"))
    signal.setitimer(signal.ITIMER_REAL, 0.0005 if len(made) < 30 else 0)

signal.signal(signal.SIGALRM, handler)
handler()
while len(made) < 30:
    ctc_op.BeamDecoder("_|A", pattern="A")
print(len(made))
"""
    assert run_python(program, timeout=60).split() == ["30"]
