"""Scratch laid over the volumes. A path's upper file is that path below scratch, and its lower the real one.

The lower file counts unless it has a mark, which it gets once it is changed or deleted. All of this is on
disk, so every process of the pod sees the same. Nothing is scanned, and only what is written to is copied.
"""

from __future__ import annotations

import _thread
import errno
import mmap
import os
from collections.abc import Iterator
from stat import S_IMODE, S_ISDIR, S_ISLNK, S_ISREG, S_IWUSR
from typing import Any
from zlib import crc32

from kubectl_zentune.probe import channel
from kubectl_zentune.probe.orders import order
from kubectl_zentune.probe.protocol import SCRATCH

_SLOTS = 1 << 21  # more than there are characters, and few names share one; the file is sparse
_MOST_LINKS = 40  # as in the kernel
_MOST_TOLD = 100  # new places, from one process
_COPY_BYTES = 1 << 20
_MARK = "\n"  # ends a mark's name, so that it differs from the folder with the marks below it

real: Any = type(os)("real")  # the functions of `os`, as they are before `calls` replaces them
vars(real).update(vars(os), open_file=open)

UPPER = os.path.realpath((order("local_root") or "") + SCRATCH)
_MARKS = f"{UPPER}/.changed"
# Whether each folder is overlaid. The innermost that holds a path decides.
_ORDERED = order("files") if os.path.isdir(UPPER) else {}  # a launcher may have no volumes
_PLACES = {os.path.realpath(path).rstrip("/") + "/": is_on for path, is_on in _ORDERED.items()}
_INNERMOST_FIRST: list[tuple[str, bool]] = sorted(
    {"/": False, **_PLACES, f"{UPPER}/": False}.items(), reverse=True
)

entered: dict[str, str] = {}  # working folders that are only in scratch, and the program's names for them
_told: set[str] = set()


def _free_bytes() -> int:
    disk = real.statvfs(UPPER)
    return int(disk.f_bavail * disk.f_frsize)


# On a full disk, the node would evict other people's pods too.
_KEPT_FREE = _free_bytes() // 2 if _ORDERED else 0


def _shared_table() -> Any:
    if not _ORDERED:
        return bytes(_SLOTS)
    descriptor = os.open(f"{_MARKS}.table", os.O_RDWR | os.O_CREAT)
    os.ftruncate(descriptor, _SLOTS)
    table = mmap.mmap(descriptor, _SLOTS)
    os.close(descriptor)
    return table


# A byte for each marked file, by the hash of its name, so that a read asks no disk. Two more spare most reads
# even the hash: the first byte is set for any file, and one for the last character of its name.
changed = _shared_table()


def _slot(path: Any) -> int:
    name = path if type(path) is str else os.fsdecode(path)
    return crc32(name.rstrip("/").rpartition("/")[2].encode("utf-8", "replace")) % _SLOTS


def _note_name(path: str) -> None:
    changed[0] = changed[ord("/")] = changed[ord(path[-1])] = changed[_slot(path)] = 1


def may_have_changed(path: Any) -> Any:
    return isinstance(path, int) or changed[_slot(path)]


def error(code: int, path: str) -> OSError:
    return OSError(code, os.strerror(code), path)


def mode_of(path: str) -> int:
    """0 if nothing is there."""
    try:
        return int(real.lstat(path).st_mode)
    except OSError:
        return 0


def is_overlaid(path: str) -> bool:
    path += "/"
    return next(is_on for place, is_on in _INNERMOST_FIRST if path.startswith(place))


def working_folder() -> str:
    folder: str = real.getcwd()
    return entered.get(folder, folder)


def resolve(given: Any, follows: bool = True, dir_fd: int | None = None) -> str | None:
    """The absolute path with no links in it. None if the way there never leads through an overlaid folder."""
    if isinstance(given, int) or not os.fspath(given):
        return None
    path = os.fsdecode(given)
    if not path.startswith("/"):
        try:
            start = working_folder() if dir_fd is None else real.readlink(f"/proc/self/fd/{dir_fd}")
        except OSError:
            return None
        path = f"{start}/{path}"
    done, left, links, is_ours = "", path.split("/")[::-1], 0, False
    while left:
        part = left.pop()
        if part == "..":
            done = done.rpartition("/")[0]
        elif part not in ("", "."):
            parent, done = done, f"{done}/{part}"
            if done == "/proc" or links > _MOST_LINKS:  # only the kernel can follow these
                return None
            is_ours = is_ours or is_overlaid(done)
            found = located(done)
            if (left or follows) and S_ISLNK(mode_of(found)):
                target = real.readlink(found)
                done, links = "" if target.startswith("/") else parent, links + 1
                left += target.split("/")[::-1]
    return done if is_ours and done else None


def located(path: str) -> str:
    """Where a resolved path's file is, or would be."""
    if not is_overlaid(path):
        return path
    is_marked = may_have_changed(path) and mode_of(_MARKS + path + _MARK)
    return path if mode_of(path) and not is_marked else UPPER + path


def _make_folder(path: str) -> None:
    if not mode_of(path):
        _make_folder(os.path.dirname(path))
        try:
            real.mkdir(path)
        except FileExistsError:
            return  # another process was faster


def mark(path: str) -> None:
    """From now on the lower file does not count."""
    if not mode_of(path):
        return
    _make_folder(os.path.dirname(_MARKS + path))
    os.close(real.open(_MARKS + path + _MARK, os.O_CREAT))
    _note_name(path)
    if S_ISLNK(mode_of(path)):  # the kernel still follows it, so the names behind it are in doubt too
        for _, folders, files in os.walk(os.path.join(os.path.dirname(path), real.readlink(path))):
            for name in folders + files:
                _note_name(name)


def for_creating(path: str) -> str:
    """As `located`, with the folder in scratch that a new file needs."""
    found, parent = located(path), os.path.dirname(path)
    if found != path and S_ISDIR(mode_of(parent)) and located(parent) == parent:
        _make_folder(UPPER + parent)
        if len(_told) < _MOST_TOLD and path not in _told and "__pycache__" not in path:
            _told.add(path)
            channel.send_once("created", path=path)  # which native code will not find
    return found


def for_writing(path: str, keeps_content: bool = True) -> str:
    """As `for_creating`, but a lower file or link is first copied to scratch. Devices and pipes stay."""
    if located(path) != path or not is_overlaid(path):
        return for_creating(path)
    upper, status = UPPER + path, real.lstat(path)
    if not (S_ISREG(status.st_mode) or S_ISLNK(status.st_mode)):
        return path
    _make_folder(os.path.dirname(upper))
    copy = f"{_MARKS}.{os.getpid()}.{_thread.get_ident()}"
    try:
        if S_ISLNK(status.st_mode):
            real.symlink(real.readlink(path), upper)
        else:
            _copy(path if keeps_content else os.devnull, copy, status)
            real.link(copy, upper)  # the first process wins, so that all lock and append to one file
    except FileExistsError:
        pass
    finally:
        if mode_of(copy):
            real.unlink(copy)
    mark(path)
    return upper


def _copy(source: str, target: str, status: Any) -> None:
    with real.open_file(source, "rb") as reader, real.open_file(target, "wb") as writer:
        for chunk in iter(lambda: reader.read(_COPY_BYTES), b""):
            if _free_bytes() - (status.st_size - writer.tell()) < _KEPT_FREE:  # other ranks may copy it too
                raise OSError(errno.ENOSPC, f"{os.strerror(errno.ENOSPC)} for a copy in {SCRATCH}", source)
            writer.write(chunk)
    real.chmod(target, S_IMODE(status.st_mode) | S_IWUSR)
    real.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))


def for_attributes(path: str) -> str:
    """A lower folder stays as it is, so its twin in scratch takes the change."""
    found = for_writing(path)
    if found == path and is_overlaid(path) and S_ISDIR(mode_of(path)):
        _make_folder(UPPER + path)
        return UPPER + path
    return found


def is_merged(folder: str) -> bool:
    """Whether its listing may differ from the kernel's."""
    return is_overlaid(folder) and bool(mode_of(UPPER + folder) or mode_of(_MARKS + folder))


def entries(folder: str) -> dict[str, Any]:
    """The kernel's entries of both layers, by name."""
    found = located(folder)
    listed = {entry.name: entry for entry in real.scandir(found)}
    if found != folder:
        return listed
    for name in real.listdir(_MARKS + folder) if mode_of(_MARKS + folder) else ():
        if name.endswith(_MARK):
            listed.pop(name[: -len(_MARK)], None)
    for entry in real.scandir(UPPER + folder) if mode_of(UPPER + folder) else ():
        listed.setdefault(entry.name, entry)
    return listed


def tree(path: str) -> Iterator[str]:
    """All that is below a path, and then that path."""
    for name in entries(path) if S_ISDIR(mode_of(located(path))) else ():
        yield from tree(f"{path}/{name}")
    yield path


def remove(path: str, is_folder: bool) -> Any:
    found = located(path)
    if found == path and is_overlaid(path):
        if S_ISDIR(mode_of(path)) != is_folder:
            raise error(errno.ENOTDIR if is_folder else errno.EISDIR, path)
        if is_folder and entries(path):
            raise error(errno.ENOTEMPTY, path)
        mark(path)
        found = UPPER + path
        if not mode_of(found):
            return
    (real.rmdir if is_folder else real.unlink)(found)


def rename(source: str, target: str) -> Any:
    if source == target and mode_of(located(source)):
        return
    if is_overlaid(target) and located(target) == target:
        is_folder = S_ISDIR(real.lstat(located(source)).st_mode)
        if is_folder or S_ISDIR(mode_of(target)):
            remove(target, is_folder)
    destination = for_creating(target)
    if is_overlaid(target) and destination == target:  # a lower file, which is read until it is replaced
        destination = UPPER + target
        _make_folder(os.path.dirname(destination))
    moved = list(tree(source)) if is_overlaid(source) and located(source) == source else []
    for path in moved:
        for_attributes(path)
    real.rename(UPPER + source if moved else located(source), destination)
    for path in [*moved, target] if is_overlaid(target) else moved:
        mark(path)
