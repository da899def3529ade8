"""Turns the signals that ask a process to end into a call, so that trials can be deleted first."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def ending_signals() -> list[signal.Signals]:
    """A hang-up counts too, unless `nohup` has asked to ignore it."""
    hangup = [] if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else [signal.SIGHUP]
    return [signal.SIGINT, signal.SIGTERM, *hangup]


@contextmanager
def catching_signals(*steps: Callable[[], None]) -> Iterator[list[int]]:
    """The first signal calls the first step, and so on; the last step repeats. Yields the signals caught."""
    caught: list[int] = []

    def handle(number: int, _frame: object) -> None:
        caught.append(number)
        steps[min(len(caught), len(steps)) - 1]()

    may_handle = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handle) for number in ending_signals() if may_handle}
    try:
        yield caught
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
