"""Puts Python's file functions on the overlay. A read goes straight to the kernel, and is looked into only if
it finds nothing, or if a file of its name has changed."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

from kubectl_zentune.probe.actions.files import overlay
from kubectl_zentune.probe.actions.files.overlay import changed, located, may_have_changed, real, resolve

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
_READING_MODES = frozenset(("r", "rb", "rt"))
_real_open = real.open_file


def stand_in(original: Any, function: Callable[..., Any]) -> Any:
    """Like the built-in, and unlike a function, it does not become a method in a class. It pickles as the
    built-in does too, so the fingerprint by which `datasets` finds its cache stays the same."""
    members = {
        "__call__": staticmethod(function),
        "__wrapped__": staticmethod(original),
        "__module__": original.__module__,
        "__getattr__": lambda _, name: getattr(original, name),
        "__reduce__": lambda _: original.__name__,
        "__instancecheck__": lambda _, value: isinstance(value, original),
    }
    return type(original.__name__, (), members)()


def _like(given: Any, text: str) -> Any:
    return os.fsencode(text) if isinstance(given, bytes) else text


def _call(original: Any, place: Any, follows: bool, path: Any, *args: Any, **kwargs: Any) -> Any:
    """Calls it on the file that `place` gives for the path. An error names the program's own path."""
    resolved = resolve(path, kwargs.get("follow_symlinks", follows), kwargs.get("dir_fd"))
    if resolved is None:
        return original(path, *args, **kwargs)
    try:
        return original(_like(path, place(resolved)), *args, **kwargs)
    except OSError as error:
        error.filename = os.fspath(path)
        raise


def _placed(original: Any, place: Any, follows: bool = True) -> Any:
    return lambda path, *args, **kwargs: _call(original, place, follows, path, *args, **kwargs)


def _reading(original: Any, follows: bool = True) -> Any:
    def read(path: Any, *args: Any, **kwargs: Any) -> Any:
        if not (changed[0] and may_have_changed(path)):
            try:
                return original(path, *args, **kwargs)
            except FileNotFoundError:
                pass
        return _call(original, located, follows, path, *args, **kwargs)

    return read


_open_to_read = _reading(real.open)


def _open_descriptor(path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None) -> Any:
    def place(resolved: str) -> str:
        if flags & os.O_EXCL or not flags & _WRITING:
            return overlay.for_creating(resolved) if flags & os.O_CREAT else located(resolved)
        return overlay.for_writing(resolved, keeps_content=not flags & os.O_TRUNC)

    if not flags & (_WRITING | os.O_CREAT):
        return _open_to_read(path, flags, mode, dir_fd=dir_fd)
    return _call(real.open, place, not flags & (os.O_EXCL | os.O_NOFOLLOW), path, flags, mode, dir_fd=dir_fd)


def _opener(path: Any, flags: int) -> Any:
    return _open_descriptor(path, flags, 0o666)


def _open(  # its arguments are spelled out, as that makes the call faster
    file: Any,
    mode: str = "r",
    buffering: int = -1,
    encoding: Any = None,
    errors: Any = None,
    newline: Any = None,
    closefd: bool = True,
    opener: Any = None,
) -> Any:
    in_doubt = changed[0] and (type(file) is not str or not file or changed[ord(file[-1])])
    if mode in _READING_MODES and not (in_doubt and may_have_changed(file)):
        try:
            return _real_open(file, mode, buffering, encoding, errors, newline, closefd, opener)
        except FileNotFoundError:
            pass
    return _real_open(file, mode, buffering, encoding, errors, newline, closefd, opener or _opener)


def _access(path: Any, mode: int, **kwargs: Any) -> Any:
    resolved = resolve(path, kwargs.get("follow_symlinks", True), kwargs.get("dir_fd"))
    if resolved and overlay.is_overlaid(resolved):
        path, mode = located(resolved), mode & ~os.W_OK
    return real.access(path, mode, **kwargs)


def _chdir(path: Any) -> None:
    resolved = resolve(path)
    _call(real.chdir, located, True, path)
    if resolved:
        overlay.entered[located(resolved)] = resolved


class Entry:
    """An entry of a merged listing, under the path by which the program knows it."""

    def __init__(self, entry: Any, folder: Any) -> None:
        self._entry, self.name = entry, _like(folder, entry.name)
        self.path = os.path.join(folder, self.name)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_entry"), name)

    def __fspath__(self) -> Any:
        return self.path

    # A link may lead from one layer into the other.
    def is_dir(self, *, follow_symlinks: bool = True) -> Any:
        return follow_symlinks and os.path.isdir(self) if self.is_symlink() else self._entry.is_dir()

    def is_file(self, *, follow_symlinks: bool = True) -> Any:
        return follow_symlinks and os.path.isfile(self) if self.is_symlink() else self._entry.is_file()

    def stat(self, *, follow_symlinks: bool = True) -> Any:
        return os.stat(self) if follow_symlinks else self._entry.stat(follow_symlinks=False)


class Listing(map):  # type: ignore[type-arg]
    """What `scandir` returns."""

    def close(self, *_: Any) -> None:
        pass

    __enter__ = map.__iter__
    __exit__ = close


def _leads_to(path: Any, folder: str) -> bool:
    """The kernel does not follow the links that are in scratch."""
    try:
        return os.path.samestat(real.stat(path), real.stat(folder))
    except OSError:
        return False


def _merged(path: Any) -> Iterator[Any] | None:
    """None where the kernel's listing is the right one."""
    is_descriptor = isinstance(path, int)
    folder = resolve(".", dir_fd=path) if is_descriptor else resolve("." if path is None else path)
    given = "" if is_descriptor else "." if path is None else os.fspath(path)
    if folder is None or (not overlay.is_merged(folder) and _leads_to(given or path, located(folder))):
        return None
    return Listing(lambda entry: Entry(entry, given), overlay.entries(folder).values())


def _scandir(path: Any = None) -> Any:
    return _merged(path) or real.scandir(path)


def _listdir(path: Any = None) -> Any:
    merged = _merged(path)
    return [entry.name for entry in merged] if merged else real.listdir(path)


def _removing(original: Any, is_folder: bool) -> Any:
    def remove(path: Any, *, dir_fd: int | None = None) -> Any:
        resolved = resolve(path, False, dir_fd)
        return overlay.remove(resolved, is_folder) if resolved else original(path, dir_fd=dir_fd)

    return remove


def _rename(src: Any, dst: Any, *, src_dir_fd: int | None = None, dst_dir_fd: int | None = None) -> Any:
    source, target = resolve(src, False, src_dir_fd), resolve(dst, False, dst_dir_fd)
    if not (source or target):
        return real.rename(src, dst, src_dir_fd=src_dir_fd, dst_dir_fd=dst_dir_fd)
    return overlay.rename(source or _absolute(src), target or _absolute(dst))


def _absolute(path: Any) -> str:
    folder, name = os.path.split(os.path.abspath(os.fsdecode(path)))
    return os.path.join(os.path.realpath(folder), name)


def _symlink(src: Any, dst: Any, target_is_directory: bool = False, **kwargs: Any) -> Any:
    def link(path: Any, **more: Any) -> Any:
        return real.symlink(src, path, target_is_directory, **more)

    return _call(link, overlay.for_creating, False, dst, **kwargs)


def _link(src: Any, dst: Any, **kwargs: Any) -> Any:
    source = resolve(src, False, kwargs.get("src_dir_fd"))
    target = resolve(dst, False, kwargs.get("dst_dir_fd"))
    src, dst = overlay.for_writing(source) if source else src, overlay.for_creating(target) if target else dst
    return real.link(src, dst, **kwargs)


def start() -> None:
    functions = {
        "open": _open_descriptor,
        "access": _access,
        "chdir": _chdir,
        "getcwd": overlay.working_folder,
        "scandir": _scandir,
        "listdir": _listdir,
        "rename": _rename,
        "replace": _rename,
        "symlink": _symlink,
        "link": _link,
        "mkdir": _placed(real.mkdir, overlay.for_creating, follows=False),
        "mkfifo": _placed(real.mkfifo, overlay.for_creating, follows=False),
    }
    for name in vars(real).keys() & {"stat", "lstat", "readlink", "statvfs", "listxattr", "getxattr"}:
        functions[name] = _reading(getattr(real, name), follows=name not in ("lstat", "readlink"))
    for name in vars(real).keys() & {"chmod", "chown", "utime", "truncate", "setxattr"}:
        functions[name] = _placed(getattr(real, name), overlay.for_attributes)
    for name in ("remove", "unlink", "rmdir"):
        functions[name] = _removing(getattr(real, name), is_folder=name == "rmdir")
    pairs = [(_real_open, _open), *((getattr(real, name), function) for name, function in functions.items())]
    stand_ins = {id(original): stand_in(original, function) for original, function in pairs}
    # Not `supports_dir_fd`: without it `shutil` goes by paths, which need no /proc to be resolved.
    for able in (os.supports_fd, os.supports_follow_symlinks, os.supports_effective_ids):
        able.update([stand_ins[id(each)] for each in able if id(each) in stand_ins])
    # Modules that are loaded by now, the import system among them, have taken the functions for themselves.
    holders = [module for name, module in sys.modules.items() if name != __name__]
    for holder in [*holders, getattr(sys.modules.get("pathlib"), "_NormalAccessor", None)]:
        for name, value in list(getattr(holder, "__dict__", {}).items()):
            if id(value) in stand_ins:
                setattr(holder, name, stand_ins[id(value)])
