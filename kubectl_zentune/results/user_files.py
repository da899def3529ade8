"""The files that the user gave with `-f`, and the tuned values written into them."""

from __future__ import annotations

import difflib
import os
import posixpath
import re
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from kubectl_zentune.documents.read import decode, encode_like, read_documents
from kubectl_zentune.documents.splice.splice import splice
from kubectl_zentune.model.errors import InputError, ZentuneError
from kubectl_zentune.model.jobs.manifests import dig
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.pods.config_maps import BARE_FILE, FileEdit, edits_between
from kubectl_zentune.study.history.traits import undated
from kubectl_zentune.workloads.base import Workload
from kubectl_zentune.workloads.kinds import find_job, jobs_among, workload_for

_MANIFEST_KEYS = re.compile(r"""\bapiVersion["']?\s*:|^kind: *[A-Z]""", re.MULTILINE)
_NEVER_MANIFESTS = (".toml", ".sh", ".py")


@dataclass(frozen=True)
class UserFile:
    source: str  # its path, or what else to call it
    data: bytes
    text: str
    newline: str = "\n"  # what each line feed of `text` is saved as

    @classmethod
    def parse(cls, data: bytes, source: str) -> UserFile:
        text = decode(data, source)
        # A checkout on Windows adds these, and the script that the cluster runs cannot have them.
        if source.endswith(".sh") and 0 < text.count("\n") == text.count("\r\n"):
            return cls(source, data, text.replace("\r\n", "\n"), "\r\n")
        return cls(source, data, text)

    @property
    def name(self) -> str:
        return posixpath.basename(self.source)

    @property
    def is_bare(self) -> bool:
        """Whether it is a file as the program reads it, and no Kubernetes manifest."""
        return self.name.endswith(_NEVER_MANIFESTS) or not _MANIFEST_KEYS.search(self.text)

    def with_text(self, text: str) -> UserFile:
        data = encode_like(self.data, text.replace("\n", self.newline), self.source)
        return replace(self, data=data, text=text)

    def diff(self, edited: UserFile) -> str:
        old, new = self.text.splitlines(), edited.text.splitlines()
        return "\n".join(difflib.unified_diff(old, new, self.source, self.source, lineterm=""))


class UserFiles:
    """Manifests, among which there may be a job, and bare files."""

    def __init__(self, files: Sequence[UserFile]) -> None:
        self.files = list(files)
        self.source = " + ".join(file.source for file in files)
        self._documents = [[] if file.is_bare else _objects_in(file) for file in files]
        self.documents = [document for each in self._documents for document in each]
        self.bare: dict[str, str] = {}  # their texts, by base name
        for file in (each for each in files if each.is_bare):
            if file.name in self.bare:
                raise InputError(f"Two files are named {file.name}.", "Give only the one that the job reads.")
            self.bare[file.name] = file.text

    @property
    def has_job(self) -> bool:
        return bool(jobs_among(self.documents))

    def job(self, target: str | None = None) -> Workload:
        """`target`, a NAME or KIND/NAME, says which of several."""
        if all(file.name.endswith(_NEVER_MANIFESTS) for file in self.files):
            raise InputError(f"{self.source} is no job's manifest.", "Give the job's YAML with -f.")
        if len(self.files) == 1 and self.bare:  # it was meant for the job, so say what is wrong with it
            return workload_for(find_job(_objects_in(self.files[0]), self.source))
        return workload_for(find_job(self.documents, self.source, target))

    def job_like(self, source: Workload) -> Workload:
        """The one from which a study's job was made, if there is one."""
        same = [job for job in jobs_among(self.documents) if is_same_job(job, source)]
        same = [job for job in same if job.name == source.name] or same
        return same[0] if len(same) == 1 else self.job()

    def edited(self, own: Workload | None, before: Workload, after: Workload) -> list[UserFile]:
        """Each file, with what differs between two jobs. `own` is the job as the files have it."""
        files = list(self.files)
        if own:
            index = next(at for at, each in enumerate(self._documents) if own.manifest in each)
            files[index] = _spliced(files[index], own.manifest, after.manifest)
        elif before.manifest != after.manifest:
            raise InputError(
                f"Some of the tuned values belong in the job itself, which is not in {self.source}.",
                "Add the job's file with another -f.",
            )
        edits = edits_between(before.references, after.references)
        placed = set()
        for index, file in enumerate(files):
            for edit in edits if file.is_bare else ():
                if file.text == edit.old and edit.source not in placed and _may_hold(file, edit, edits):
                    files[index] = file.with_text(edit.new)
                    placed.add(edit.source)
        for index, documents in enumerate(self._documents):
            for document in documents:
                held = [edit for edit in edits if _holds(document, edit)]
                if held:
                    data = document["data"] | {edit.source.key: edit.new for edit in held}
                    files[index] = _spliced(files[index], document, document | {"data": data})
                    placed |= {edit.source for edit in held}
        for source, _, _ in edits:
            if source not in placed:
                holder = "" if source.kind == BARE_FILE else f" of the ConfigMap '{source.name}'"
                raise InputError(
                    f"A tuned value belongs in {source.key}{holder}, which is in none of the files given.",
                    f"Add the ConfigMap's manifest or {source.key} itself with another -f, "
                    "or leave -f out to print the tuned job and its ConfigMap.",
                )
        return files


def _objects_in(file: UserFile) -> list[Manifest]:
    return [each for each in read_documents(file.text, file.source) if isinstance(each, dict)]


def _may_hold(file: UserFile, edit: FileEdit, edits: Sequence[FileEdit]) -> bool:
    """A file may also be known by the name under which its key is mounted."""
    return file.name == edit.source.key or all(file.name != each.source.key for each in edits)


def _holds(document: Manifest, edit: FileEdit) -> bool:
    return edit.source.is_in(document) and dig(document, "data", edit.source.key) == edit.old


def _spliced(file: UserFile, old: Manifest, new: Manifest) -> UserFile:
    return file.with_text(splice(file.text, old, new, file.source))


def is_same_job(mine: Workload, other: Workload) -> bool:
    """Whether `other` is this job of a file, another day's copy of it, or was created from it."""
    prefix = mine.metadata.get("generateName") if not mine.metadata.get("name") else None
    same_name = undated(mine.name) == undated(other.name) or bool(prefix and other.name.startswith(prefix))
    namespaces = {mine.metadata.get("namespace"), other.metadata.get("namespace")} - {None}
    return same_name and mine.resource == other.resource and len(namespaces) < 2


def check_writable(path: Path) -> None:
    if not os.access(path.resolve(), os.W_OK):
        raise InputError(f"{path} is read-only.", "Make it writable, or leave --in-place out.")


def replace_file(path: Path, old: bytes, new: bytes) -> None:
    """Replace a file's content in one step, keeping its mode, its owner and any link to it."""
    target = path.resolve()
    check_writable(path)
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
