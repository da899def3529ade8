"""From one pod's probe records to events."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter

from kubectl_zentune.logs.probe.length import Counts, total_steps
from kubectl_zentune.model.events import Event, Inspected, Milestone, Progress, Reading, Sample
from kubectl_zentune.model.profile import Inspection

Record = dict[str, Any]

_INSPECTION = TypeAdapter(Inspection)
_SILENCE = 30.0  # seconds after which another process may be the one that trains
_MOST_ROWS = 256
_MOST_SETTINGS = 1000


class _Share:
    """How fast one total grows against another, over the later two thirds of what was seen."""

    def __init__(self) -> None:
        self._rows: list[tuple[float, float]] = []
        self._count = 0
        self._stride = 1

    def add(self, part: float, whole: float) -> float | None:
        start = self._rows[len(self._rows) // 3] if self._rows else (part, whole)
        if self._count % self._stride == 0:
            self._rows.append((part, whole))
        if len(self._rows) > _MOST_ROWS:
            self._rows, self._stride = self._rows[::2], 2 * self._stride
        self._count += 1
        return max(part - start[0], 0.0) / (whole - start[1]) if whole > start[1] else None


class ProbeReader:
    def __init__(self, job: str, replica: str, counts_in_files: Counts | None = None) -> None:
        self._job, self._replica = job, replica
        self._counts_in_files = counts_in_files or {}
        self._offset: float | None = None  # from the pod's clock to the trial's
        self._at = 0.0
        self._settings: dict[int, dict[str, Record]] = {}  # by process, until it has sent them all
        self._inspection = Inspection()
        self._first: Record | None = None  # the first and the last progress of the process that trains
        self._last: Record | None = None
        self._earlier_steps = self._earlier_samples = 0.0  # of the processes that trained before it
        self._wait, self._throttled, self._cores = _Share(), _Share(), _Share()
        self._not_finite = {"loss": 0, "gradient": 0}
        self._peak_gpu_memory = 0.0

    def read(self, line: bytes, at: float) -> list[Event]:
        """A record that another stream's line has torn is passed over."""
        with suppress(ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError):
            record = json.loads(line)
            if self._offset is None:
                self._offset = at - record["clock"]
            self._at = self._offset + record["clock"]
            return list(self._events(record))
        return []

    def _events(self, record: Record) -> Iterator[Event]:
        match record["kind"]:
            case "progress" | "finished":
                yield from self._progress(record)
            case "milestone" if record["name"] in ("evaluation", "checkpoint", "epoch"):
                seconds, every = float(record["seconds"]), float(record.get("every", 0)) or None
                yield Milestone(self._job, self._replica, self._at, record["name"], seconds, every)
            case "gauges":
                yield from self._gauges(record["values"])
            case "container" if "memory" in record:
                yield from self._container(record)
            case "settings":
                group = self._settings.setdefault(record["pid"], {}).setdefault(record["group"], {})
                if len(group) < _MOST_SETTINGS:
                    group.update(record["values"])
            case "inspected":
                yield from self._inspected(self._settings.pop(record["pid"]))

    def _samples(self, values: dict[str, float | None]) -> Iterator[Sample]:
        for name, value in values.items():
            if value is not None:
                yield Sample(self._job, self._replica, self._at, Reading(name, float(value)), "probe")

    def _inspected(self, groups: dict[str, Record]) -> Iterator[Inspected]:
        keys = ("value", "flag", "is_switch")
        options = {
            name: dict(zip(keys, each, strict=True)) for name, each in groups.get("options", {}).items()
        }
        parts = {"options": options, "trainer": groups.get("trainer", {}), "model": groups.get("model", {})}
        inspection = _INSPECTION.validate_python(groups["general"] | parts)
        if inspection.trains or not self._inspection.trains:  # a helper does not replace the trainer
            self._inspection = inspection
            yield Inspected(self._job, self._replica, inspection)

    def _progress(self, record: Record) -> Iterator[Event]:
        last, pid = self._last, record["pid"]
        if last and pid != last["pid"]:
            if last["kind"] != "finished" and record["clock"] < last["clock"] + _SILENCE:
                return
            self._earlier_steps += last["steps"]
            self._earlier_samples += last["samples"] or 0
            self._first = last = None
        if last and record["clock"] <= last["clock"]:
            return  # heard again after a resume
        if self._first is None:
            self._first = record
            self._wait, self._throttled, self._cores = _Share(), _Share(), _Share()
        self._last = record
        if record["skipped"]:
            yield from self._samples({"skipped_steps": record["skipped"]})
        if record["steps"] <= (last["steps"] if last else 0):
            return
        # The last steps of a run are reported only as it ends, but the record says when they were taken.
        at = self._at - record["ago"]
        total = self._total_steps(record, self._first)
        samples = record["samples"] and self._earlier_samples + record["samples"]
        steps = self._earlier_steps + record["steps"]
        yield Progress(
            self._job, self._replica, at, "probe", steps, samples, total and self._earlier_steps + total
        )
        if record["wait"] is not None and record["kind"] == "progress":
            share = self._wait.add(record["wait"], record["clock"])
            yield from self._samples({"input_wait": share and min(share, 1.0)})

    def _total_steps(self, record: Record, first: Record) -> float | None:
        total: float | None = record["total_steps"]
        steps = record["steps"] - first["steps"]
        if total is None and steps and not self._inspection.framework:
            batches_a_step = max(round((record["batches"] - first["batches"]) / steps), 1)
            total = total_steps(self._inspection, batches_a_step, self._counts_in_files)
        return total if total and total >= record["steps"] else None

    def _gauges(self, values: Record) -> Iterator[Sample]:
        for name in self._not_finite.keys() & values.keys():
            self._not_finite[name] = 0 if math.isfinite(values[name]) else self._not_finite[name] + 1
            yield from self._samples({"not_finite": max(self._not_finite.values())})
        if "gpu_memory" in values:
            self._peak_gpu_memory = max(self._peak_gpu_memory, values["peak_gpu_memory"])  # over its ranks
            yield from self._samples(
                {"gpu_memory": values["gpu_memory"], "peak_gpu_memory": self._peak_gpu_memory}
            )
        logged = {name: value for name, value in values.items() if name.startswith("logged:")}
        yield from self._samples({name.removeprefix("logged:"): value for name, value in logged.items()})

    def _container(self, record: Record) -> Iterator[Sample]:
        throttled = self._throttled.add(record["throttled"] or 0, record["periods"] or 0)
        yield from self._samples(
            {
                "memory": record["memory"] or None,
                "peak_memory": record["peak_memory"] or None,
                "cpu_cores": self._cores.add(record["cpu_seconds"], record["clock"]),
                "cpu_throttled": 0.0 if record["periods"] == 0 else throttled,  # it has no limit
            }
        )
