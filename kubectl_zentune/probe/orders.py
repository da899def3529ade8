"""What the host asks of the probe in this trial."""

from __future__ import annotations

import _json
import os
from typing import Any

from kubectl_zentune.probe.protocol import SETTINGS_VARIABLE

_text = "{}"


class _Decoder:
    """What `json.loads` gives its scanner. That module would slow down the start of every Python."""

    strict, object_hook, object_pairs_hook = True, None, None
    parse_int, parse_float, parse_constant = int, float, float


_scan: Any = _json.make_scanner(_Decoder)  # type: ignore[arg-type]


def receive() -> None:
    """At start-up, since the program may clear its variables."""
    global _text
    _text = os.environ.get(SETTINGS_VARIABLE) or _text


def order(key: str) -> Any:
    """None if there is none of this name."""
    return _scan(_text, 0)[0].get(key)
