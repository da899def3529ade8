"""A user's regex, under a time limit, since an annotation's is someone else's text."""

import math
import re
import time
from contextlib import suppress

import regex

from kubectl_zentune.logs.lines import CURSOR_UP
from kubectl_zentune.logs.metrics.fields import Field, Fit
from kubectl_zentune.logs.numbers import constant, leading_number, missing
from kubectl_zentune.logs.template import Template
from kubectl_zentune.model.errors import InputError, ZentuneError

MAX_PATTERN_LENGTH = 1000
MAX_REPEATS = 100_000  # the product of a pattern's counts; compiling unrolls them
SECONDS_AT_ONCE = 1.0
SECONDS_PER_LINE = 0.001  # on average, beyond SECONDS_AT_ONCE

_NOT_FINITE = re.compile(r"\b(?:nan|inf)\b", re.IGNORECASE)
_ANY_DIGIT_OR_COUNT = re.compile(r"0-9(?=[^[\]]*\])|(?<!\\)\{\d+(?:,\d*)?\}")
_TELLS_DIGITS_APART = re.compile(r"\d|\\[gNpP]|\(\?P=")
_LEADING_TEXT = re.compile(r"""(?:\^|\\b)?([A-Za-z_ :=/'"-]+)(?![?*{])""")
_MAY_SKIP_TEXT = re.compile(r"\||\(\?[^:]")  # an alternative, or a flag such as (?i)
_FLAGS = re.compile(r"\(\?[a-z]+\)")
_SPANS_LINES = re.compile(r"(?<!\[\^)(\\n|\n).|\(\?[a-z]*s|\\s\\S|\\S\\s|\\d\\D|\\w\\W", re.DOTALL)
_MAY_SPAN_LINES = re.compile(r"\\[sDW]|\[\^")
_TEXT_BYTES = 1 << 20  # of the log, searched at once
_LONGEST_SPAN = 1 << 16


def compile_pattern(pattern: str) -> regex.Pattern[str]:
    """Raises InputError unless `pattern` is a valid regex with one group, or of the number alone."""
    hint = r"Put one group round the number, as in 'loss=([0-9.eE+-]+)'. Write other groups as (?:...)."
    if len(pattern) > MAX_PATTERN_LENGTH:
        raise InputError(f"The regex is longer than the limit of {MAX_PATTERN_LENGTH} characters.", hint)
    if math.prod(max(1, int(count)) for count in re.findall(r"\{\s*(\d+)", pattern)) > MAX_REPEATS:
        raise InputError(f"The regex '{pattern}' repeats past the limit of {MAX_REPEATS:,}.", "Use + or *.")
    try:
        compiled = regex.compile(pattern)
    except (regex.error, RecursionError, ValueError, KeyError) as error:
        raise InputError(f"The regex '{pattern}' is not valid: {error}.", hint) from None
    leading = _LEADING_TEXT.match(pattern)
    if compiled.groups == 0 and not (leading and leading[1].strip(" -")):
        flags = _FLAGS.match(pattern)
        return regex.compile(f"{flags[0] if flags else ''}({pattern[flags.end() if flags else 0 :]})")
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
        self._spans_lines = bool(_SPANS_LINES.search(pattern))
        self._keeps_text = self._spans_lines or bool(_MAY_SPAN_LINES.search(pattern))
        self._text = bytearray()

    def across_lines(self, chunk: bytes, *, is_last: bool = False) -> list[float]:
        """Values that no single line shows. They come late, so the text is kept only until a line matches."""
        if not self._keeps_text:
            return []
        self._text += chunk
        if len(self._text) < _TEXT_BYTES and not is_last:
            return []
        end = len(self._text) if is_last else self._text.rfind(b"\n") + 1 or len(self._text)
        text = self._text[:end].decode(errors="replace").replace("\r\n", "\n")
        matches = [match for match in self._matches(text) if match[1]]
        self._text[:end] = text[matches[-1].end() if matches else 0 :][-_LONGEST_SPAN:].encode()
        values = []
        for match in matches:
            with suppress(ValueError):
                values.append(float(match[1]))
        return values

    def fields(self, template: Template, name: str) -> list[Field]:
        if self._spans_lines:
            return []
        line = template.text.replace(CURSOR_UP, " " * len(CURSOR_UP)).rstrip() + "\n"
        found = (
            leading_number(line, *match.span(1)) if match[1].strip() else (0, 0, missing)
            for match in self._matches(line)
            if match[1] is not None
        )
        numbers = list(filter(None, found)) or [(0, 0, constant(value)) for value in self._not_finite(line)]
        if numbers:
            self._keeps_text = False
        return [
            Field(name, template.place(start, end), read, Fit.EXACT, None) for start, end, read in numbers
        ]

    def _not_finite(self, line: str) -> list[float]:
        """A group of digits skips `loss=nan`, which would score a diverged run by an earlier value."""
        lowered = line.lower()
        if "nan" not in lowered and "inf" not in lowered:
            return []
        masked, count = _NOT_FINITE.subn("0.0", line)
        if not count:
            return []
        words = (_NOT_FINITE.search(line, *match.span(1)) for match in self._matches(masked))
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
