"""Kubernetes quantities, durations, times and numbers: read, and written for people."""

import math
import re
import time
from fractions import Fraction

from kubectl_zentune.model.errors import InputError

SUFFIXES: dict[str, Fraction] = {
    **{f"{letter}i": Fraction(1024) ** power for power, letter in enumerate("KMGTPE", 1)},
    **{letter: Fraction(1000) ** power for power, letter in enumerate("kMGTPE", 1)},
    **{letter: Fraction(1000) ** -power for power, letter in enumerate("mun", 1)},
    "": Fraction(1),
}
NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,3})?"
QUANTITY = re.compile(rf"({NUMBER})({'|'.join(SUFFIXES)})", re.ASCII)
_SECONDS = {"d": 86400.0, "h": 3600.0, "ms": 0.001, "m": 60.0, "s": 1.0}
_DURATION_PART = re.compile(rf"(\d+\.?\d*|\.\d+)\s*({'|'.join(_SECONDS)})\s*")


def quantity(value: object) -> Fraction | None:
    """The amount that `2Gi`, `500m` or `4` stands for; None for anything else."""
    match = QUANTITY.fullmatch(str(value))
    return Fraction(match[1]) * SUFFIXES[match[2]] if match else None


def parse_duration(value: str | float) -> float:
    """The seconds in `90`, `45s` or `1h30m`."""
    text = str(value).strip()
    if re.fullmatch(NUMBER, text) and 0 <= float(text) < math.inf:
        return float(text)
    if not text or _DURATION_PART.sub("", text):
        raise InputError(f"'{text}' is not a duration.", "Write it like 90s, 30m, 1h30m or 2d.")
    return sum(float(amount) * _SECONDS[unit] for amount, unit in _DURATION_PART.findall(text))


def format_duration(seconds: float) -> str:
    """A duration in its two largest units: `4.2s`, `3m05s`, `2h10m`."""
    if seconds < 9.95:
        return f"{seconds:.1f}s"
    whole = round(seconds)
    for size, unit, part_size, part in ((86400, "d", 3600, "h"), (3600, "h", 60, "m"), (60, "m", 1, "s")):
        if whole >= size:
            rest = whole % size // part_size
            return f"{whole // size}{unit}" + (f"{rest:02}{part}" if rest else "")
    return f"{whole}s"


def format_stamp(epoch_seconds: float) -> str:
    """A time as the Kubernetes API writes it."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(epoch_seconds))


def format_number(value: float) -> str:
    """Four significant digits, with no exponent for the sizes that speeds have."""
    return f"{value:.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"


def format_metric(name: str, value: float) -> str:
    """Bytes of memory are written as a guard may write them."""
    if "memory" in name and value >= 2**20:
        return f"{value / 2**30:.3g}Gi" if value >= 1000 * 2**20 else f"{value / 2**20:.3g}Mi"
    return format_number(value)


def counted(count: int, noun: str) -> str:
    """`1 run`, `2 runs`."""
    return f"{count} {noun}{'s' * (count != 1)}"
