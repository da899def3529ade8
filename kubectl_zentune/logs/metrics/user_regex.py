"""A user's regex, under a time limit, since an annotation's is someone else's text."""

from __future__ import annotations

import math
import re
import time

import regex

from kubectl_zentune.logs.lines import CURSOR_UP
from kubectl_zentune.logs.metrics.fields import Field, Fit
from kubectl_zentune.logs.metrics.line_context import LineContext
from kubectl_zentune.logs.numbers import constant, leading_number, missing
from kubectl_zentune.model.errors import InputError, ZentuneError

MAX_PATTERN_LENGTH = 1000
MAX_REPEATS = 100_000  # the product of a pattern's counts; compiling unrolls them
SECONDS_AT_ONCE = 1.0
SECONDS_PER_LINE = 0.001  # on average, beyond SECONDS_AT_ONCE

_NOT_FINITE = re.compile(r"\b(?:nan|inf)\b", re.IGNORECASE)
_CURSOR_UP = CURSOR_UP.decode()
_ANY_DIGIT_OR_COUNT = re.compile(r"0-9(?=[^[\]]*\])|(?<!\\)\{\d+(?:,\d*)?\}")
_TELLS_DIGITS_APART = re.compile(r"\d|\\[gNpP]|\(\?P=")
_LEADING_TEXT = re.compile(r"""(?:\^|\\b)?([A-Za-z_ :=/'"-]+)(?![?*{])""")
_MAY_SKIP_TEXT = re.compile(r"\||\(\?[^:]")  # an alternative, or a flag such as (?i)


def compile_pattern(pattern: str) -> regex.Pattern[str]:
    """Raises InputError unless `pattern` is a valid regex with one group."""
    hint = r"Put one group round the number, as in 'loss=([0-9.eE+-]+)'. Write other groups as (?:...)."
    if len(pattern) > MAX_PATTERN_LENGTH:
        raise InputError(f"The regex is longer than the limit of {MAX_PATTERN_LENGTH} characters.", hint)
    if math.prod(max(1, int(count)) for count in re.findall(r"\{\s*(\d+)", pattern)) > MAX_REPEATS:
        raise InputError(f"The regex '{pattern}' repeats past the limit of {MAX_REPEATS:,}.", "Use + or *.")
    try:
        compiled = regex.compile(pattern)
    except (regex.error, RecursionError, ValueError, KeyError) as error:
        raise InputError(f"The regex '{pattern}' is not valid: {error}.", hint) from None
    if compiled.groups != 1:
        raise InputError(f"The regex '{pattern}' has {compiled.groups} groups, and needs one.", hint)
    return compiled


class UserRegex:
    def __init__(self, pattern: str) -> None:
        self._pattern = compile_pattern(pattern)
        self._seconds_left = SECONDS_AT_ONCE
        leading = None if _MAY_SKIP_TEXT.search(pattern) else _LEADING_TEXT.match(pattern)
        self.keyword = leading[1].lower().encode() if leading else b""  # every match holds it
        # Such a pattern matches a line just as it matches its template, so one match serves them all.
        self.takes_digits_alike = not _TELLS_DIGITS_APART.search(_ANY_DIGIT_OR_COUNT.sub("", pattern))

    def fields(self, template: LineContext, name: str) -> list[Field]:
        line = template.text.replace(_CURSOR_UP, " " * len(_CURSOR_UP)).rstrip() + "\n"
        found = (
            leading_number(line, *match.span(1)) if match[1].strip() else (0, 0, missing)
            for match in self._matches(line)
            if match[1] is not None
        )
        numbers = list(filter(None, found)) or [(0, 0, constant(value)) for value in self._not_finite(line)]
        return [
            Field(name, template.place(start, end), read, Fit.EXACT, None) for start, end, read in numbers
        ]

    def _not_finite(self, line: str) -> list[float]:
        """A group of digits skips `loss=nan`, which would score a diverged run by an earlier value."""
        lowered = line.lower()
        if "nan" not in lowered and "inf" not in lowered:
            return []
        masked, count = _NOT_FINITE.subn("0.0", line)
        words = (
            _NOT_FINITE.search(line, *match.span(1)) for match in (self._matches(masked) if count else ())
        )
        return [float(word[0]) for word in words if word]

    def _matches(self, line: str) -> list[regex.Match[str]]:
        began = time.perf_counter()
        try:
            matches = list(self._pattern.finditer(line, timeout=SECONDS_AT_ONCE, concurrent=False))
        except (TimeoutError, MemoryError):
            raise self._too_slow() from None
        # A pause of the whole process must not use up the allowance, so one line's charge is capped.
        spent = min(time.perf_counter() - began, SECONDS_AT_ONCE / 4)
        self._seconds_left = min(self._seconds_left + SECONDS_PER_LINE, SECONDS_AT_ONCE) - spent
        if self._seconds_left < 0:
            raise self._too_slow()
        return matches

    def _too_slow(self) -> ZentuneError:
        return ZentuneError(
            f"The regex '{self._pattern.pattern}' ran past its time limit of {SECONDS_AT_ONCE:g} s.",
            "Start it with fixed text, and avoid a repeat inside a repeat, such as (a+)+.",
        )
