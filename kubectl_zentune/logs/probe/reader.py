"""From one pod's probe records to events."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import TypeAdapter

from kubectl_zentune.model.budget import Spot
from kubectl_zentune.model.events import (
    Event,
    FileUsed,
    Held,
    Inspected,
    Milestone,
    ProbeFailed,
    Progress,
    Reading,
    Sample,
    TimeSpent,
    Trained,
)
from kubectl_zentune.model.masking import masked
from kubectl_zentune.model.metric import GAUGES
from kubectl_zentune.model.profile import Inspection
from kubectl_zentune.model.thinning import Thinned
from kubectl_zentune.model.training import Draws, Updates
from kubectl_zentune.probe.protocol import REFUSED, VERSION

_INSPECTION = TypeAdapter(Inspection)
_SPENT = TypeAdapter(TimeSpent)
_UPDATES, _DRAWS = TypeAdapter(Updates), TypeAdapter(Draws)
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)
_SILENCE = 30.0  # seconds after which another process may be the one that trains
_READ_AHEAD = 0.1  # of the batches in a step: a loader that runs ahead blurs their count by about this much
# These bound the memory that a long or faulty log can take.
_MOST_ROWS = 256
_MOST_SETTINGS = 1000
_MOST_ERRORS = 10

Record = dict[str, Any]


class _Ordering:
    """One process's numbered records, each once. One that was torn leaves a gap for its second copy."""

    def __init__(self) -> None:
        self._delivered = 0
        self._held: dict[int, Record] = {}

    def add(self, record: Record) -> list[Record]:
        """Those that may be read now."""
        number = record["number"]
        if number <= self._delivered:
            return []
        if number in self._held:  # second copies come in order too, so the gap will never be filled
            self._delivered = min(self._held) - 1
        self._held.setdefault(number, record)
        ready = []
        while self._delivered + 1 in self._held:
            self._delivered += 1
            ready.append(self._held.pop(self._delivered))
        return ready


class _Share:
    """How fast one total grows against another, over the later two thirds of what was seen."""

    def __init__(self) -> None:
        self._rows: Thinned[tuple[float, float]] = Thinned(_MOST_ROWS)

    def add(self, part: float, whole: float) -> float | None:
        rows = self._rows.items
        start = rows[len(rows) // 3] if rows else (part, whole)
        self._rows.add((part, whole))
        return max(part - start[0], 0.0) / (whole - start[1]) if whole > start[1] else None


@dataclass
class _Rank:
    """The gauges of one process that trains."""

    waits: _Share = field(default_factory=_Share)
    wait: float | None = None
    not_finite: dict[str, int] = field(default_factory=lambda: {"loss": 0, "gradient": 0})  # in a row
    has_ended: bool = False


class ProbeReader:
    def __init__(self, job: str, replica: str) -> None:
        self._job, self._replica = job, replica
        self._offset: float | None = None  # from the pod's clock to the trial's
        self._at = 0.0
        # These four are by process.
        self._orderings: dict[str, _Ordering] = defaultdict(_Ordering)
        self._settings: dict[str, dict[str, Record]] = defaultdict(dict)  # until it has sent them all
        self._refused: dict[str, dict[str, str]] = defaultdict(dict)
        self._ranks: dict[str, _Rank] = {}
        self._inspection, self._inspected_by = Inspection(), ""
        self._last: Record | None = None  # the last progress of the process that trains
        self._earlier_steps = self._earlier_samples = 0.0  # of the processes that trained before it
        self._throttled, self._cores, self._batches = _Share(), _Share(), _Share()
        self._peak_gpu_memory = 0.0
        self._is_shared_out = False
        self._errors: set[str] = set()

    def read(self, line: bytes, at: float) -> list[Event]:
        """A record that another stream's line has torn is passed over."""
        events: list[Event] = []
        with suppress(*_MALFORMED):
            record = json.loads(line)
            if record.get("v", 1) > VERSION:
                return list(self._error("Its records are of a later release, and are not read."))
            sender = record["sender"] = record.get("sender") or record["pid"]
            if self._offset is None:
                self._offset = at - record["clock"]
            for each in self._orderings[sender].add(record) if "number" in record else [record]:
                with suppress(*_MALFORMED):
                    self._at = self._offset + each["clock"] - each.get("ago", 0.0)
                    events += list(self._events(each, sender))
        return events

    def _events(self, record: Record, sender: str) -> Iterator[Event]:
        match record["kind"]:
            case "progress" | "finished":
                yield from self._progress(record)
            case "milestone" if record["name"] in ("evaluation", "checkpoint", "epoch"):
                seconds, every = float(record["seconds"]), float(record.get("every") or 0) or None
                yield Milestone(self._job, self._replica, self._at, record["name"], seconds, every)
            case "gauges":
                yield from self._gauges(record)
            case "time":
                spots = {Spot(*row[:-1]): row[-1] for row in record["spots"]}
                event = {"job": self._job, "replica": self._replica, "at": self._at, "spots": spots}
                yield _SPENT.validate_python(record | event)
            case "container" if "memory" in record:
                yield from self._container(record)
            case "settings":
                group = self._settings[sender].setdefault(record["group"], {})
                if len(group) < _MOST_SETTINGS:
                    group.update(record["values"])
            case "inspected":
                yield from self._inspected(_inspection_of(self._settings.pop(sender)), sender)
            case "answer" if record["outcome"] == REFUSED:
                self._refused[sender][str(record["target"])] = str(record["reason"])
                if sender == self._inspected_by and self._inspection.trains:
                    yield from self._inspected(self._inspection, sender)
            case "created" | "restored":
                yield FileUsed(self._job, record["kind"], str(record["path"]))
            case "held":
                address = masked(record["address"])
                yield Held(self._job, self._at, str(record["method"]), address, bool(record["is_retry"]))
            case "updates":
                yield Trained(self._job, _UPDATES.validate_python(record))
            case "draws":
                record["is_shared_out"] = self._is_shared_out
                yield Trained(self._job, _DRAWS.validate_python(record))
            case "shared_out":
                self._is_shared_out = True
            case "error":
                yield from self._error("{module}, line {line}: {exception}".format_map(record))

    def _error(self, message: str) -> Iterator[ProbeFailed]:
        if message not in self._errors and len(self._errors) < _MOST_ERRORS:  # each rank has the same
            self._errors.add(message)
            yield ProbeFailed(self._job, self._replica, message)

    def _samples(self, values: dict[str, float | None]) -> Iterator[Sample]:
        for name, value in values.items():
            if value is not None:
                yield Sample(self._job, self._replica, self._at, Reading(name, float(value)), "probe")

    def _inspected(self, inspection: Inspection, sender: str) -> Iterator[Inspected]:
        if inspection.loader and self._is_shared_out:
            inspection = replace(inspection, loader=replace(inspection.loader, shards_itself=True))
        if inspection.trains or not self._inspection.trains:  # a helper does not replace the trainer
            self._inspection = replace(inspection, refused=dict(self._refused.get(sender, {})))
            self._inspected_by = sender
            yield Inspected(self._job, self._replica, self._inspection)

    def _progress(self, record: Record) -> Iterator[Event]:
        last = self._last
        if last and record["sender"] != last["sender"]:
            if last["kind"] != "finished" and record["clock"] < last["clock"] + _SILENCE:
                return
            self._earlier_steps += last["steps"]
            self._earlier_samples += last["samples"] or 0
            last = None
        if last and record["clock"] <= last["clock"]:
            return  # heard again after a resume
        if last is None:
            self._throttled, self._cores, self._batches = _Share(), _Share(), _Share()
        self._last = record
        if record["skipped"]:
            yield from self._samples({"skipped_steps": record["skipped"]})
        if record["steps"] <= (last["steps"] if last else 0):
            return
        total = self._total_steps(record)
        samples = record["samples"] and self._earlier_samples + record["samples"]
        steps = self._earlier_steps + record["steps"]
        total = total and self._earlier_steps + total
        progress = Progress(self._job, self._replica, self._at, "probe", steps, samples, total)
        compiled, seconds = map(float, record.get("compiled", (0, 0)))
        yield replace(progress, compiled_steps=compiled, compile_seconds=seconds if total else 0.0)
        if record["kind"] == "progress":
            yield from self._input_wait(record)

    def _rank(self, sender: str) -> _Rank:
        if sender not in self._ranks:  # it may be of a later program
            self._ranks = {name: rank for name, rank in self._ranks.items() if not rank.has_ended}
        return self._ranks.setdefault(sender, _Rank())

    def _input_wait(self, record: Record) -> Iterator[Sample]:
        """That of the rank which waits most, since the others then wait for it."""
        if record.get("wait") is not None:
            rank = self._rank(record["sender"])
            rank.wait = rank.waits.add(record["wait"], record["clock"])
            shares = [min(each.wait, 1.0) for each in self._ranks.values() if each.wait is not None]
            yield from self._samples({"input_wait": max(shares, default=None)})

    def _total_steps(self, record: Record) -> float | None:
        """The batches that are left are counted in steps of the present size."""
        steps, batches = record["steps"], record["batches"]
        size = self._batches.add(batches, steps) or batches / steps
        most_steps, most_batches = record.get("looped") or (None, None)
        limits = [most_steps]
        if most_batches and size:
            size = round(size) if math.isclose(size, round(size), rel_tol=_READ_AHEAD) else size
            limits.append(math.ceil(max(most_batches / size, steps + (most_batches - batches) / size)))
        total: float | None = record["total_steps"] or min(filter(None, limits), default=None)
        return total if total and total >= steps else None

    def _gauges(self, record: Record) -> Iterator[Sample]:
        rank, values = self._rank(record["sender"]), record["values"]
        rank.has_ended = record.get("is_last", False)
        yield from self._input_wait(record)
        for name in rank.not_finite.keys() & values.keys():
            rank.not_finite[name] = 0 if math.isfinite(values[name]) else rank.not_finite[name] + 1
            most = max(count for each in self._ranks.values() for count in each.not_finite.values())
            yield from self._samples({"not_finite": most})
        if "gpu_memory" in values:
            self._peak_gpu_memory = max(self._peak_gpu_memory, values["peak_gpu_memory"])  # over its ranks
            memory = {"gpu_memory": values["gpu_memory"], "peak_gpu_memory": self._peak_gpu_memory}
            yield from self._samples(memory)
        logged = {name.removeprefix("logged:"): values[name] for name in values if name.startswith("logged:")}
        yield from self._samples({name: value for name, value in logged.items() if name not in GAUGES})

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


def _inspection_of(groups: dict[str, Record]) -> Inspection:
    keys = ("value", "flag", "is_switch", "spellings")
    options = {name: dict(zip(keys, each, strict=False)) for name, each in groups.get("options", {}).items()}
    return _INSPECTION.validate_python(groups.pop("general") | groups | {"options": options})
