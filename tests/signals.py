"""Signals that arrive during a native call."""

import contextlib
import signal

import pytest

from ctc_op._core import signals


@contextlib.contextmanager
def handling_in_native_code(handler):
    """A signal that is handled only after a call has returned does nothing, so a test can fail."""

    def handle(_, frame):
        if frame.f_code.co_filename == signals.__file__ and frame.f_code.co_name != "poll":
            signal.setitimer(signal.ITIMER_REAL, 0)
            handler()

    before = signal.signal(signal.SIGALRM, handle)
    signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def press_ctrl_c():
    raise KeyboardInterrupt


def assert_is_interrupted(call):
    with handling_in_native_code(press_ctrl_c), pytest.raises(KeyboardInterrupt):
        call()
