"""Writes tuned values into the user's own file."""

from __future__ import annotations

import difflib
import os
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kubectl_zentune.documents.read import decode, encode_like, read_documents
from kubectl_zentune.documents.splice.splice import splice
from kubectl_zentune.model.errors import InputError, ZentuneError
from kubectl_zentune.model.knob import Setting
from kubectl_zentune.model.pods import Manifest
from kubectl_zentune.workloads.base import Workload
from kubectl_zentune.workloads.kinds import find_job, workload_for


@dataclass(frozen=True)
class JobFile:
    source: str
    data: bytes
    text: str
    documents: list[Manifest]
    job: Workload

    @classmethod
    def parse(cls, data: bytes, source: str) -> JobFile:
        text = decode(data, source)
        documents = read_documents(text, source)
        job = workload_for(find_job(documents, source))
        return cls(source, data, text, [d for d in documents if isinstance(d, dict)], job)

    def describes(self, other: Workload) -> bool:
        """Whether `other` is this file's job, or was created from it."""
        mine, theirs = self.job.metadata, other.metadata
        prefix = mine.get("generateName") if not mine.get("name") else None
        same_name = self.job.name == other.name or bool(prefix and other.name.startswith(prefix))
        namespaces = {mine.get("namespace"), theirs.get("namespace")} - {None}
        return same_name and self.job.resource == other.resource and len(namespaces) < 2

    def edited(self, job: Workload, settings: Sequence[Setting], program: str | None) -> JobFile:
        """`job` is this file's, with its references resolved."""
        tuned = job.with_settings(settings, program)
        text = splice(self.text, self.job.manifest, tuned.manifest, self.source)
        return JobFile(self.source, encode_like(self.data, text), text, self.documents, tuned)

    def diff(self, edited: JobFile) -> str:
        old, new = self.text.splitlines(), edited.text.splitlines()
        return "\n".join(difflib.unified_diff(old, new, self.source, self.source, lineterm=""))


def replace_file(path: Path, old: bytes, new: bytes) -> None:
    """Replace a file's content in one step, keeping its mode, its owner and any link to it."""
    target = path.resolve()
    if not os.access(target, os.W_OK):
        raise InputError(f"{path} is read-only.", "Make it writable, or leave --in-place out.")
    draft = None
    try:
        descriptor, draft = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
        with open(descriptor, "wb") as file:
            file.write(new)
            file.flush()
            os.fsync(descriptor)
        with suppress(PermissionError):  # only root may give a file away
            os.chown(draft, target.stat().st_uid if os.geteuid() == 0 else -1, target.stat().st_gid)
        shutil.copymode(target, draft)
        if target.read_bytes() != old:
            raise ZentuneError(f"{path} changed while it was being edited.", "Run the command again.")
        os.replace(draft, target)
    except OSError as error:
        raise ZentuneError(
            f"Cannot write {path}: {error.strerror}. It is unchanged.", "Leave --in-place out to print it."
        ) from error
    finally:
        if draft:
            Path(draft).unlink(missing_ok=True)
