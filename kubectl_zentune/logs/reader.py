"""Read metrics, and the cause of a failure, from a log that arrives in chunks."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterator, Sequence

from kubectl_zentune.logs.failures import error_tracker, patterns
from kubectl_zentune.logs.lines import LineBlocks, readable
from kubectl_zentune.logs.metrics.best_match import BestMatch, TrainingBar
from kubectl_zentune.logs.metrics.fields import Field, Fit, NamedFinder, find_all
from kubectl_zentune.logs.metrics.line_cache import Context, LinePlan, bar_seconds, context_of
from kubectl_zentune.logs.metrics.line_context import LineContext, without_digits, without_digits_and_ids
from kubectl_zentune.logs.metrics.tables import Tables, header_cells
from kubectl_zentune.logs.metrics.user_regex import UserRegex
from kubectl_zentune.logs.numbers import missing
from kubectl_zentune.model.events import Failure, Reading
from kubectl_zentune.model.metric import meaning_of

TAIL_LINES = 20
MAX_NAMES = 5000  # in discovery
_TEMPLATE_BYTES = 2 * 2**20  # kept at once, with _BYTES_PER_TEMPLATE for each one's entry
_BYTES_PER_TEMPLATE = 200
_TIMESTAMP = 1e9  # a step time this large is a clock's reading
_TRAINING_OVER = b"'train_runtime'"
_SPEED_KEYWORDS = (
    b"/s", b"s/", b"sec", b"per", b"tim", b"throughput", b"speed", b"ps", b"tgs", b"flop", b"mfu", b"dt",
    b"latency", b"duration", b"_s", b"_ms",
)  # fmt: skip

_new_tuple = tuple.__new__  # twice as fast as calling a NamedTuple


def _is_speed(name: str) -> bool:
    return meaning_of(name).is_running_speed


def _containing(templates: Collection[bytes], *keyword_sets: Collection[bytes]) -> Iterator[set[bytes]]:
    """For each set, the templates that hold one of its keywords, in any case."""
    joined = b"\n".join(templates) + b"\n"
    lowered = joined.lower()
    for keywords in keyword_sets:
        found = set(templates) if b"" in keywords else set()
        for keyword in filter(None, keywords):
            at = lowered.find(keyword)
            while at >= 0:
                end = joined.index(b"\n", at)
                found.add(joined[joined.rfind(b"\n", 0, at) + 1 : end])
                at = lowered.find(keyword, end + 1)
        yield found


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
        self._keywords: Collection[bytes] = _SPEED_KEYWORDS if self._only_speeds else [b""]
        if self._finder:
            self._keywords = self._finder.keywords
        elif self._regex:
            self._keywords = [self._regex.keyword]
        # A regex may look at an id.
        self._template_of = without_digits if self._regex else without_digits_and_ids
        self._blocks = LineBlocks()
        self._plans: dict[bytes, LinePlan | None] = {}
        self._plan_bytes = 0
        self._series = {self._name: BestMatch(_is_speed(self._name))} if not self._discovers else {}
        self._training_bar = TrainingBar()
        self._tables = Tables(self._wants_column)
        self._errors = error_tracker.ErrorTracker()
        self._tail: deque[bytes] = deque(maxlen=TAIL_LINES)

    @classmethod
    def without_metrics(cls) -> LogReader:
        """A reader of failures and resumes alone."""
        reader = cls()
        reader._discovers, reader._keywords = False, ()
        return reader

    @classmethod
    def of_lines_with(cls, words: Collection[str]) -> LogReader:
        """A reader of every metric on the lines that hold one of `words`, which have no digits."""
        reader = cls()
        reader._keywords = [word.encode().lower() for word in words]
        return reader

    def feed(self, chunk: bytes) -> list[Reading]:
        readings: list[Reading] = []
        for block in self._blocks.feed(chunk):
            self._read(block, readings)
        self._read_across_lines(chunk, readings)
        return readings

    def close(self) -> list[Reading]:
        """What a last line with no newline holds, and readings that waited for a better fit."""
        readings: list[Reading] = []
        self._read(self._blocks.close(), readings)
        self._read_across_lines(b"", readings, is_last=True)
        return readings + self.release()

    def release(self) -> list[Reading]:
        """The readings that wait for a better fit, as from an evaluation's line."""
        readings: list[Reading] = []
        for series in self._series.values():
            series.release(readings)
        return readings

    @property
    def failure(self) -> Failure | None:
        """The most specific cause seen, even if the program went on; see `ended_in_failure`."""
        return self._errors.failure

    @property
    def ended_in_failure(self) -> bool:
        """Whether no training followed the last error."""
        return self._errors.is_fatal

    @property
    def resumed(self) -> str | None:
        return self._errors.resumed

    @property
    def tail(self) -> list[str]:
        texts = [readable(line)[: patterns.MAX_MESSAGE_LENGTH] for line in self._tail]
        return [text for text in texts if text]

    def _read(self, block: bytes, out: list[Reading]) -> None:
        lines, templates = block.splitlines(), self._template_of(block).splitlines()
        self._plan(templates)
        self._tail.extend(filter(bytes.strip, lines[-10 * TAIL_LINES :]))
        errors, tables, series_of = self._errors, self._tables, self._series.get
        is_quiet = not (tables.is_open or errors.needs_every_line)
        for line, template, plan in zip(lines, templates, map(self._plans.get, templates), strict=True):
            if is_quiet and plan is None:
                continue
            # Most lines with a metric take this branch, so it sets the reading speed, and makes few calls.
            if is_quiet and plan and plan.slices:
                fields, step_at, rank_at, clock_at, total_at = plan.slices
                if total_at is None or line[total_at] == self._training_bar.total:
                    step = None if step_at is None else int(line[step_at])
                    rank = None if rank_at is None else int(line[rank_at])
                    elapsed = None if clock_at is None else bar_seconds(line[clock_at])
                    for name, place, convert, fit in fields:
                        reading = _new_tuple(Reading, (name, convert(line[place]), step, rank, elapsed))
                        series = series_of(name)
                        if series and series.trusted is fit:
                            out.append(reading)
                        else:
                            self._offer(reading, fit, out)
                    continue
            self._read_line(line, template, plan, out)
            is_quiet = not (tables.is_open or errors.needs_every_line)

    def _read_line(self, line: bytes, template: bytes, plan: LinePlan | None, out: list[Reading]) -> None:
        count = len(out)
        if plan and plan.may_match and self._regex and line:
            self._read_regex(self._regex, line, template, out)
        if plan and plan.context:
            self._read_fields(line, plan.fields, plan.context, out)
        if self._tables.is_open:
            self._read_row(line, template, out)
        if plan and plan.headers:
            self._tables.header(line, plan.headers)
        if self._errors.needs_every_line or (plan and plan.has_event):
            self._training_bar.training_is_over |= _TRAINING_OVER in line
            self._errors.see(readable(line), len(out) > count and not self._discovers)

    def _plan(self, templates: list[bytes]) -> None:
        if self._plan_bytes > _TEMPLATE_BYTES:
            self._plans, self._plan_bytes = {}, 0
        fresh = set(templates).difference(self._plans)
        if not fresh:
            return
        self._plan_bytes += sum(map(len, fresh)) + _BYTES_PER_TEMPLATE * len(fresh)
        self._plans.update(dict.fromkeys(fresh))
        with_events, with_metrics = _containing(fresh, (*patterns.KEYWORDS, _TRAINING_OVER), self._keywords)
        for each in with_events | with_metrics:
            template = LineContext(each)
            has_event = each in with_events and (
                _TRAINING_OVER in each or error_tracker.may_report_failure(template.text)
            )
            if each in with_metrics and (not self._regex or self._regex.takes_digits_alike):
                plan = self._metric_plan(template, has_event)
            else:
                plan = LinePlan(has_event, may_match=each in with_metrics)
            self._plans[each] = plan if any(plan) else None

    def _metric_plan(self, template: LineContext, has_event: bool) -> LinePlan:
        fields = self._fields(template)
        may_head = not self._regex and all(field.is_bar_rate for field in fields)
        return LinePlan.of(template, fields, header_cells(template) if may_head else [], has_event=has_event)

    def _fields(self, template: LineContext) -> list[Field]:
        if self._regex:
            return self._regex.fields(template, self._name) if template.text else []
        if self._finder:
            return list(self._finder.find(template))
        fields = list(find_all(template))
        if template.bar and not template.bar.may_be_training:
            fields = [each for each in fields if not each.is_bar_rate]
        if self._only_speeds:
            return [each for each in fields if each.fit is Fit.EXACT and _is_speed(each.name)]
        return fields

    def _read_fields(
        self, line: bytes, fields: Sequence[Field], context: Context, out: list[Reading]
    ) -> None:
        bar, where = context.bar, context.read(line)
        for field in fields:
            name = field.name
            if bar and field.is_bar_rate and not self._training_bar.accepts(bar, line[bar.total]):
                continue
            if field.label:
                printed = line[field.label].decode(errors="replace")
                if self._finder and printed.lower() != self._name.lower():
                    continue
                name = self._name or printed
            reading = Reading(name, field.convert(line[field.value]), *where)
            if field.convert is not missing or name in self._series:
                self._offer(reading, field.fit, out)

    def _offer(self, reading: Reading, fit: Fit, out: list[Reading]) -> None:
        name = reading.name
        if self._only_speeds and reading.value > _TIMESTAMP and meaning_of(name).kind == "step-time":
            return
        if name not in self._series and len(self._series) < MAX_NAMES:
            self._series[name] = BestMatch(_is_speed(name))
        series = self._series.get(name)
        if series:
            series.offer(reading, fit, out)

    def _wants_column(self, label: str) -> bool:
        if self._finder:
            return label.lower() == self._name.lower()
        return not self._only_speeds or _is_speed(label)

    def _read_row(self, line: bytes, template: bytes, out: list[Reading]) -> None:
        for label, value, step in self._tables.row(line, template):
            if self._finder:
                fit = Fit.EXACT if label == self._name else Fit.OTHER_CASE
                self._series[self._name].offer(Reading(self._name, value, step), fit, out)
            else:
                self._offer(Reading(label, value, step), Fit.EXACT, out)

    def _read_across_lines(self, chunk: bytes, out: list[Reading], *, is_last: bool = False) -> None:
        for value in self._regex.across_lines(chunk, is_last=is_last) if self._regex else ():
            self._offer(Reading(self._name, value), Fit.EXACT, out)

    def _read_regex(self, regex: UserRegex, line: bytes, template: bytes, out: list[Reading]) -> None:
        fields = regex.fields(LineContext(line), self._name)
        if fields:
            where = context_of(template[:1024]).read(line)
            out += (Reading(self._name, each.convert(line[each.value]), *where) for each in fields)
