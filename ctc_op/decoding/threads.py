"""Runs Python functions on threads.

ThreadPoolExecutor is avoided because it takes a global lock. A signal handler that called this
library while the interrupted code held that lock would deadlock.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from threading import Thread
from typing import Any


def map_on_threads(
    function: Callable[[Any], Any], items: Iterable[Any], threads: int, caller_works: bool
) -> list[Any]:
    """Apply `function` to each item on up to `threads` threads, and return the results in order.

    If a call raises, the exception takes the place of its result and no further item is started.
    With `caller_works`, the calling thread is one of the `threads`.
    """
    tasks = list(enumerate(items))
    pending = iter(tasks)  # shared, so clearing the list stops every thread
    lost = RuntimeError("a signal handler forked during this call, and the child lacks its threads")
    results: list[Any] = [lost] * len(tasks)

    def work() -> None:
        for n, item in pending:
            try:
                results[n] = function(item)
            except Exception as error:
                results[n] = error
                tasks.clear()

    count = min(threads, len(tasks)) - caller_works
    others = [Thread(target=work, daemon=True) for _ in range(count)]
    try:
        for thread in others:
            thread.start()
        if caller_works:
            work()
        for thread in others:
            # Poll, because a signal handler may fork here. The child lacks this thread, so a join
            # without a timeout would never return there.
            while thread.is_alive():
                thread.join(0.05)
    finally:
        tasks.clear()
    return results
