"""Brings a study's stored record from the format of an earlier release to today's.

A record is migrated in memory each time that it is read, so `show` and `list` change no file. It is stored
in the new format once the study goes on. Optuna lets no finished trial change, so a field that is added to
`TrialRecord` needs a default, and none may change its meaning.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from kubectl_zentune.model.errors import InputError

FORMAT_KEY = "zentune_format"
FACTS_KEY = "zentune"

Stored = dict[str, Any]


def _name_the_source(record: Stored) -> None:
    """Format 2 says in the objective where its values come from."""
    objective = record["plan"].get("objective")
    if objective and record.get("has_extractor"):
        objective["source"] = "hook"


# The first leads from format 1 to format 2. Add one for each change that an earlier release would misread.
_MIGRATIONS: tuple[Callable[[Stored], None], ...] = (_name_the_source,)

FORMAT_VERSION = len(_MIGRATIONS) + 1


def migrated(record: Stored, version: object, folder: Path) -> Stored:
    """Changes `record`."""
    if not isinstance(version, int) or not 1 <= version <= FORMAT_VERSION:
        raise InputError(
            f"The study in {folder} has format {version}; this version reads up to {FORMAT_VERSION}.",
            "Upgrade kubectl zentune.",
        )
    for migrate in _MIGRATIONS[version - 1 :]:
        migrate(record)
    return record
