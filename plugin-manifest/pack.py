"""Packs a frozen folder as krew wants it, and fills in the manifest. Usage: pack.py FOLDER OUT BASE_URL"""

import hashlib
import importlib.metadata
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from string import Template

from kubectl_zentune import __version__
from kubectl_zentune.documents.read import read_documents
from kubectl_zentune.documents.write import dump

HERE = Path(__file__).parent
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "arm64": "arm64"}


def strip_interpreter(bundle: Path) -> None:
    """A Python built from source keeps its debugging symbols, which are a third of the archive."""
    if sys.platform == "linux" and shutil.which("strip"):
        files = [*bundle.glob("_internal/libpython*"), *bundle.glob("_internal/**/lib-dynload/*.so")]
        subprocess.run(["strip", "--strip-debug", *files], check=True)


def drop_library_links(bundle: Path) -> None:
    """krew refuses links. On Linux these only repeat libraries that their users find by their own path."""
    if sys.platform == "linux":
        for path in bundle.glob("_internal/*.so*"):
            if path.is_symlink():
                path.unlink()


def add_licences(bundle: Path) -> None:
    shutil.copy(HERE.parent / "LICENSE", bundle)
    with (bundle / "THIRD-PARTY-LICENSES").open("w", encoding="utf-8") as notices:
        for package in sorted(importlib.metadata.distributions(), key=lambda package: package.name.lower()):
            for file in package.files or ():
                if "dist-info" in file.parts[0] and re.match("LICEN[CS]E|COPYING|NOTICE", file.name, re.I):
                    text = Path(str(file.locate())).read_text(errors="replace")
                    notices.write(f"==> {package.name} {package.version} <==\n{text}\n")
        for file in Path(os.__file__).parent.glob("LICENSE*"):
            notices.write(f"==> Python {platform.python_version()} <==\n{file.read_text(errors='replace')}\n")


def write_archive(bundle: Path, out: Path) -> Path:
    archive = out / f"zentune-v{__version__}-{sys.platform}-{ARCHITECTURES[platform.machine()]}.tar.gz"
    with tarfile.open(archive, "w:gz", dereference=True) as tar:
        for path in sorted(bundle.iterdir()):
            tar.add(path, path.name)
    return archive


def write_manifest(out: Path, base_url: str) -> Path:
    template = Template((HERE / "zentune.yaml").read_text())
    prefix = base_url and f"{base_url.rstrip('/')}/"
    text = template.substitute(VERSION=__version__, BASE_URL=prefix, SHA256="null")
    [manifest] = read_documents(text, "zentune.yaml")
    manifest["spec"]["platforms"] = [
        entry | {"sha256": hashlib.sha256(archive.read_bytes()).hexdigest()}
        for entry in manifest["spec"]["platforms"]
        if (archive := out / entry["uri"].removeprefix(prefix)).is_file()
    ]
    path = out / "zentune.yaml"
    path.write_text(dump(manifest))
    return path


def main(bundle: Path, out: Path, base_url: str) -> None:
    if out.resolve() == HERE.resolve():
        sys.exit("That folder holds the manifest's template. Name another.")
    drop_library_links(bundle)
    strip_interpreter(bundle)
    add_licences(bundle)
    print(write_archive(bundle, out), write_manifest(out, base_url), sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
