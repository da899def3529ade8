"""What a stack says that the program is doing, and at which line of the user's own code.

The calls that lead to a backward pass are the loop. Below the loop, the outermost function with a label says
what is being done. Where none has one, the loop's line does, by what it was seen to do in one step.
"""

from __future__ import annotations

import gc
import re
import sys
from typing import Any

from kubectl_zentune.probe.hooks import is_own, pod_path
from kubectl_zentune.probe.protocol import CODE_NAME

_INTERRUPTIONS = ("garbage-collection", "debugging", "recompiling", "communication")  # of any other work
_SHOWN_AT_CALL = ("checkpoint", "communication")  # the line to change is the one that asks for these
_GENERATOR, _VARARGS = 0x20, 0x04  # flags of a code object

# Adapters fill these. A function is a (file, name), and a line a (file, number).
line_labels: dict[tuple[str, int], str] = {}
reading_lines: set[tuple[str, int]] = set()  # these read from the device many times in a step
loop_functions: set[tuple[str, str]] = set()

_patterns = {"import": "^<frozen importlib"}
_loop_lines: set[tuple[str, int]] = set()
_functions: dict[tuple[str, str], tuple[bool, str, str]] = {}


def add_labels(patterns: dict[str, str]) -> None:
    """Each label's pattern is searched for in `FILE:FUNCTION`."""
    global _patterns
    joined = {label: "|".join(filter(None, [_patterns.get(label), new])) for label, new in patterns.items()}
    _patterns = {**_patterns, **joined}  # a new one, as the sampler may be going through the old


def _describe(code: Any) -> tuple[bool, str, str]:
    """Whether it is the user's own, its label, and its name for people."""
    file, name = code.co_filename, code.co_name
    label = next((label for label, pattern in _patterns.items() if re.search(pattern, f"{file}:{name}")), "")
    if is_own(file) and code.co_flags & _GENERATOR and name != "<genexpr>":
        label = "input"
    package = re.search(r"-packages/(\w+)", file)
    is_wrapper = code.co_flags & _VARARGS and not code.co_argcount
    call = f"{package[1]}.{name}" if package and not is_wrapper else ""
    _functions[file, name] = is_own(file), label, call
    return _functions[file, name]


def label_function(code: Any, label: str) -> None:
    is_users, _, name = _describe(code)
    _functions[code.co_filename, code.co_name] = is_users, label, name


def _calls(frame: Any) -> list[tuple[Any, tuple[str, int]]]:
    """The outermost first."""
    calls = []
    while frame:
        code = frame.f_code
        calls.append((code, (code.co_filename, frame.f_lineno or 0)))
        frame = frame.f_back
    return calls[::-1]


def _calls_of(thread: int) -> list[tuple[Any, tuple[str, int]]]:
    # Up to Python 3.11, making a frame's object may start a collection, in which the other thread runs on and
    # frees that frame.
    collects = gc.isenabled()
    gc.disable()
    try:
        return _calls(sys._current_frames().get(thread))
    finally:
        if collects:
            gc.enable()


def learn_loop(frame: Any) -> None:
    """`frame` is calling for a backward pass."""
    for code, line in _calls(frame):
        _loop_lines.add(line)
        loop_functions.add((code.co_filename, code.co_name))
        if code.co_flags & _GENERATOR:
            label_function(code, "")  # it runs the loop, and does not feed it


def read(thread: int) -> tuple[str, str, Any, Any]:
    """The label; the library's function that is called; the user's innermost line, and that of the call."""
    label = call = ""
    left_at = place = caller = reading = None
    for code, line in _calls_of(thread):
        is_users, found, name = _functions.get((line[0], code.co_name)) or _describe(code)
        if left_at is None and line not in _loop_lines and CODE_NAME not in line[0]:
            left_at = line
        if found and (left_at or found in _INTERRUPTIONS):
            label, reading = found if _takes_over(found, label) else label, None
        if is_users:
            place, call = line, ""
            caller = caller if label else line
        elif left_at and not call and (line[0], code.co_name) not in loop_functions:
            call = name
        if line in reading_lines:
            reading = [place]
    if reading:
        call, place = "host-sync", reading[0]
    if label in _SHOWN_AT_CALL:
        place = caller
    return label or (line_labels.get(left_at, "other") if left_at else "forward"), call, place, caller


def _takes_over(inner: str, outer: str) -> bool:
    return not outer or (inner in _INTERRUPTIONS and outer not in (*_INTERRUPTIONS, "checkpoint"))


def shown(place: Any) -> tuple[str | None, int | None]:
    return (pod_path(place[0]), place[1]) if place else (None, None)
