"""A user's regex, under a time limit, since an annotation's is someone else's text."""

from __future__ import annotations

import math
import re
import time

import regex

from kubectl_zentune.metrics.numbers import leading_number
from kubectl_zentune.model.errors import InputError, ZentuneError

MAX_PATTERN_LENGTH = 1000
MAX_REPEATS = 100_000  # the product of a pattern's counts; compiling unrolls them
SECONDS_AT_ONCE = 1.0
SECONDS_PER_LINE = 0.001  # on average, beyond SECONDS_AT_ONCE

_NOT_FINITE = re.compile(r"\b(?:nan|inf)\b", re.IGNORECASE)


def compile_pattern(pattern: str) -> regex.Pattern[str]:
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

    def values(self, line: str) -> list[float]:
        line += "\n"
        texts = [match[1] for match in self._matches(line) if match[1] is not None]
        found = (leading_number(text) if text.strip() else math.nan for text in texts)
        return [value for value in found if value is not None] or self._not_finite(line)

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
