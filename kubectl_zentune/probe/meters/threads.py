"""Threads of the probe's own, which the program neither lists nor waits for."""

from __future__ import annotations

import _thread
from collections.abc import Callable
from typing import Any


def start_thread(function: Callable[..., None], *args: Any) -> None:
    signals: Any = __import__("_signal")  # `signal` would import `enum`
    # A thread is born with its parent's mask. So this one never takes a signal that the program has blocked.
    mask = signals.pthread_sigmask(signals.SIG_BLOCK, signals.valid_signals())
    try:
        _thread.start_new_thread(function, args)
    finally:
        signals.pthread_sigmask(signals.SIG_SETMASK, mask)
