"""Bounds the work spent on someone else's job. A thread cannot be ended, so its long loops ask."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from kubectl_zentune.model.errors import ZentuneError

_check: ContextVar[Callable[[], None] | None] = ContextVar("time_limit", default=None)


class OutOfTimeError(ZentuneError):
    """Not an InputError, which code that only tries an edit would take for an answer."""


@contextmanager
def time_limit(seconds: float, is_cancelled: Callable[[], bool] = bool) -> Iterator[None]:
    """Counts this thread's own processor time, so that a busy machine or a slow server fails no job."""
    end = time.thread_time() + seconds

    def check() -> None:
        if time.thread_time() > end or is_cancelled():
            raise OutOfTimeError(
                f"Checking the job takes more than the limit of {seconds:g} s.",
                "Move its long script into the image, or tune fewer fields.",
            )

    token = _check.set(check)
    try:
        yield
    finally:
        _check.reset(token)


def check_time() -> None:
    check = _check.get()
    if check:
        check()
