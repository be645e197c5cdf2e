"""Python work on threads. ThreadPoolExecutor's global lock would hang a signal handler's call."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from threading import Thread
from typing import Any


def map_on_threads(
    function: Callable[[Any], Any], items: Iterable[Any], threads: int, caller_works: bool
) -> list[Any]:
    """`function` of each item. An exception stands for its result, and no later item is begun."""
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
            while thread.is_alive():  # A plain join would never end in a handler's forked child.
                thread.join(0.05)
    finally:
        tasks.clear()
    return results
