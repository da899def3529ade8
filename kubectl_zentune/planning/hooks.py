"""The user's own changes to a job: patches, and Python hooks."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import optuna

from kubectl_zentune.model.errors import ZentuneError
from kubectl_zentune.model.pods import Manifest
from kubectl_zentune.workloads.base import Workload
from kubectl_zentune.workloads.patches import apply_patch


class HookError(ZentuneError):
    """A user's hook raised, or returned the wrong thing."""


@dataclass(frozen=True)
class Hooks:
    """The user's Python, on plain manifests. Both raise HookError; `convert` may raise TrialPruned."""

    convert: Callable[[optuna.Trial, Manifest], Manifest] | None = None
    extract: Callable[[Path, Manifest], float | None] | None = None
    file: str | None = None


def patched_clone(source: Workload, patches: Iterable[Manifest]) -> Workload:
    return source.with_manifest(functools.reduce(apply_patch, patches, source.clone().manifest))
