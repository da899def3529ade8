"""Read metrics, and the cause of a failure, from a log that arrives in chunks."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from kubectl_zentune.metrics import causes, ending
from kubectl_zentune.metrics.fields import Field, Fit, NamedFinder, find_all
from kubectl_zentune.metrics.kinds import classify
from kubectl_zentune.metrics.lines import LineBlocks, readable
from kubectl_zentune.metrics.numbers import clock_seconds, missing
from kubectl_zentune.metrics.series import BestFit, TrainingBar
from kubectl_zentune.metrics.shape import ZERO_DIGITS, Bar, Shape
from kubectl_zentune.metrics.tables import Tables, header_cells
from kubectl_zentune.metrics.user_regex import UserRegex, compile_pattern
from kubectl_zentune.model.events import Failure, Reading

TAIL_LINES = 20
MAX_NAMES = 5000  # in discovery
_SHAPE_BYTES = 2 * 2**20  # kept at once, with _BYTES_PER_SHAPE for each one's entry
_BYTES_PER_SHAPE = 200
_TIMESTAMP = 1e9  # a step time this large is a clock's reading
_TRAINING_OVER = b"'train_runtime'"
_SPEED_NEEDLES = (
    b"/s", b"s/", b"sec", b"per", b"tim", b"throughput", b"speed", b"ps", b"tgs", b"flop", b"mfu", b"dt",
    b"latency", b"duration", b"_s", b"_ms",
)  # fmt: skip

_bar_seconds = lru_cache(maxsize=256)(clock_seconds)


class _Plan(NamedTuple):
    """What to do with each line of one shape."""

    fields: Sequence[Field]
    step: slice | None
    rank: slice | None
    bar: Bar | None
    headers: list[list[slice]]
    tells: bool  # of an error, a resume or the end of training


def check_regex(pattern: str) -> None:
    """Raise InputError unless `pattern` is a valid regex with one group."""
    compile_pattern(pattern)


def _is_speed(name: str) -> bool:
    return classify(name).kind in ("rate", "step-time")


def _holding(shapes: Collection[bytes], needles: Iterable[bytes]) -> set[bytes]:
    """The shapes that hold a needle, in any case."""
    joined = b"\n".join(shapes) + b"\n"
    lowered, found = joined.lower(), set()
    for needle in needles:
        at = lowered.find(needle)
        while at >= 0:
            end = joined.index(b"\n", at)
            found.add(joined[joined.rfind(b"\n", 0, at) + 1 : end])
            at = lowered.find(needle, end + 1)
    return found


class LogReader:
    """Reads the metric `name`; or what `regex` finds, as `name`; or, with neither, every metric."""

    def __init__(
        self, name: str | None = None, regex: str | None = None, *, only_speeds: bool = False
    ) -> None:
        self._name = name or ""
        self._regex = UserRegex(regex) if regex is not None else None
        self._finder = NamedFinder(name) if name and regex is None else None
        self._discovers = not name and regex is None
        self._only_speeds = only_speeds and self._discovers
        self._blocks = LineBlocks()
        self._plans: dict[bytes, _Plan | None] = {}
        self._plan_bytes = 0
        self._series = {self._name: BestFit(_is_speed(self._name))} if self._finder else {}
        self._training_bar = TrainingBar()
        self._tables = Tables(self._wants_column)
        self._ending = ending.Ending()
        self._tail: deque[bytes] = deque(maxlen=TAIL_LINES)

    @classmethod
    def without_metrics(cls) -> LogReader:
        """A reader of failures and resumes alone."""
        reader = cls()
        reader._discovers = False
        return reader

    def feed(self, chunk: bytes) -> list[Reading]:
        readings: list[Reading] = []
        for block in self._blocks.feed(chunk):
            self._read(block, readings)
        return readings

    def close(self) -> list[Reading]:
        """What a last line with no newline holds, and readings that waited for a better fit."""
        readings: list[Reading] = []
        self._read(self._blocks.close(), readings)
        for series in self._series.values():
            series.release(readings)
        return readings

    @property
    def failure(self) -> Failure | None:
        """The most specific cause seen, even if the program went on; see `ended_in_failure`."""
        return self._ending.failure

    @property
    def ended_in_failure(self) -> bool:
        """Whether no training followed the last error."""
        return self._ending.is_fatal

    @property
    def resumed(self) -> str | None:
        return self._ending.resumed

    @property
    def tail(self) -> list[str]:
        return [text for line in self._tail if (text := readable(line)[: causes.MAX_MESSAGE_LENGTH])]

    def _read(self, block: bytes, out: list[Reading]) -> None:
        lines, shapes = block.splitlines(), block.translate(ZERO_DIGITS).splitlines()
        self._plan(shapes)
        self._tail.extend(filter(bytes.strip, lines[-10 * TAIL_LINES :]))
        watch, tables, regex = self._ending, self._tables, self._regex
        for line, shape, plan in zip(lines, shapes, map(self._plans.get, shapes), strict=True):
            count = len(out)
            if regex and line:
                self._read_regex(regex, line, shape, out)
            if plan and plan.fields:
                self._read_fields(line, plan, out)
            if tables.is_open:
                self._read_row(line, shape, out)
            if plan and plan.headers:
                tables.header(line, plan.headers)
            if watch.is_alert or (plan and plan.tells):
                self._training_bar.training_is_over |= _TRAINING_OVER in line
                watch.see(readable(line), len(out) > count and not self._discovers)

    def _plan(self, shapes: list[bytes]) -> None:
        if self._plan_bytes > _SHAPE_BYTES:
            self._plans, self._plan_bytes = {}, 0
        fresh = set(shapes).difference(self._plans)
        if not fresh:
            return
        self._plan_bytes += sum(map(len, fresh)) + _BYTES_PER_SHAPE * len(fresh)
        self._plans.update(dict.fromkeys(fresh))
        telling = _holding(fresh, (*causes.NEEDLES, _TRAINING_OVER))
        if self._finder:
            measuring = _holding(fresh, self._finder.needles)
        else:
            measuring = (
                _holding(fresh, _SPEED_NEEDLES) if self._only_speeds else fresh if self._discovers else set()
            )
        for each in telling | measuring:
            shape = Shape(each)
            tells = each in telling and (_TRAINING_OVER in each or ending.may_tell(shape.text))
            if fields := self._fields(shape) if each in measuring else []:
                self._plans[each] = _Plan(fields, shape.step, shape.rank, shape.bar, [], tells)
            else:
                self._plans[each] = _Plan(
                    (), None, None, None, header_cells(shape) if each in measuring else [], tells
                )

    def _fields(self, shape: Shape) -> list[Field]:
        if self._finder:
            return list(self._finder.find(shape))
        if self._only_speeds:
            return [each for each in find_all(shape) if each.fit is Fit.EXACT and _is_speed(each.name)]
        return list(find_all(shape))

    def _read_fields(self, line: bytes, plan: _Plan, out: list[Reading]) -> None:
        fields, step_at, rank_at, bar, _, _ = plan
        step = int(line[step_at]) if step_at else None
        rank = int(line[rank_at]) if rank_at else None
        elapsed = _bar_seconds(line[bar.clock]) if bar else None
        for field in fields:
            name = field.name
            if bar and field.is_bar_rate and not self._training_bar.accepts(bar, line[bar.total]):
                continue
            if field.label:
                printed = line[field.label].decode(errors="replace")
                if self._finder and printed.lower() != self._name.lower():
                    continue
                name = self._name or printed
            reading = Reading(name, field.convert(line[field.value]), step, rank, elapsed)
            if self._finder:
                self._series[name].offer(reading, field.fit, out)
            elif field.convert is not missing or name in self._series:
                self._discover(reading, field.fit, out)

    def _discover(self, reading: Reading, fit: Fit, out: list[Reading]) -> None:
        name = reading.name
        if self._only_speeds and reading.value > _TIMESTAMP and classify(name).kind == "step-time":
            return
        if name not in self._series and len(self._series) < MAX_NAMES:
            self._series[name] = BestFit(_is_speed(name))
        if series := self._series.get(name):
            series.offer(reading, fit, out)

    def _wants_column(self, label: str) -> bool:
        if self._finder:
            return label.lower() == self._name.lower()
        return not self._only_speeds or _is_speed(label)

    def _read_row(self, line: bytes, shape: bytes, out: list[Reading]) -> None:
        for label, value, step in self._tables.row(line, shape):
            if self._finder:
                fit = Fit.EXACT if label == self._name else Fit.OTHER_CASE
                self._series[self._name].offer(Reading(self._name, value, step), fit, out)
            else:
                self._discover(Reading(label, value, step), Fit.EXACT, out)

    def _read_regex(self, regex: UserRegex, line: bytes, shape: bytes, out: list[Reading]) -> None:
        if values := regex.values(readable(line)):
            step_at, rank_at, bar = _context(shape[:1024])
            step = int(line[step_at]) if step_at else None
            rank = int(line[rank_at]) if rank_at else None
            elapsed = _bar_seconds(line[bar.clock]) if bar else None
            out += (Reading(self._name, value, step, rank, elapsed) for value in values)


@lru_cache(maxsize=1024)
def _context(line_shape: bytes) -> tuple[slice | None, slice | None, Bar | None]:
    shape = Shape(line_shape)
    return shape.step, shape.rank, shape.bar
