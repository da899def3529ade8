"""The lines of the user's own code where a `--code` knob takes effect, and what they pass today."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from kubectl_zentune.probe.hooks import caller, callers, is_own, paths, place_of
from kubectl_zentune.probe.loop import loop
from kubectl_zentune.probe.meters import settings
from kubectl_zentune.probe.protocol import CODE_NAME, digest_of

_MAKING = ("__init__", "__post_init__")
_MOST_CALLS = 30

_calls: dict[tuple[str, str, int], dict[str, Any]] = {}


def own_frame() -> Any:
    """The innermost one of the user's own code, or else the outermost."""
    frames = callers()
    return next((each for each in frames if is_own(each.f_code.co_filename)), frames[-1])


def note(name: str, values: dict[str, Any], **more: Any) -> None:
    frame, inner = own_frame(), caller()
    while inner is not frame and (inner.f_code.co_name in _MAKING or CODE_NAME in inner.f_code.co_filename):
        inner = inner.f_back
    if len(_calls) < _MOST_CALLS:
        call = _calls.setdefault((name, *place_of(frame)), {"values": {}})
        call.update(more, values={**call["values"], **values}, is_direct=inner is frame)


def _description() -> dict[str, Any]:
    place = getattr(loop.source, "place", None)
    described, calls = {}, dict(_calls)
    if place:
        calls["DataLoader", place[0], place[1]] = {}
    for index, ((name, file, line), call) in enumerate(calls.items()):
        described[str(index)] = {**call, "name": name, "file": file, "line": line}
        with suppress(OSError), open(paths[file], "rb") as source:
            described[str(index)]["digest"] = digest_of(source.read())
    return described


settings.describe("calls", "calls", _description)
