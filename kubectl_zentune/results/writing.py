"""Replaces the user's files, each in one step."""

from __future__ import annotations

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from kubectl_zentune.model.errors import InputError, ZentuneError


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
