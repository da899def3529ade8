"""ZenithTune's hooks, as the study sees them: one way to build a job, and one source of measurements."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import optuna

from kubectl_zentune.model.errors import ZentuneError
from kubectl_zentune.model.jobs.manifests import copied, dig, section
from kubectl_zentune.model.jobs.pods import CREATED_BY_ANNOTATION, Manifest

_OF_ONE_OBJECT = ("uid", "generateName", "managedFields", "resourceVersion", "creationTimestamp", "namespace")


class HookError(ZentuneError):
    """A user's hook raised, or returned the wrong thing."""


@dataclass(frozen=True)
class Hooks:
    """The user's Python, on plain manifests. Both raise HookError; `convert` may raise TrialPruned."""

    convert: Callable[[optuna.Trial, Manifest], Manifest] | None = None
    extract: Callable[[Path, Manifest], float | None] | None = None
    file: str | None = None

    def seeing(self, source: Manifest) -> Hooks:
        """These hooks, shown each field of the job that a clone lacks, as scripts for ZenithTune expect."""
        convert, extract = self.convert, self.extract
        metadata = {
            key: item for key, item in (source.get("metadata") or {}).items() if key not in _OF_ONE_OBJECT
        }
        whole = copied({"metadata": metadata, "spec": source.get("spec")})
        section(whole, "metadata", "annotations")[CREATED_BY_ANNOTATION] = "PyTorchJobTuner"

        def convert_whole(trial: optuna.Trial, manifest: Manifest) -> Manifest:
            assert convert
            manifest = copied(manifest)
            added = _restore(manifest, whole)
            converted = convert(trial, manifest)
            for *path, key in added:  # what the hook left alone is dropped again
                holder = dig(converted, *path)
                if isinstance(holder, dict) and holder.get(key) == dig(whole, *path, key):
                    holder.pop(key, None)
            return converted

        def extract_whole(log: Path, manifest: Manifest) -> float | None:
            assert extract
            manifest = copied(manifest)
            _restore(manifest, whole)
            return extract(log, manifest)

        return replace(
            self, convert=convert_whole if convert else None, extract=extract_whole if extract else None
        )


def _restore(manifest: Manifest, whole: Manifest, path: tuple[str, ...] = ()) -> list[tuple[str, ...]]:
    """Changes `manifest`. Returns the paths that it has added. Pods that a knob removed stay away."""
    added = []
    for key, value in whole.items():
        if isinstance(value, dict) and isinstance(manifest.get(key), dict):
            added += _restore(manifest[key], value, (*path, key))
        elif key not in manifest and not dig(value, "template"):
            manifest[key] = copied(value)
            added.append((*path, key))
    return added
