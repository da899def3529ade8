"""Settings as they may be told: without anything that may be a secret."""

from __future__ import annotations

import enum
import math
import os
import re
from typing import Any

_SECRET_NAME = r"(?i)passw|passphrase|secret|credential|(?<![a-z])(pwd|pass|auth)(?![a-z])|(token|key)$"
_PLAIN_TEXT = r"[\w./+,:-]{0,120}"  # no query, no user@host, no sentence
_SECRET_TEXT = (
    r"[A-Za-z0-9+]{20}|(?=[\w-]*\d)(?=[\w-]*[A-Z])[\w-]{32}|^(hf_|sk-|gh._|glpat-|xox.-)|[\da-f-]{36}"
)
_SHORTEST_SECRET = 6  # characters; a shorter value, such as `true`, is part of many harmless ones
_DEEPEST = 6  # levels of a config, which may hold itself


def plain(name: str, value: Any) -> Any:
    """The value if it is a number, a switch or a short name, and looks like no secret. Otherwise None."""
    if isinstance(value, enum.Enum):
        value = value.value
    if isinstance(value, bool):
        return value
    if re.search(_SECRET_NAME, name):
        return None
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, int):
        return value
    if not isinstance(value, (str, os.PathLike)):
        return None
    text = str(value)
    if not re.fullmatch(_PLAIN_TEXT, text, re.ASCII) or re.search(_SECRET_TEXT, text):
        return None
    held = (key for key, secret in os.environ.items() if len(secret) >= _SHORTEST_SECRET and secret in text)
    return None if any(re.search(_SECRET_NAME, key) for key in held) else text


def flattened(settings: Any, prefix: str = "") -> dict[str, Any]:
    """Nested mappings by their dotted keys."""
    flat = {}
    for key, value in settings.items():
        name = prefix + str(key)
        if isinstance(value, dict) and name.count(".") < _DEEPEST:
            flat.update(flattened(value, name + "."))
        elif not name.startswith("_"):
            flat[name] = plain(name, value)
    return flat


def attributes(holder: Any, names: tuple[str, ...]) -> dict[str, Any]:
    return {name.lstrip("_"): plain(name, getattr(holder, name, None)) for name in names}
