"""`--code CALL.ARGUMENT`, for a class, function or method of the script, or of any module that it imports.

The order has the `names` of each call's arguments, which a baseline only looks at, and the `changes`.
"""

from __future__ import annotations

import inspect
import sys
from typing import Any

from kubectl_zentune.probe.actions.arguments import ArgumentChange
from kubectl_zentune.probe.errors import guarded
from kubectl_zentune.probe.hooks import observe, place_of
from kubectl_zentune.probe.loop import loop
from kubectl_zentune.probe.meters import calls
from kubectl_zentune.probe.orders import order
from kubectl_zentune.probe.redaction import plain
from kubectl_zentune.probe.watched import EVERY_MODULE

_SCRIPTS = ("__main__", "__mp_main__")  # the second in a process that was spawned
_READS_STACK = {"currentframe", "_getframe"}  # such a function would take a wrapper for its caller


class CallChange(ArgumentChange):
    def place_of_call(self, arguments: dict[str, Any]) -> tuple[str, int]:
        return place_of(calls.own_frame())


_names: dict[str, list[str]] = order("calls")["names"]
_changes = [CallChange(each["call"], each) for each in order("calls")["changes"]]


def start() -> None:
    EVERY_MODULE.append("actions.calls:watch_module")
    for change in _changes:
        loop.on_survey.add(change.answer, first=True)  # so that the settings come with the answers
    if sys.gettrace() is None:
        sys.settrace(_follow_script)


def _defined_in(code: Any) -> list[str]:
    return [each.co_name for each in code.co_consts if inspect.iscode(each)]


def _follow_script(frame: Any, _event: str, _value: Any) -> Any:
    """No import tells when the script has defined a name, so its top level is traced until it has them."""
    if frame.f_code.co_name != "<module>" or frame.f_globals.get("__name__") not in _SCRIPTS:
        return None
    script = sys.modules[frame.f_globals["__name__"]]
    defined = filter(inspect.iscode, frame.f_code.co_consts)
    awaited = {each.co_name for each in defined if _names.keys() & {each.co_name, *_defined_in(each)}}

    def reached_line(*_args: Any) -> Any:
        for name in awaited & frame.f_globals.keys():
            awaited.remove(name)
            guarded(_watch)(script, name, frame.f_globals[name])
        if not awaited:
            sys.settrace(None)
        return reached_line

    sys.settrace(lambda *_: None)  # a frame's own tracer is called only while there is a global one
    return reached_line


def watch_module(module: Any) -> None:
    for name, value in list(vars(module).items()):
        _watch(module, name, value)


def _watch(module: Any, name: str, value: Any) -> None:
    if name in _names and inspect.isfunction(value) and value.__module__ == module.__name__:
        if not _READS_STACK.intersection(value.__code__.co_names):
            _attach(name, module, name)
    elif issubclass(type(value), type) and vars(value).get("__module__") == module.__name__:
        for call in _names.keys() & {base.__name__ for base in value.__mro__}:
            if call == name or "__init__" in vars(value):
                _attach(call, value, "__init__")
        for call in (each for each in _names if inspect.isfunction(vars(value).get(each))):
            wanted = {*_names[call], *(key for each in _changes if each.topic == call for key in each.wanted)}
            if wanted <= inspect.signature(vars(value)[call]).parameters.keys():  # else only its namesake
                _attach(call, value, call)


def _attach(call: str, holder: Any, function: str) -> None:
    signature = inspect.signature(getattr(holder, function))
    is_class = inspect.isclass(holder)
    kinds = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    positional = [name for name, each in signature.parameters.items() if each.kind in kinds]

    def is_outermost(args: Any) -> bool:
        """What a subclass hands on to its base is not what the user's line passes."""
        return not is_class or next(c for c in type(args[0]).__mro__ if function in vars(c)) is holder

    def look(*args: Any, **kwargs: Any) -> None:
        if is_outermost(args):
            defaults = {name: each.default for name, each in signature.parameters.items()}
            given = {**defaults, **dict(zip(positional, args)), **kwargs}
            values = {name: plain(name, given.get(name)) for name in _names[call]}
            calls.note(call, values, positional=positional[is_class : len(args)])

    if not _changes:
        observe(holder, function, before=look)
    for change in _changes:
        if change.topic == call:
            change.attach(holder, function, is_outermost)
