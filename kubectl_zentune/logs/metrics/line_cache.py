"""What the reader keeps for each template of line, so that the next such line is read by slicing."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from kubectl_zentune.logs.metrics.fields import Field, Fit
from kubectl_zentune.logs.metrics.line_context import Bar, LineContext
from kubectl_zentune.logs.numbers import Convert, clock_seconds, missing

bar_seconds = lru_cache(maxsize=256)(clock_seconds)


class Context(NamedTuple):
    """Where a line says what its readings have in common."""

    step: slice | None
    rank: slice | None
    bar: Bar | None

    @classmethod
    def of(cls, template: LineContext) -> Context:
        return cls(template.step, template.rank, template.bar)

    def read(self, line: bytes) -> tuple[int | None, int | None, float | None]:
        """A Reading's `step`, `rank` and `elapsed`."""
        return (
            int(line[self.step]) if self.step else None,
            int(line[self.rank]) if self.rank else None,
            bar_seconds(line[self.bar.clock]) if self.bar and self.bar.clock else None,
        )


@lru_cache(maxsize=1024)
def context_of(line_template: bytes) -> Context:
    return Context.of(LineContext(line_template))


# For a line that needs nothing but slicing: its fields, then the places of its step, its rank, its bar's
# clock and, if a field is the bar's rate, the bar's total. Plain tuples unpack faster than named ones.
_Place = slice | None
_Slices = tuple[list[tuple[str, slice, Convert, Fit]], _Place, _Place, _Place, _Place]


class LinePlan(NamedTuple):
    """What to do with each line of one template."""

    has_event: bool  # an error, a resume or the end of training
    may_match: bool = False  # a regex that has to see the line's own digits
    headers: Sequence[list[slice]] = ()
    fields: Sequence[Field] = ()
    context: Context | None = None  # set where there are fields
    slices: _Slices | None = None

    @classmethod
    def of(
        cls, template: LineContext, fields: list[Field], headers: list[list[slice]], *, has_event: bool
    ) -> LinePlan:
        if not fields:
            return cls(has_event, headers=headers)
        slices = None if has_event or headers else _slices(template, fields)
        return cls(has_event, False, headers, fields, Context.of(template), slices)


def _slices(template: LineContext, fields: list[Field]) -> _Slices | None:
    bar = template.bar
    rated = bar if any(field.is_bar_rate for field in fields) else None
    if (rated and rated.is_auxiliary) or any(field.label or field.convert is missing for field in fields):
        return None
    plain = [(field.name, field.value, field.convert, field.fit) for field in fields]
    return plain, template.step, template.rank, bar.clock if bar else None, rated.total if rated else None
