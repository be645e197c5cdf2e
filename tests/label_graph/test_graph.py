"""Making graphs, their limits, and the calls that refuse them."""

import copy
import pickle
import sys

import numpy as np
import pytest

import ctc_op
import ctc_op.graph as ng
from ctc_op import LabelGraph
from tests.programs import run_python

GRAPHS = [
    "LabelGraph([(0, 1, 3), (0, 2, 1, 0.25), (1, 2, 2)], gaps={1: 0.2})",
    "LabelGraph([])",
    "LabelGraph.from_slots([..., 1, [(2,), ()], {(1, 2): 0.5, (3,): 2.0}], gap_weight=0.7)",
    "LabelGraph.from_slots([1, 2])",
]


@pytest.mark.parametrize("text", GRAPHS)
def test_a_graph_prints_as_the_code_that_makes_it(text):
    assert repr(eval(text)) == text


def test_a_long_graph_prints_its_ends():
    assert "11, 12, <976 more>, 989" in repr(LabelGraph.from_slots(range(1, 1001)))


@pytest.mark.parametrize("text", GRAPHS)
def test_a_pickle_or_a_copy_has_the_same_loss(rng, text):
    graph, logits = eval(text), rng.standard_normal((6, 4))
    for again in pickle.loads(pickle.dumps(graph)), copy.deepcopy(graph):
        assert ctc_op.ctc_loss(logits, again) == ctc_op.ctc_loss(logits, graph)
        assert again == graph
        assert hash(again) == hash(graph)


def test_a_graph_never_changes(rng):
    logits, slots, gaps = rng.standard_normal((6, 4)), [[[1], [2]], 3], {0: 0.5}
    graphs = LabelGraph.from_slots(slots), LabelGraph([(0, 1, 1)], gaps)
    before = [(repr(graph), ctc_op.ctc_loss(logits, graph)) for graph in graphs]
    slots[0][0][0], gaps[0] = 3, 2
    assert [(repr(graph), ctc_op.ctc_loss(logits, graph)) for graph in graphs] == before
    with pytest.raises(AttributeError):
        graphs[0].arcs = []


def test_arrays_and_generators_are_read_as_lists_are():
    assert LabelGraph(np.array([[0, 1, 2, 0.5]])) == LabelGraph([(0, 1, 2, 0.5)])
    slots = (slot for slot in [np.int32(1), np.array([[2, 3], [3, 3]]), {2: np.float32(2)}])
    assert LabelGraph.from_slots(slots) == LabelGraph.from_slots([1, [(2, 3), (3, 3)], {(2,): 2}])


def test_sets_may_hold_alternatives_and_arrays_may_hold_graphs(rng):
    logits, graphs = rng.standard_normal((6, 2, 4)), [LabelGraph.from_slots([{(1,), (2,)}])] * 2
    expected = ctc_op.ctc_loss(logits, [LabelGraph.from_slots([[(1,), (2,)]])] * 2)
    assert ctc_op.ctc_loss(logits, np.array(graphs, object)) == pytest.approx(expected)
    with pytest.raises(TypeError, match=r"pass \[slot\]"):
        LabelGraph.from_slots({1: 0.5, 2: 0.5})
    with pytest.raises(ValueError, match=r"utterance 1 .* label -1"):
        ctc_op.ctc_loss(logits, [graphs[0], [1, -1]])


def test_nodes_need_not_be_numbered_densely_or_lead_anywhere(rng):
    logits = rng.standard_normal((6, 4))
    graph = LabelGraph([(10**9, 10**15, 2), (0, 10**9, 1), (0, 5, 3), (7, 10**9, 3)])
    assert ctc_op.ctc_loss(logits, graph) == pytest.approx(ctc_op.ctc_loss(logits, [1, 2]))


@pytest.mark.parametrize(
    ("arcs", "gaps", "message"),
    [
        ([(0, 1, 1), (1, 0, 1)], None, "arc 1 .* cycle"),
        ([(0, 1, 1), (1, 1, 1)], None, "arc 1 .* cycle"),
        ([(0, 1, -1)], None, "arc 0 has the label -1"),
        ([(0, 1, 1.5)], None, "arc 0 has the label 1.5"),
        ([(0, 1, "a")], None, "arc 0 has the label 'a'"),
        ([(0, 1, 2**40)], None, "arc 0 has the label"),
        ([(0, 1)], None, r"arc 0 is \(0, 1\)"),
        ([(0, 1, 1, 0)], None, "arc 0 has the weight 0"),
        ([(0, 1, 1, -0.7)], None, "arc 0 .* not a logarithm"),
        ([(0, 1, 1, np.nan)], None, "arc 0 has the weight nan"),
        ([(0, 1, 1, np.inf)], None, "arc 0 has the weight inf"),
        ([(0, 1, 1), (2, 3, 1)], None, "node 3, cannot be reached .* arc 1"),
        ([(0, 1, 1)], {2: 0.5}, "node 2, which no arc has"),
        ([(0, 1, 1)], {1: 0}, "gap at node 1 has the weight 0"),
        ([(0, 1, 1)] * 3000 + [(1, 2, 1)] * 3000, None, r"too large from arc \d+"),
    ],
)
def test_a_bad_arc_is_named(arcs, gaps, message):
    with pytest.raises(ValueError, match=message):
        LabelGraph(arcs, gaps)


@pytest.mark.parametrize(
    ("slots", "message"),
    [
        ([1, -1], "slot 1 has the label -1"),
        ([1, None], "slot 1 has the label None"),
        ([1, "ab"], "slot 1 has the label 'ab'"),
        ([1, []], "slot 1 has no alternative"),
        ([1, [1, 2]], r"slot 1 lists 1.*\[\[1\], \[2\]\]"),
        ([[(1, ...)]], "slot 0 has the label Ellipsis"),
        ([1, {(1,): 0}], "slot 1 has the weight 0"),
        ([1, {(1,): 0.2, 1: 0.3}], "slot 1 gives two weights"),
        ([1, *[[(2,), ()]] * 5000], r"too large from slot \d+ .* Slots 1 to \d+ are all optional"),
        (range(10**12), "too large from slot 1048576"),
    ],
)
def test_a_bad_slot_is_named(slots, message):
    with pytest.raises(ValueError, match=message):
        LabelGraph.from_slots(slots)


@pytest.mark.parametrize("call", [ctc_op.ctc_loss, ctc_op.ctc_loss_and_grad, ctc_op.forced_align])
def test_a_graph_is_checked_against_the_scores(call):
    logits, good = np.zeros((6, 2, 4)), LabelGraph.from_slots([1])
    with pytest.raises(ValueError, match="utterance 1 has 0 in slot 2, which is the blank"):
        call(logits, [good, LabelGraph.from_slots([1, ..., [(2, 0)]])])
    with pytest.raises(ValueError, match="utterance 0 has 4 in arc 1, which is outside the 4"):
        call(logits, [LabelGraph([(0, 1, 1), (0, 1, 4)]), good])
    with pytest.raises(ValueError, match="is for 1 utterances, but logits has 2"):
        call(logits, good)
    with pytest.raises(ValueError, match="label_lengths must be None"):
        call(logits, [good, good], None, [1, 1])
    with pytest.raises(ValueError, match=r"input_lengths: utterance 1 has length 7"):
        call(logits, [good, good], [6, 7])


def test_the_other_calls_refuse_a_graph_by_name():
    logits, graph = np.zeros((6, 4)), LabelGraph.from_slots([1])
    with pytest.raises(ValueError, match=r"delay_penalty .* LabelGraph"):
        ctc_op.ctc_loss(logits, graph, delay_penalty=0.1)
    with pytest.raises(TypeError, match="LabelGraph"):
        ctc_op.posteriors(logits, graph)
    with pytest.raises(TypeError, match="LabelGraph"):
        ctc_op.score_hypotheses(logits, [graph])
    axes = ng.make_axis(6, "REC"), ng.make_axis(1, "N"), ng.make_axis(4)
    lengths = ng.placeholder(axes[1:2], dtype="int32")
    for labels in graph, [graph]:
        with pytest.raises(TypeError, match="LabelGraph"):
            ctc_op.ctc(ng.placeholder(axes), labels, lengths, lengths)


def test_jax_refuses_a_graph_by_name():
    pytest.importorskip("jax")
    from ctc_op.jax import ctc_loss

    with pytest.raises(TypeError, match="LabelGraph"):
        ctc_loss(np.zeros((1, 6, 4)), np.zeros((1, 6)), [LabelGraph.from_slots([1])], None)


def test_paddle_refuses_a_graph_by_name():
    paddle = pytest.importorskip("paddle")
    from ctc_op.paddle import ctc_loss

    with pytest.raises(TypeError, match="LabelGraph"):
        ctc_loss(paddle.zeros((6, 1, 4)), [LabelGraph.from_slots([1])], paddle.to_tensor([6]), None)


LONG = """
import numpy as np, ctc_op
def problem(frames, slots):
    scores = np.random.default_rng(0).standard_normal((frames, 30), np.float32)
    choices = [[(1 + i % 29,), (1 + i % 7, 9)] for i in range(slots)]
    return scores, ctc_op.LabelGraph.from_slots([..., *choices])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no interval timer")
@pytest.mark.parametrize("call", ["ctc_loss_and_grad", "forced_align"])
def test_ctrl_c_ends_a_call_that_would_take_a_long_time(call):
    code = f"""
import signal
scores, graph = problem(400_000, 20_000)
signal.signal(signal.SIGALRM, signal.default_int_handler)
out = np.full_like(scores, 7)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    ctc_op.{call}(scores, graph, **({{"out": out}} if "grad" in "{call}" else {{}}))
except KeyboardInterrupt:
    print((out == 7).any(), np.isfinite(ctc_op.ctc_loss(*problem(9, 2))))
"""
    assert run_python(LONG + code).split() == ["True", "True"]
