"""The probe's own errors go to the host as records, and never to the program."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from kubectl_zentune.probe import channel
from kubectl_zentune.probe.protocol import CODE_NAME

_MOST_ERRORS = 5  # from one process; later ones mostly follow from the first
_MOST_CHARACTERS = 200
# These speak of code. The text of any other may quote the program's data, and so a secret.
_QUOTED = (AttributeError, ImportError, NameError, OverflowError, SyntaxError, TypeError)

_reported: set[tuple[str, int]] = set()


def guarded(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, but where it would raise, it reports that and returns None."""

    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            report(error)
            return None

    return call


def report(error: Exception) -> None:
    try:
        place = _last_own_line(error)
        if place in _reported or len(_reported) >= _MOST_ERRORS:
            return
        _reported.add(place)
        text = type(error).__name__ + (f": {error}" if isinstance(error, _QUOTED) else "")
        channel.send_once("error", module=place[0], line=place[1], exception=text[:_MOST_CHARACTERS])
    except Exception:
        pass  # out of memory or of stack, so there is no way left to tell


def _last_own_line(error: Exception) -> tuple[str, int]:
    place, traceback = ("", 0), error.__traceback__
    while traceback:
        _, is_own, module = traceback.tb_frame.f_code.co_filename.rpartition(f"{CODE_NAME}/")
        if is_own:
            place = (module, traceback.tb_lineno)
        traceback = traceback.tb_next
    return place


def hide_frame(error: BaseException) -> None:
    """Takes the calling wrapper out of the traceback of the program's own error, from Python 3.11 on."""
    error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
