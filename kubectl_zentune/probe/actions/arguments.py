"""Has one line of the program pass other arguments to a call, as if it had been written so."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from kubectl_zentune.probe.actions.answers import answer
from kubectl_zentune.probe.errors import guarded, hide_frame
from kubectl_zentune.probe.hooks import caller, place_of, replace


class ArgumentChange:
    """`order` has a `file`, a `line`, and the `arguments` by name. Each is answered as `TOPIC.NAME`."""

    def __init__(self, topic: str, order: dict[str, Any]) -> None:
        self.topic = topic
        self.place = (order["file"], order["line"])
        self.wanted: dict[str, Any] = order["arguments"]
        self.refusals: dict[str, str] = {}
        self.refuse_all(f"line {order['line']} of {order['file']} made no such call")

    def place_of_call(self, arguments: dict[str, Any]) -> tuple[str, int]:
        return place_of(caller())

    def reconcile(self, arguments: dict[str, Any], defaults: dict[str, Any]) -> dict[str, str]:
        """Mends the arguments that depend on the changed ones. Returns why any change cannot hold."""
        return {}

    def refuse_all(self, reason: str) -> None:
        self.refusals = dict.fromkeys(self.wanted, reason)

    def answer(self) -> None:
        for name in self.wanted:
            answer(f"{self.topic}.{name}", self.refusals.get(name))

    def attach(self, holder: Any, name: str, is_meant: Callable[[Any], bool] = lambda _: True) -> None:
        """`is_meant` is asked with each call's positional arguments."""
        original, bind = getattr(holder, name), guarded(self._bind)
        signature = inspect.signature(original)

        def changed(*args: Any, **kwargs: Any) -> Any:
            args, kwargs = (is_meant(args) and bind(signature, args, kwargs)) or (args, kwargs)
            try:
                return original(*args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise

        replace(holder, name, changed)

    def _bind(self, signature: inspect.Signature, args: Any, kwargs: Any) -> tuple[Any, Any] | None:
        """The arguments to call with; None to leave them."""
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError:
            return None  # the program's own mistake, which the call will raise
        if self.place_of_call(bound.arguments) != self.place:
            return None
        self.refuse_all("the probe failed")
        bound.apply_defaults()
        unknown = {}
        others = [name for name, each in signature.parameters.items() if each.kind is each.VAR_KEYWORD]
        for name, value in self.wanted.items():
            if name in bound.arguments:
                bound.arguments[name] = value
            elif others:
                bound.arguments[others[0]][name] = value
            else:
                unknown[name] = "the call has no such argument"
        defaults = {name: each.default for name, each in signature.parameters.items()}
        self.refusals = {**self.reconcile(bound.arguments, defaults), **unknown}
        return bound.args, bound.kwargs
