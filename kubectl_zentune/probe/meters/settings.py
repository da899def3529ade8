"""The program's settings. They are read at the first update, once it has done changing them."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

from kubectl_zentune.probe import channel
from kubectl_zentune.probe.errors import guarded
from kubectl_zentune.probe.loop import loop
from kubectl_zentune.probe.orders import order
from kubectl_zentune.probe.redaction import plain

_MOST_SETTINGS = 600  # in a group; a Trainer has about 150
_LONGEST_NAME = 100  # characters; a longer one is data and not a setting
_PART_BYTES = channel.FIELD_BYTES // 2  # a part ends after the setting that passes this

_readers: dict[tuple[str, str], Callable[[], dict[str, Any]]] = {}
adapters: set[str] = set()  # the keys of `ON_ORDER` that later trials of this program need


def describe(group: str, topic: str, reader: Callable[[], dict[str, Any]]) -> None:
    """`general` has the fields of the host's `Inspection`, and any other group is one such field.

    A later reader on the same topic replaces an earlier.
    """
    _readers[group, topic] = guarded(reader)


def read(group: str, but: str = "") -> dict[str, Any]:
    """`but` is a topic to leave out."""
    settings: dict[str, Any] = {}
    for (own, topic), reader in list(_readers.items()):
        settings.update((own == group and topic != but and reader()) or {})
    return settings


def send() -> None:
    for group in dict.fromkeys(group for group, _ in list(_readers)):
        for part in _parts(read(group)):
            guarded(channel.send_once)("settings", group=group, values=part)
    channel.send_once("settings", group="general", values={"adapters": sorted(adapters)})
    channel.send_once("inspected")


def _parts(settings: dict[str, Any]) -> Iterator[dict[str, Any]]:
    part, size = {}, 0
    for name in [name for name in settings if len(name) < _LONGEST_NAME][:_MOST_SETTINGS]:
        part[name] = settings[name]
        size += len(channel.to_json([name, settings[name]]))
        if size > _PART_BYTES:
            yield part
            part, size = {}, 0
    if part:
        yield part


def _process() -> dict[str, Any]:
    found = {"program": plain("program", os.path.basename(sys.argv[0])), "cpu": _processor()}
    if loop.steps or loop.skipped:
        found.update(trains=True, processes=loop.processes, data_parallel=loop.data_parallel)
    return found


def _processor() -> str | None:
    try:
        with open("/proc/cpuinfo", encoding="utf-8") as lines:
            return next((line.partition(":")[2].strip() for line in lines if "model name" in line), None)
    except OSError:
        return None  # not Linux


def _variables() -> dict[str, Any]:
    return {name: plain(name, os.environ[name]) for name in order("variables") or () if name in os.environ}


def _surveyed() -> None:
    if loop.rank == 0:
        send()


describe("general", "process", _process)
describe("variables", "process", _variables)
loop.on_survey.add(_surveyed)
