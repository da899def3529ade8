"""Wraps the program's functions so that it cannot tell, and finds the lines that call them."""

from __future__ import annotations

import functools
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from time import monotonic as clock
from typing import Any

from kubectl_zentune.probe.errors import guarded, hide_frame
from kubectl_zentune.probe.orders import order
from kubectl_zentune.probe.protocol import CODE_NAME

_MOST_PATH = 300  # characters, so that a record has room for it
_ONLY_THE_FRAMES = 3  # references to its variables' snapshot: its own, the reader's, and the count's argument
_VERSION_FOLDER = re.compile(r"/\.\.[\d_.]+(?=/)")  # of a mounted ConfigMap; each pod has another
# A dataclass's `__init__` is in `<string>`, and a package's command in `bin`.
_NOT_OWN = re.compile(
    rf"-packages/|^<|/bin/[^/.]+$|/{CODE_NAME}/|^{re.escape(os.path.dirname(os.__file__))}/"
    r"|/torch/(nn|optim|utils|autograd|cuda|amp|distributed|_\w+)/"  # as built from source
)
_LOCAL_ROOT = order("local_root") or ""  # what the local backend puts before a path of the pod


paths: dict[str, str] = {}  # where the file of each place can be read


def replace(holder: Any, name: str, wrapper: Any) -> None:
    """Puts the wrapper in a function's place, with that function's name and signature."""
    original = getattr(holder, name)
    functools.update_wrapper(wrapper, original)
    # `getfullargspec` does not look through a wrapper. Importing `inspect` here might run a script's own
    # `tokenize.py`, and every framework has imported it already.
    signature = getattr(sys.modules.get("inspect"), "signature", None)
    if signature:
        with suppress(ValueError):  # some built-in functions have none
            wrapper.__signature__ = signature(original)
    setattr(holder, name, wrapper)


def observe(
    holder: Any, name: str, before: Callable[..., Any] | None = None, after: Callable[..., Any] | None = None
) -> None:
    """`before` gets the call's arguments; `after` gets its start, its result, and then the arguments."""
    original = getattr(holder, name)
    before, after = before and guarded(before), after and guarded(after)

    def observed(*args: Any, **kwargs: Any) -> Any:
        if before:
            before(*args, **kwargs)
        began = clock()
        try:
            result = original(*args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise
        if after:
            after(began, result, *args, **kwargs)
        return result

    replace(holder, name, observed)


def is_own(file: str) -> bool:
    """Whether it is the user's own code, and not Python's or an installed package's."""
    return not _NOT_OWN.search(file)


def caller(*passed: str) -> Any:
    """The nearest frame that is not the probe's, and whose file's path has none of these parts."""
    frame: Any = sys._getframe()
    while frame.f_back and any(part in frame.f_code.co_filename for part in (f"/{CODE_NAME}/", *passed)):
        frame = frame.f_back
    return frame


def callers() -> list[Any]:
    """The frames from `caller` outward."""
    frames = [caller()]
    while frames[-1].f_back:
        frames.append(frames[-1].f_back)
    return frames


def variables_of(frame: Any, names: list[str]) -> dict[str, Any]:
    variables = frame.f_locals
    found = {name: variables[name] for name in names if name in variables}
    if type(variables) is dict and sys.getrefcount(variables) == _ONLY_THE_FRAMES:
        variables.clear()  # before Python 3.13, it would keep this step's tensors alive
    return found


def place_of(frame: Any) -> tuple[str, int]:
    """Its file, by the path that it has in a pod, and its line."""
    return pod_path(frame.f_code.co_filename), frame.f_lineno


def pod_path(file: str) -> str:
    path = file[len(_LOCAL_ROOT) :] if file.startswith(_LOCAL_ROOT) else file
    path = _VERSION_FOLDER.sub("", path)[:_MOST_PATH]
    paths[path] = file
    return path
