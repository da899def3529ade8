"""What to do with each line of a template, worked out once."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from kubectl_zentune.logs.counters.line_forms import LineForm, line_form
from kubectl_zentune.logs.failures import error_tracker, patterns
from kubectl_zentune.logs.metrics.fields import Field, Fit, NamedFinder, find_all
from kubectl_zentune.logs.metrics.tables import header_cells
from kubectl_zentune.logs.metrics.user_regex import UserRegex
from kubectl_zentune.logs.numbers import Convert
from kubectl_zentune.logs.template import Bar, Template
from kubectl_zentune.model.metric import meaning_of

TRAINING_OVER = b"'train_runtime'"
_KEPT_BYTES = 2 * 2**20  # of templates at once, so that memory stays flat
_BYTES_PER_PLAN = 200  # besides its template's


class More(NamedTuple):
    """What a line needs besides slicing."""

    has_event: bool = False  # an error, a resume or the end of training
    may_match: bool = False  # a regex that has to see the line's own digits
    headers: Sequence[list[slice]] = ()
    form: LineForm | None = None  # for the counters, if the line is read in full


# Its fields, the place of its rank, and its bar. Plain tuples unpack faster than named ones.
_Field = tuple[str, slice, Convert, Fit, slice | None, bool]
Plan = tuple[Sequence[_Field], slice | None, Bar | None, More | None]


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


class Plans:
    """A brief plan reads failures and the metrics that are sought. A full plan reads all that a line has."""

    def __init__(self, name: str, regex: UserRegex | None, guarded: Collection[str], *, counts: bool) -> None:
        self._name, self._regex, self._counts = name, regex, counts
        self._finder = NamedFinder(name) if name and not regex else None
        # A guard writes `eval/top1` as `eval_top1`, and a template has no digits, so one word stands for it.
        self._guarded = [max(re.split(r"[\d_]+", each), key=len).lower() for each in guarded]
        own = self._finder.keywords if self._finder else [regex.keyword] if regex else []
        self._keywords = [*own, *(word.encode() for word in self._guarded)]
        self._brief: dict[bytes, Plan | None] = {}
        self._full: dict[bytes, Plan | None] = {}
        self._kept_bytes = 0

    def is_sought(self, label: str) -> bool:
        return label.lower() == self._name.lower() or any(word in label.lower() for word in self._guarded)

    def of(self, templates: list[bytes], *, in_full: bool) -> list[Plan | None]:
        """None for a line that holds nothing."""
        if self._kept_bytes > _KEPT_BYTES:
            self._brief, self._full, self._kept_bytes = {}, {}, 0
        plans = self._full if in_full else self._brief
        fresh = set(templates).difference(plans)
        if fresh:
            self._kept_bytes += sum(map(len, fresh)) + _BYTES_PER_PLAN * len(fresh)
            plans.update(dict.fromkeys(fresh))
            events, sought = _containing(fresh, (*patterns.KEYWORDS, TRAINING_OVER), self._keywords)
            for each in fresh if in_full else events | sought:
                plans[each] = self._plan(each, each in events, each in sought, in_full)
        return list(map(plans.get, templates))

    def _plan(self, text: bytes, may_fail: bool, is_sought: bool, in_full: bool) -> Plan | None:
        template, regex = Template(text), self._regex
        has_event = may_fail and (TRAINING_OVER in text or error_tracker.may_report_failure(template.text))
        may_match = bool(is_sought and regex and not regex.takes_digits_alike and text)
        fields = list(self._finder.find(template)) if self._finder and is_sought else []
        if regex and is_sought and text and not may_match:
            fields = regex.fields(template, self._name)
        if template.bar and template.bar.is_auxiliary:
            fields = [each for each in fields if not each.is_bar_rate]
        if in_full or (is_sought and self._guarded):
            fields += (each for each in self._others(template) if in_full or self.is_sought(each.name))
        may_head = (in_full or (is_sought and not regex)) and all(each.is_bar_rate for each in fields)
        headers = header_cells(template) if may_head else []
        form = line_form(template) if in_full and self._counts else None
        more = More(has_event, may_match, headers, form)
        if not (fields or any(more)):
            return None
        return [field[:] for field in fields], template.rank, template.bar, more if any(more) else None

    def _others(self, template: Template) -> Iterator[Field]:
        """No speed of an evaluation or of a set-up bar, since it could be picked as the job's."""
        for field in find_all(template):
            is_set_up = field.is_bar_rate and template.bar and not template.bar.may_be_training
            is_evaluated = field.fit is not Fit.EXACT and meaning_of(field.name).is_running_speed
            if not (is_set_up or is_evaluated or field.name == self._name):
                yield field
