"""Decides whether `--checkpoint PATH` and its like name a model to load or a place to save.

A wrong guess must harm nothing, so the path's look decides only where a trial cannot write anyway.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence

from kubectl_zentune.isolation.outputs.path_roles import holds_only_logs, names_a_place
from kubectl_zentune.isolation.outputs.paths import REMOTE, PathUse, described
from kubectl_zentune.isolation.volumes import Mounts

_STARTING_MODEL = re.compile(r"pre[-_]?trained|(?<![a-z])(base|init|initial|teacher)(?![a-z])")
_OWN_CHECKPOINT = re.compile(r"/(checkpoints?|ckpts?|snapshots?)(\.[a-z]+)*$")  # not `checkpoint-500`


class Checkpoints:
    """For one container's paths whose use is `checkpoint`."""

    def __init__(self, path_uses: Sequence[PathUse], mounts: Mounts, *, has_scratch: bool) -> None:
        self._mounts = mounts
        self._has_scratch = has_scratch  # the user has said where the job writes
        self._made = {each.path for each in path_uses if each.name == "mkdir"}
        self._has_output = any(
            each.use == "output" and each.path and not holds_only_logs(each.name) for each in path_uses
        )

    def is_saved_to(self, path_use: PathUse) -> bool:
        path = path_use.path or ""
        if self._has_output:
            return False
        if not self._mounts.is_read_only(path):
            return True
        if self._made & {path, posixpath.dirname(path)}:
            return True
        if self._has_scratch or "model" in path_use.name.lower() or _STARTING_MODEL.search(path.lower()):
            return False
        return names_a_place(path_use.name) or bool(_OWN_CHECKPOINT.search(path.lower()))

    def guess(self, path_use: PathUse) -> str | None:
        """For the plan, with the way to correct it. None where nothing depends on it."""
        path, what = path_use.path or "", described(path_use)
        if not (REMOTE.match(path_use.text.value) or self._mounts.source_may_write(path)):
            return None
        is_closed = self._mounts.is_read_only(path)
        if not self.is_saved_to(path_use):
            then = f"pass --scratch {path}" if is_closed else "trials will overwrite it"
            return f"{what} is taken to be a model to load. If the job saves there, {then}."
        cure = "name the folder where it does save, as in OUTPUT_DIR=/tmp/out"
        if is_closed and not self._made & {path, posixpath.dirname(path)}:
            cure = "pass --scratch with the folder where it does save"
        return f"{what} is taken to be an output, so trials find it empty. If the job loads it, {cure}."
