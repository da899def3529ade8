"""Who is working on a study."""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kubectl_zentune.model.errors import InputError
from kubectl_zentune.storage.folders import LOCK


class StudyLock:
    """Held by the one process that works on a study. The system frees it when that process dies."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._descriptor: int | None = None

    def try_acquire(self) -> bool:
        try:
            descriptor = os.open(self._folder / LOCK, os.O_RDONLY | os.O_CREAT, 0o600)
        except OSError as error:
            raise InputError(
                f"Cannot lock {self._folder}: {error.strerror}.", "Check that you own that folder."
            ) from error
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return False
        self._descriptor = descriptor
        return True

    def acquire(self) -> None:
        for _ in range(5):  # `list` holds the lock for an instant to see whether a study runs
            if self.try_acquire():
                return
            time.sleep(0.05)
        raise InputError(
            f"Another process is working on the study '{self._folder.name}'.",
            f"Wait for it or stop it. To look at the study: kubectl zentune show {self._folder.name}",
        )

    def release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    lock = StudyLock(folder)
    lock.acquire()
    try:
        yield
    finally:
        lock.release()


def is_in_use(folder: Path) -> bool:
    if not (folder / LOCK).exists():
        return False
    lock = StudyLock(folder)
    free = lock.try_acquire()
    lock.release()
    return not free
