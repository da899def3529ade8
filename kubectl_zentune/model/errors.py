"""The errors that users see. Each names its cause and the next step."""

from collections.abc import Iterable
from difflib import get_close_matches


class ZentuneError(Exception):
    """Something failed. `hint` says what to do next."""

    exit_code = 1

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(f"{message}\n{hint}" if hint else message)
        self.message = message
        self.hint = hint


class InputError(ZentuneError, ValueError):
    """Bad usage or input; nothing was created."""

    exit_code = 2


class ClusterError(ZentuneError):
    """The API server refused a request (`status` is its HTTP code), or was out of reach (0)."""

    def __init__(self, message: str, hint: str = "", status: int = 0) -> None:
        super().__init__(message, hint)
        self.status = status


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A hint that names the nearest known word, or all of them when none is near."""
    names = sorted(known)
    nearest = [name for name in names if word and name.startswith(word)] or get_close_matches(word, names, 1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names)}."


def unreadable(path: object, error: OSError) -> InputError:
    return InputError(f"Cannot read {path}: {error.strerror}.", "Check the file's name.")
