"""The state folder: where studies and their trials lie. Light enough for shell completion."""

import os
import re
from pathlib import Path

from kubectl_zentune.model.errors import InputError, did_you_mean

DATABASE = "study.db"
LOCK = "lock"
MANIFEST_FILE = "manifest.json"  # in a trial's folder
CONVERTED_FILE = "converted.json"  # in an open-ended plan, so that a retry or a confirmation runs that job
_ELSEWHERE = "elsewhere"  # links to studies that a watch rule sent to another folder


def state_folder(given: str | os.PathLike[str] | None = None) -> Path:
    if chosen := given or os.environ.get("ZENTUNE_HOME"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "zentune"


def study_folders(home: Path) -> list[Path]:
    """All studies, the newest first."""
    found = {
        path.parent.resolve()
        for level in ("*", f".{_ELSEWHERE}/*")
        for path in home.glob(f"{level}/{DATABASE}")
    }
    return sorted(found, key=_made_at, reverse=True)


def _made_at(folder: Path) -> float:
    lock = folder / LOCK  # made with the study and never written to
    return (lock if lock.exists() else folder).stat().st_mtime


def find_study(home: Path, name: str | None) -> Path:
    """The folder of the named study, or of the newest."""
    folders = study_folders(home)
    if name and os.sep in name and (Path(name) / DATABASE).is_file():
        return Path(name).absolute()
    if not folders:
        raise InputError(
            f"There is no study in {home}.", "Start one with 'kubectl zentune tune', or pass --output-dir."
        )
    for folder in folders:
        if name in (None, folder.name):
            return folder
    newest = [folder.name for folder in folders if folder.name.startswith(name or "")][:1]
    hint = did_you_mean(name or "", newest or [folder.name for folder in folders[:10]])
    raise InputError(f"There is no study '{name}' in {home}.", hint)


def link_study(home: Path, folder: Path) -> None:
    """Let `home` list a study that lies in another folder."""
    link = home / f".{_ELSEWHERE}" / folder.name
    if folder.parent.resolve() != home.resolve() and not link.is_symlink():
        link.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        link.symlink_to(folder.absolute())


def check_study_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w.+=:@ -]{0,199}", name):
        raise InputError(f"'{name}' cannot name a study.", "Use letters, digits, '-', '_' and '.'.")


def make_study_folder(folder: Path) -> None:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)
    except OSError as error:
        raise InputError(
            f"Cannot make the folder {folder}: {error.strerror}.", "Name another with --output-dir."
        ) from error


def trial_folder(study: Path, number: int) -> Path:
    return study / "trials" / str(number)


def saved_logs(trial: Path) -> dict[str, Path]:
    """A trial's logs by replica, in rank order."""
    paths = sorted(
        trial.glob("*.log"), key=lambda path: (path.stem.rstrip("0123456789"), len(path.stem), path)
    )
    return {path.stem: path for path in paths}


def write_private(path: Path, text: str) -> None:
    """Replace a file in one step, readable by its owner alone."""
    for folder in (path.parent.parent, path.parent):
        folder.mkdir(mode=0o700, exist_ok=True)
    draft = path.with_name(f".{path.name}.new")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w", encoding="utf-8") as file:
        file.write(text)
    draft.replace(path)
