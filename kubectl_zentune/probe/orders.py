"""What the host asks of the probe in this trial."""

from __future__ import annotations

import os
from typing import Any

from kubectl_zentune.probe.protocol import SETTINGS_VARIABLE

_text = "{}"


def receive() -> None:
    """At start-up, since the program may clear its variables."""
    global _text
    _text = os.environ.get(SETTINGS_VARIABLE) or _text


def order(key: str) -> Any:
    """None if there is none of this name."""
    import json  # late, as most processes never ask

    return json.loads(_text).get(key)
