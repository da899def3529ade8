"""Merges `custom_patches` into a manifest."""

from __future__ import annotations

from collections.abc import Mapping

from kubectl_zentune.model.jobs.manifests import copied
from kubectl_zentune.model.jobs.pods import Manifest


def apply_patch(manifest: Manifest, patch: Manifest) -> Manifest:
    """A new manifest. Maps merge by key; anything else, a list too, replaces what was there."""
    merged: Manifest = copied(manifest)
    for key, value in patch.items():
        both_are_maps = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = apply_patch(merged[key], dict(value)) if both_are_maps else copied(value)
    return merged
