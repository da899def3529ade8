"""Text for people: numbers that are short, and log lines that are safe to show."""

from __future__ import annotations

import re

from kubectl_zentune.model.masking import masked
from kubectl_zentune.model.space import Params, Value

# Escape sequences, then any other control character, direction override or lone surrogate.
_SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """What all text for people goes through: it then has no credential, and no control character."""
    return masked(without_controls(text))


def without_controls(text: str) -> str:
    """`text` with nothing that a terminal would act on, but for tabs and line breaks."""
    return _CONTROL.sub("\ufffd", _SEQUENCE.sub("", text).replace("\r\n", "\n").replace("\r", "\n"))


def format_number(value: float) -> str:
    """Four significant digits, with no exponent for the sizes that speeds have."""
    return f"{value:.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"


def format_metric(name: str, value: float) -> str:
    """Bytes of memory are written as a guard may write them."""
    if "memory" in name and value >= 2**20:
        return f"{value / 2**30:.3g}Gi" if value >= 1000 * 2**20 else f"{value / 2**20:.3g}Mi"
    return format_number(value)


def format_value(value: Value) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return format_number(value) if isinstance(value, float) else str(value).replace("\n", "\\n")


def format_params(params: Params) -> str:
    return " ".join(f"{name}={format_value(value)}" for name, value in params.items())


def counted(count: int, noun: str) -> str:
    """`1 run`, `2 runs`."""
    return f"{count} {noun}{'s' * (count != 1)}"
