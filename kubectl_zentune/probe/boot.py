"""Start-up: covers the probe's way in, and waits for the program to import something that is watched."""

from __future__ import annotations

import atexit
import os
import site
import sys
from typing import Any

from kubectl_zentune.probe import channel, orders
from kubectl_zentune.probe.errors import guarded, hide_frame
from kubectl_zentune.probe.protocol import USER_BASE_VARIABLE
from kubectl_zentune.probe.watched import AT_START, EVERY_MODULE, WATCHED


@guarded
def start(file: str) -> None:
    """`file` is the one that Python loaded the probe from."""
    folder = os.path.dirname(file)
    if os.path.basename(folder) == "site-packages":
        folder = folder.rpartition("/lib/")[0]
    _restore_user_site(folder)
    sys.path[:] = [path for path in sys.path if path != folder]
    orders.receive()
    atexit.register(guarded(channel.close))  # first, so that it runs last
    sys.meta_path.insert(0, ImportWatcher())
    for entry in AT_START:
        _run(entry)
    for name in [name for name in WATCHED if name in sys.modules]:
        for entry in WATCHED[name]:
            _run(entry, sys.modules[name])


@guarded
def _restore_user_site(folder: str) -> None:
    """PYTHONUSERBASE is the way in where a script sets PYTHONPATH anew. The program gets its own back."""
    if os.environ.get("PYTHONUSERBASE") != folder:
        return
    del os.environ["PYTHONUSERBASE"]
    if os.environ.get(USER_BASE_VARIABLE):
        os.environ["PYTHONUSERBASE"] = os.environ[USER_BASE_VARIABLE]
    stand_in, site.USER_BASE, site.USER_SITE = site.USER_SITE, None, None
    if stand_in in sys.path:
        index = sys.path.index(stand_in)
        later = sys.path[index + 1 :]
        del sys.path[index:]
        site.addusersitepackages(set(sys.path + later))
        sys.path.extend(later)
    paths = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    if folder not in paths:
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [folder, *paths]))


@guarded
def _run(entry: str, *args: Any) -> None:
    module, _, function = entry.partition(":")
    name = f"{__package__}.{module}"
    importer: Any = __spec__.loader
    if importer.file_of(name) is None:
        return  # this trial has no use for it
    __import__(name)
    if function:
        getattr(sys.modules[name], function)(*args)


class ImportWatcher:
    """A finder that lets the others find a module, and hands it to the probe once it has run."""

    def __init__(self) -> None:
        self._finding: set[str] = set()  # another finder may ask all finders in its turn

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if not (name in WATCHED or EVERY_MODULE) or name in self._finding:
            return None
        self._finding.add(name)
        try:
            return _watched_spec(name, path, target)
        finally:
            self._finding.discard(name)


@guarded
def _watched_spec(name: str, path: Any, target: Any) -> Any:
    finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
    spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
    loader: Any = spec and spec.loader
    if not hasattr(loader, "path"):  # only a loader of this one file is shared with no other module
        return None
    execute = loader.exec_module

    def exec_module(module: Any) -> None:
        vars(loader).pop("exec_module", None)
        try:
            execute(module)
        except BaseException as error:
            hide_frame(error)
            raise
        for entry in (*WATCHED.get(name, ()), *EVERY_MODULE):
            _run(entry, module)

    loader.exec_module = exec_module
    return spec
