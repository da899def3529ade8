"""Who is working on a study. The system frees a lock when the process that holds it dies."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kubectl_zentune.model.errors import InputError
from kubectl_zentune.storage.folders import LOCK

_PATIENCE = 0.25  # seconds; `list` holds the lock for an instant to see whether a study runs
_PAUSE = 0.05  # between tries


@contextmanager
def try_lock(folder: Path, patience: float = 0.0) -> Iterator[bool]:
    """Holds the folder's lock if it can be had, and says whether it does."""
    try:
        descriptor = os.open(folder / LOCK, os.O_RDONLY | os.O_CREAT, 0o600)
    except OSError as error:
        raise InputError(
            f"Cannot lock {folder}: {error.strerror}.", "Check that you own that folder."
        ) from error
    with open(descriptor, "rb"):
        end = time.monotonic() + patience
        while not (is_held := _take(descriptor)) and time.monotonic() < end:
            time.sleep(_PAUSE)
        yield is_held


def _take(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    with try_lock(folder, _PATIENCE) as is_held:
        if not is_held:
            raise InputError(
                f"Another process is working on the study '{folder.name}'.",
                f"Wait for it or stop it. To look at the study: kubectl zentune show {folder.name}",
            )
        yield


def is_in_use(folder: Path) -> bool:
    if not (folder / LOCK).exists():
        return False
    with try_lock(folder) as is_held:
        return not is_held
