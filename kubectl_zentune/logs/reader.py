"""One pass over a log that arrives in chunks: its metrics, its counters, and the cause of a failure."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterable, Iterator

from kubectl_zentune.logs.counters.reader import CounterReader
from kubectl_zentune.logs.failures.error_tracker import ErrorTracker
from kubectl_zentune.logs.failures.patterns import MAX_MESSAGE_LENGTH
from kubectl_zentune.logs.lines import LineBlocks, readable
from kubectl_zentune.logs.metrics.fields import Fit
from kubectl_zentune.logs.metrics.tables import Tables
from kubectl_zentune.logs.metrics.user_regex import UserRegex
from kubectl_zentune.logs.numbers import bar_seconds, missing
from kubectl_zentune.logs.plans import TRAINING_OVER, More, Plan, Plans
from kubectl_zentune.logs.template import Bar, Template, without_digits, without_digits_and_ids
from kubectl_zentune.model.events import Reading
from kubectl_zentune.model.metric import meaning_of

TAIL_LINES = 20  # enough for an error's message
# Reading all of a line is slow. Nearly all logs stay within these rates, and a trial reads them in full.
_LINES_AT_ONCE = 2000
_LINES_PER_SECOND = 300
_TEMPLATES_OF_A_FLOOD = 12  # in each chunk; enough for a summary at the run's end
_TIMESTAMP = 1e9  # a step time this large is a clock's reading

_NOTHING: Plan = ((), None, None, None)
_new_tuple = tuple.__new__  # twice as fast as calling a NamedTuple

_HELD = 10_000  # a few megabytes
_HELD_SPEEDS = 3  # a speed is needed while the trial runs, and its first readings are warm-up anyway
_MAX_NAMES = 5000  # a log that has more makes its names of ids


class _BestMatches:
    """Passes on exact readings at once. Looser ones may wait, in case a better fit follows."""

    def __init__(self) -> None:
        self.trusted: dict[str, Fit] = {}  # readings of this fit need not be offered
        self._series: dict[str, tuple[Fit, list[Reading]]] = {}

    def offer(self, reading: Reading, fit: Fit, *, may_wait: bool) -> list[Reading]:
        name = reading.name
        best, held = self._series.get(name, (fit, []))
        if fit > best or (name not in self._series and len(self._series) >= _MAX_NAMES):
            return []
        if fit < best:
            held = []
            self.trusted.pop(name, None)
        held.append(reading)
        most_held = _HELD_SPEEDS if meaning_of(name).is_running_speed and fit is not Fit.EVALUATION else _HELD
        if fit is Fit.EXACT or not may_wait or len(held) > most_held:
            self.trusted[name] = fit
        is_trusted = name in self.trusted
        self._series[name] = (fit, [] if is_trusted else held)
        return held if is_trusted else []

    def release(self) -> list[Reading]:
        return [reading for _, held in self._series.values() for reading in held]


class _TrainingBar:
    """Tells the training bar from others that have no title, such as Hugging Face's evaluation bar."""

    def __init__(self) -> None:
        self.training_is_over = False
        self.total: bytes | None = None
        self._nested = False

    def takes_over(self, bar: Bar, line: bytes) -> bool:
        """For a bar with another total than the training's."""
        is_next = bar.nested == self._nested and not self.training_is_over
        if self.total is None or is_next or (bar.nested and bar.says_training):
            self.total, self._nested = line[bar.total], bar.nested
        return line[bar.total] == self.total


class LogReader:
    """Reads the metric `name`; or what `regex` finds, as `name`; or, with neither, every metric.

    A trial gives `counters`. Then it gets `name` and the `guarded` metrics of every line, and the other
    metrics and the counters as far as a limited rate allows.
    """

    def __init__(
        self,
        name: str | None = None,
        regex: str | None = None,
        *,
        counters: CounterReader | None = None,
        guarded: Collection[str] = (),
    ) -> None:
        self.errors = ErrorTracker()
        self._name = name or ""
        self._regex = UserRegex(regex) if regex is not None else None
        self._counters = counters
        self._reads_all = bool(counters or not (name or self._regex))
        # A regex may look at an id.
        self._template_of = without_digits if self._regex else without_digits_and_ids
        self._plans = Plans(self._name, self._regex, guarded, counts=bool(counters))
        self._blocks = LineBlocks()
        self._matches = _BestMatches()
        self._training_bar = _TrainingBar()
        self._tables = Tables(lambda label: self._reads_all or self._plans.is_sought(label))
        self._tail: deque[bytes] = deque(maxlen=TAIL_LINES)
        self._at = 0.0
        self._allowance: float = _LINES_AT_ONCE

    @classmethod
    def without_metrics(cls) -> LogReader:
        """A reader of failures and resumes alone."""
        reader = cls()
        reader._reads_all = False
        return reader

    def feed(self, chunk: bytes, at: float = 0.0) -> list[Reading]:
        """`chunk` was printed `at` seconds into a trial."""
        self._allowance = min(self._allowance + _LINES_PER_SECOND * max(at - self._at, 0), _LINES_AT_ONCE)
        self._at = at
        readings: list[Reading] = []
        for block in self._blocks.feed(chunk):
            self._read(block, readings)
        readings += self._across_lines(chunk)
        return readings

    def close(self) -> list[Reading]:
        """What a last line with no newline holds, and readings that waited for a better fit."""
        readings: list[Reading] = []
        self._read(self._blocks.close(), readings)
        if self._counters:
            self._counters.tell_milestones(self._at)
        return readings + self._across_lines(b"", is_last=True) + self._matches.release()

    def read(self, chunks: Iterable[bytes]) -> Iterator[list[Reading]]:
        """A whole log."""
        yield from map(self.feed, chunks)
        yield self.close()

    @property
    def tail(self) -> list[str]:
        texts = [readable(line)[:MAX_MESSAGE_LENGTH] for line in self._tail]
        return [text for text in texts if text]

    def _read(self, block: bytes, out: list[Reading]) -> None:
        lines, templates = block.splitlines(), self._template_of(block).splitlines()
        self._tail.extend(filter(bytes.strip, lines[-10 * TAIL_LINES :]))
        errors, tables, trusted = self.errors, self._tables, self._matches.trusted.get
        bars = self._training_bar
        is_quiet = not (tables.is_open or errors.needs_every_line)
        # This loop sets the reading speed, so for most lines it only slices, and makes few calls.
        for line, template, plan in zip(lines, templates, self._plans_of(templates), strict=True):
            if plan is None and is_quiet:
                continue
            fields, rank_at, bar, more = plan or _NOTHING
            if more and more.may_match and self._regex:
                fields = [*fields, *self._regex.fields(Template(line), self._name)]
            rank = None if rank_at is None else int(line[rank_at])
            step = int(line[bar.count]) if bar and bar.count else None
            elapsed = bar_seconds(line[bar.clock]) if bar and bar.clock else None
            for name, place, convert, fit, label, is_bar_rate in fields:
                if is_bar_rate and bar and line[bar.total] != bars.total and not bars.takes_over(bar, line):
                    continue
                reading = _new_tuple(Reading, (name, convert(line[place]), step, rank, elapsed))
                if label is None and trusted(name) is fit:
                    out.append(reading)
                elif convert is not missing or name == self._name or trusted(name) is not None:
                    out += self._offer(reading, fit, line[label] if label else None)
            if more or not is_quiet:
                has_objective = any(field[0] == self._name for field in fields)
                out += self._read_more(line, template, more or More(), has_objective)
                is_quiet = not (tables.is_open or errors.needs_every_line)

    def _plans_of(self, templates: list[bytes]) -> list[Plan | None]:
        if not (self._reads_all and self._counters):
            return self._plans.of(templates, in_full=self._reads_all)
        if len(templates) <= self._allowance:
            self._allowance -= len(templates)
            return self._plans.of(templates, in_full=True)
        # A template's latest line says most of what its earlier ones do, and a rare line is not lost.
        plans = self._plans.of(templates, in_full=False)
        latest = {template: index for index, template in enumerate(templates)}
        chosen = sorted(latest.values())[-_TEMPLATES_OF_A_FLOOD:]
        in_full = self._plans.of([templates[index] for index in chosen], in_full=True)
        for index, plan in zip(chosen, in_full, strict=True):
            plans[index] = plan
        return plans

    def _read_more(self, line: bytes, template: bytes, more: More, has_objective: bool) -> list[Reading]:
        out = []
        for label, value in self._tables.row(line, template) if self._tables.is_open else ():
            if label.lower() == self._name.lower() and not self._regex:
                fit, has_objective = Fit.EXACT if label == self._name else Fit.OTHER_CASE, True
                out += self._offer(Reading(self._name, value), fit)
            elif label != self._name and (more.form or self._takes_column(label)):
                out += self._offer(Reading(label, value), Fit.EXACT)
        if more.headers:
            self._tables.header(line, more.headers)
        if more.form and self._counters:
            self._counters.see(line, more.form, self._at)
        if more.has_event or self.errors.needs_every_line:
            self._training_bar.training_is_over |= TRAINING_OVER in line
            self.errors.see(readable(line), has_objective)
        return out

    def _takes_column(self, label: str) -> bool:
        """Of every row, however fast they come."""
        return self._plans.is_sought(label) or (self._reads_all and not self._counters)

    def _offer(self, reading: Reading, fit: Fit, label: bytes | None = None) -> list[Reading]:
        """`label` is the name as printed, where the template has lost its digits."""
        is_named = reading.name == self._name
        printed = label.decode(errors="replace") if label else reading.name
        if label and is_named != (printed.lower() == self._name.lower()):
            return []
        if is_named:
            return self._matches.offer(reading, fit, may_wait=True)
        if reading.value > _TIMESTAMP and meaning_of(printed).kind == "step-time":
            return []
        # A trial places its other values at a step by the time of their arrival, so none of them waits.
        return self._matches.offer(reading._replace(name=printed), fit, may_wait=not self._counters)

    def _across_lines(self, chunk: bytes, *, is_last: bool = False) -> list[Reading]:
        values = self._regex.across_lines(chunk, is_last=is_last) if self._regex else []
        return [Reading(self._name, value) for value in values]
