"""ZenithTune's hooks, as the study sees them: one way to build a job, and one source of measurements."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import optuna

from kubectl_zentune.model.errors import ZentuneError
from kubectl_zentune.model.pods import Manifest


class HookError(ZentuneError):
    """A user's hook raised, or returned the wrong thing."""


@dataclass(frozen=True)
class Hooks:
    """The user's Python, on plain manifests. Both raise HookError; `convert` may raise TrialPruned."""

    convert: Callable[[optuna.Trial, Manifest], Manifest] | None = None
    extract: Callable[[Path, Manifest], float | None] | None = None
    file: str | None = None
