"""Feeding, variables, and a stranger's op."""

import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import ctc_op.graph as ng
from ctc_op.transformers import Kernel, make_transformer, register_kernel

A = ng.make_axis(2, "A")
X, COUNTS = ng.placeholder([A]), ng.placeholder([A], "int32")


@pytest.fixture
def transformer():
    with make_transformer("cpu") as transformer:
        yield transformer


def test_one_op_gives_an_array_and_a_list_a_tuple_that_later_calls_leave_alone(transformer):
    one, many = transformer.computation(X * 2, X), transformer.computation([X, X * 2], X)
    first, pair = one([1, 2]), many(feed_dict={X: [[3], [4]]})
    one([0, 0]), many([0, 0])
    assert first.tolist() == [2, 4]
    assert isinstance(pair, tuple)
    assert [array.tolist() for array in pair] == [[3, 4], [6, 8]]


@pytest.mark.parametrize(
    ("error", "pattern", "values", "feed_dict"),
    [
        (ValueError, "no value was given", [[1, 2]], None),
        (ValueError, "got 3 values for 2", [[1, 2]] * 3, None),
        (ValueError, "both by position", [[1, 2]] * 2, {X: [1, 2]}),
        (TypeError, "must be placeholders", [[1, 2]] * 2, {"x": 1}),
        (ValueError, r"parameter 0 has shape \(\)", [1, [1, 2]], None),
        (ValueError, r"parameter 1 has 2.5 at \[1\]", [[1, 2], [1, 2.5]], None),
        (ValueError, "has 4294967297 .* int32", [[1, 2], [2**32 + 1, 2]], None),
        (TypeError, "must hold numbers", [["a", "b"], [1, 2]], None),
    ],
)
def test_a_bad_feed_is_refused(transformer, error, pattern, values, feed_dict):
    step = transformer.computation(X + COUNTS, X, COUNTS)
    with pytest.raises(error, match=pattern):
        step(*values, feed_dict=feed_dict)
    assert step([1, 2], [3.0, 4.0]).tolist() == [4, 6]


def test_variables_last_and_are_shared_within_a_transformer_only(transformer):
    v = ng.variable([A], initial_value=[1, 2])
    double = transformer.computation([v, ng.assign(v, v * 2), v, v + 1])
    double()
    assert [array.tolist() for array in double()] == [[2, 4], [4, 8], [4, 8], [5, 9]]
    assert transformer.computation(v)().tolist() == [4, 8]
    assert make_transformer().computation(v)().tolist() == [1, 2]
    transformer.computation(ng.assign(v, 7))()
    assert transformer.computation(v)().tolist() == [7, 7]


def test_a_derivative_ignores_assignments_made_after_its_function_ran(transformer):
    a, b = ng.variable([], initial_value=2), ng.variable([], initial_value=5)
    loss = a * b
    updates = [ng.assign(v, v - ng.deriv(loss, v)) for v in (a, b)]
    assert transformer.computation(ng.sequential([*updates, loss]))() == 10
    assert transformer.computation([a, b])() == (2 - 5, 5 - 2)


@pytest.mark.parametrize("order", [1, -1])
def test_updates_may_come_in_any_order_and_before_the_loss(transformer, order):
    a, b = ng.variable([], initial_value=1), ng.variable([], initial_value=2)
    loss = (a + 1) * (b + 1)
    updates = [ng.assign(v, v - ng.deriv(loss, v)) for v in (a, b)[::order]]
    assert transformer.computation([ng.sequential([*updates, loss]), a, b])() == (6, -2, 0)


def test_a_derivative_through_an_assignment_is_refused():
    v = ng.variable([A])
    with pytest.raises(NotImplementedError, match="through an assignment"):
        ng.deriv(ng.sequential([ng.assign(v, 2 * X), v * v]), X)


def test_a_closed_transformer_says_so(transformer):
    step = transformer.computation(X, X)
    transformer.close()
    with pytest.raises(RuntimeError, match="closed"):
        step([1, 2])


def test_the_scratch_area_only_grows(transformer):
    large = transformer.runtime.scratch_buffer(1000)
    assert transformer.runtime.scratch_buffer(10) is large
    assert transformer.runtime.scratch_buffer(2000).size >= 2000


class Log(ng.Op):
    def __init__(self, x):
        super().__init__([x], x.axes)

    def adjoint(self, index, delta):
        return delta / self.saved(0)


@register_kernel(Log, "cpu")
class LogKernel(Kernel):
    bindings = 0

    def bind_buffers(self):
        LogKernel.bindings += 1
        [self.x] = (self.tensor_view_from_td(td).tensor for td in self.op.call_info())
        self.out = self.tensor_view_from_td(self.op.tensor_description()).tensor

    def execute(self):
        np.log(self.x, out=self.out, where=self.x > 0)

    def check(self):
        if (self.x <= 0).any():
            raise ValueError("no logarithm")


def test_a_strangers_op_binds_once_and_its_check_guards_the_variables(transformer):
    total, bindings = ng.variable([A]), LogKernel.bindings
    step = transformer.computation([ng.assign(total, total + 1), ng.deriv(Log(X) * Log(X), X)], X)
    with pytest.raises(ValueError, match="no logarithm"):
        step([1, -1])
    count, derivative = step([1, 2])
    assert count.tolist() == [1, 1]
    assert derivative == pytest.approx([0, np.log(2)])
    assert LogKernel.bindings == bindings + 2


def test_an_op_without_a_kernel_is_named(transformer):
    class Unknown(ng.Op):
        pass

    with pytest.raises(NotImplementedError, match="Unknown on 'cpu'"):
        transformer.computation(Unknown([X], [A]), X)


class Interrupted(ng.Op):
    """Twice its argument, by way of the scratch area. `meanwhile` stands for a signal handler."""

    def __init__(self, x, meanwhile):
        super().__init__([x], x.axes, x.dtype)
        self.meanwhile = meanwhile


@register_kernel(Interrupted, "cpu")
class InterruptedKernel(Kernel):
    def execute(self):
        descriptions = self.op.tensor_description(), *self.op.call_info()
        out, x = (self.tensor_view_from_td(td).tensor for td in descriptions)
        scratch = self.transformer.runtime.scratch_buffer(x.nbytes)[: x.nbytes].view(x.dtype)
        scratch[:] = x
        self.op.meanwhile()
        out[...] = 2 * scratch


def doubling(transformer, meanwhile=dict):
    x = ng.placeholder([ng.make_axis(1)])
    return transformer.computation(Interrupted(x, meanwhile), x)


def test_a_call_from_within_another_leaves_its_scratch_alone(transformer):
    inner, found = doubling(transformer), []
    outer = doubling(transformer, lambda: found.append(inner([5])))
    assert [outer([1]), *found] == [2, 10]


def test_a_computation_cannot_interrupt_itself(transformer):
    again = [True]
    outer = doubling(transformer, lambda: again and outer([again.pop()]))
    with pytest.raises(RuntimeError, match="a computation that is running"):
        outer([1])
    assert outer([3]) == 6


def counting(transformer, monkeypatch, handler):
    """A step that counts in two variables, and is interrupted between their two assignments."""
    counts = ng.variable([]), ng.variable([])
    copy, copies = transformer.runtime.copy, []

    def interrupted(target, source):
        copy(target, source)
        copies.append(target)
        if len(copies) == 3:  # the first two are the kernels'
            handler()

    monkeypatch.setattr(transformer.runtime, "copy", interrupted)
    step = transformer.computation([ng.assign(count, count + 1) for count in counts])
    return step, transformer.computation(counts)


def test_a_signal_handler_sees_all_of_a_calls_assignments(transformer, monkeypatch):
    found = []
    step, read = counting(transformer, monkeypatch, lambda: found.append(read()))
    step()
    assert [*found, read()] == [(1, 1), (1, 1)]


def test_ctrl_c_leaves_no_call_half_assigned(transformer, monkeypatch):
    step, read = counting(transformer, monkeypatch, mock.Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        step()
    assert [read(), step()] == [(1, 1), (2, 2)]


def test_a_signal_handler_may_close_the_transformer(transformer):
    count = ng.variable([ng.make_axis(1)], initial_value=3)
    step = transformer.computation(ng.assign(count, Interrupted(count, transformer.close)))
    assert step() == 6
    with pytest.raises(RuntimeError, match="closed"):
        step()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_does_not_wait_for_its_parents_threads(transformer):
    parent, started, forked = os.getpid(), threading.Event(), threading.Event()
    double = doubling(transformer, lambda: os.getpid() == parent and (started.set(), forked.wait()))
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(double, [1])
        started.wait()
        child = multiprocessing.get_context("fork").Process(
            target=lambda: os._exit(int(double([4])[0]))
        )
        child.start()
        forked.set()
    child.join(60)
    child.kill()
    assert (result.result(), child.exitcode) == (2, 8)
