"""Stand in for a pod's volumes with temporary folders. A persistent one is what is at its path here."""

import os
import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from kubectl_zentune.backends.local.config_objects import Sources
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.manifests import dig, is_within, normal_path
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.pods.carried_files import carried_text
from kubectl_zentune.pods.references import volume_sources

_MADE_HERE = ("emptyDir", "ephemeral", "configMap", "secret", "projected", "downwardAPI")
_FILE_MODE = 0o644
# A path starts a word. It does not go on from a name, a URL's host or a variable, as in `"$HOME"/data`.
_PATH_START = r"""(?:(?<=file://)|(?<![\w./~*})])(?<!\w\w["'])(?<![})]["'])(?<!\$\w"))"""


def _inside(folder: Path, relative: str) -> Path:
    if relative.startswith("/") or ".." in PurePosixPath(relative).parts:
        raise InputError(
            f"The path '{relative}' leaves its volume.", "Write it with no '..' and no leading '/'."
        )
    return folder / relative


def _is_made_here(volume: Manifest) -> bool:
    return len(volume) == 1 or any(kind in volume for kind in _MADE_HERE)


class LocalMounts:
    """One container's mounts, as links under `root` that mirror their paths."""

    def __init__(self, pod: Manifest, container: Manifest, pod_folder: Path) -> None:
        self._volumes = {volume.get("name"): volume for volume in pod.get("volumes") or []}
        self._store = pod_folder / "_volumes"  # no container's name has an underscore
        self.root = _inside(pod_folder, str(container.get("name")))
        self._mounts: dict[str, Manifest] = {}
        self._persistent: dict[str, bool] = {}  # these keep their paths; whether each is read-only
        for mount in container.get("volumeMounts") or []:
            path = normal_path(mount.get("mountPath", ""))
            if path == "/" or is_within(path, "/dev") or mount.get("name") not in self._volumes:
                continue
            if _is_made_here(self._volumes[mount["name"]]):
                self._mounts[path] = mount
            else:
                self._persistent[path] = bool(mount.get("readOnly"))
        paths = sorted([*self._mounts, *self._persistent], key=len, reverse=True)
        self._pattern = re.compile(rf"{_PATH_START}(?:{'|'.join(map(re.escape, paths))})(?![\w-]|\.\w)")

    def on_this_machine(self) -> dict[str, bool]:
        """The persistent volumes that a trial could change here, and whether each is to be read-only."""
        return {
            os.path.realpath(path): read_only
            for path, read_only in self._persistent.items()
            if os.access(path, os.W_OK)
            or (os.path.isdir(path) and not os.statvfs(path).f_flag & os.ST_RDONLY)
        }

    def rewrite(self, text: str) -> str:
        if not self._mounts:
            return text
        return self._pattern.sub(
            lambda path: f"{self.root}{path[0]}" if path[0] in self._mounts else path[0], text
        )

    def make(self, template: Manifest, sources: Sources, localize: Callable[[str], str]) -> None:
        """`localize` is applied to a ConfigMap's text, since a script there names paths too."""
        for path, mount in sorted(self._mounts.items()):
            volume = self._volumes[mount["name"]]
            folder = _inside(self._store, str(mount["name"]))
            folder.mkdir(parents=True, exist_ok=True)
            for source in volume_sources(volume):
                mode = (volume.get("projected") or {}).get("defaultMode", _FILE_MODE)
                if source.get("configMap"):
                    _fill(folder, sources, "ConfigMap", source["configMap"], mode, localize)
                elif source.get("secret"):
                    _fill(folder, sources, "Secret", source["secret"], mode, str)
                for item in dig(source, "downwardAPI", "items") or []:
                    text = carried_text(template, item)
                    if text is not None:
                        _write(folder, item["path"], localize(text).encode(), item.get("mode", mode))
            target = _inside(folder, str(mount.get("subPath") or ""))
            if not target.exists():
                target.mkdir(parents=True)
            link = self.root / path.lstrip("/")
            link.parent.mkdir(parents=True, exist_ok=True)
            if link.is_symlink() or link.is_file():
                link.unlink()
            link.symlink_to(target)


def _fill(
    folder: Path, sources: Sources, kind: str, source: Manifest, mode: int, edit: Callable[[str], str]
) -> None:
    for item in source.get("items") or [{"key": key} for key in sources.data(kind, source)]:
        content = sources.value(kind, source, item["key"])
        if content is not None:
            if b"\0" not in content:
                content = edit(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")
            path = str(item.get("path") or item["key"])
            _write(folder, path, content, item.get("mode", source.get("defaultMode", mode)))


def _write(folder: Path, path: str, content: bytes, mode: int) -> None:
    file = _inside(folder, path)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.unlink(missing_ok=True)
    file.write_bytes(content)
    file.chmod(mode & 0o777)
