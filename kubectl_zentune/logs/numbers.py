"""Numbers as logs print them."""

import math
import re
from collections.abc import Callable
from functools import lru_cache

Convert = Callable[[bytes], float]

_DECIMAL = r"(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+|\.(?=[eE][-+]?\d))?|\.\d+)(?:[eE][-+]?\d+)?"
_PART = r"\d+(?:\.\d+)? ?"
# Atomic, so that a date, a version or a hash is refused whole and does not yield its first digits.
NUMBER = (
    r"(?P<number>(?>"
    r"(?P<clock>(?:\d+ days?, )?\d+(?::\d\d){1,2}(?:\.\d+)?)"
    rf"|(?P<parts>(?:{_PART}(?:d|h|min|m) ?){{1,3}}{_PART}(?:min|m|sec|s)\b(?!/))"
    rf"|[-+]?{_DECIMAL}"
    r"|[-+]?(?i:nan|inf(?:inity)?)\b"
    r"))(?![-.:_]\d|[A-Za-z]{1,8}\d)"
)
_NUMBER = re.compile(rf"\s*{NUMBER}", re.ASCII)
_SCALE = re.compile(r"[kKMG](?![A-Za-z])|k(?=it|tok|ex|samp|img)")
_SCALES = {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}
_SECONDS = {b"d": 86400, b"h": 3600, b"m": 60, b"s": 1}


def clock_seconds(text: bytes) -> float:
    """`06:52`, `0:06:52.77` or `1 day, 0:06:52`."""
    days, _, clock = text.rpartition(b" ")
    seconds = 0.0
    for part in clock.split(b":"):
        seconds = seconds * 60 + float(part)
    return round(seconds + (float(days.split()[0]) * 86400 if days else 0), 9)


bar_seconds = lru_cache(maxsize=256)(clock_seconds)  # a bar shows each second many times


def _part_seconds(text: bytes) -> float:
    return sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(rb"([\d.]+) ?([dhms])", text))


def grouped(text: bytes) -> float:
    return float(text.replace(b",", b""))


def missing(text: bytes) -> float:
    """The value of `loss=`, which is how some programs print NaN."""
    return math.nan


def converter(match: re.Match[str], *, scaled: bool = False) -> Convert:
    """How to read the NUMBER in `match`. With `scaled`, `12.5k` is 12500."""
    if match["clock"]:
        return clock_seconds
    if match["parts"]:
        return _part_seconds
    suffix = _SCALE.match(match.string, match.end("number")) if scaled else None
    if suffix:
        scale = _SCALES[suffix[0]]
        return lambda text: grouped(text) * scale
    return grouped if "," in match["number"] else float


def inverted(convert: Convert) -> Convert:
    def inverse(text: bytes) -> float:
        value = convert(text)
        return 1 / value if value else math.inf

    return inverse


def times(convert: Convert, numerator: float, denominator: float) -> Convert:
    return lambda text: convert(text) * numerator / denominator


def constant(value: float) -> Convert:
    return lambda _: value


def leading_number(text: str, start: int, end: int) -> tuple[int, int, Convert] | None:
    """The place of the number that `text[start:end]` begins with, and how to read it."""
    match = _NUMBER.match(text, start, end)
    return (*match.span("number"), converter(match)) if match else None
