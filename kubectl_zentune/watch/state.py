"""What a watcher remembers between starts: when it first ran, each job that it took, and its estimates."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Literal

from kubectl_zentune.model.errors import InputError, ZentuneError
from kubectl_zentune.storage.folders import make_study_folder
from kubectl_zentune.storage.locks import try_lock
from kubectl_zentune.watch.estimates import Correction

FORMAT_VERSION = 1
FOLDER = ".watch"
FILE = "state.db"

Status = Literal["older", "suspended", "queued", "running", "skipped", "finished", "failed"]

_TABLES = f"""
BEGIN;
CREATE TABLE watcher (first_start REAL NOT NULL);
CREATE TABLE jobs (
    uid TEXT PRIMARY KEY, server TEXT NOT NULL, kind TEXT NOT NULL, namespace TEXT NOT NULL,
    name TEXT NOT NULL, status TEXT NOT NULL, queued_at REAL NOT NULL, study TEXT NOT NULL,
    message TEXT NOT NULL, told INTEGER NOT NULL, version TEXT NOT NULL
);
CREATE TABLE corrections (job_group TEXT PRIMARY KEY, trials INTEGER NOT NULL, log_ratio REAL NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


@dataclass(slots=True)
class JobRecord:
    """A row of `jobs`, so its fields and their order are part of the stored format."""

    uid: str
    server: str
    kind: str
    namespace: str
    name: str
    status: Status = "queued"
    queued_at: float = 0.0
    study: str = ""  # its folder, stored before the study is made
    message: str = ""  # the outcome, or why it was skipped
    told: bool = False  # whether an Event has carried that message
    version: str = ""  # of the job as it was last judged

    @property
    def label(self) -> str:
        return f"{self.namespace}/{self.name}"


class WatchState:
    """For one thread. Writes last only once `commit` is called."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    @property
    def first_start(self) -> float | None:
        row = self._database.execute("SELECT first_start FROM watcher").fetchone()
        return float(row[0]) if row else None

    def note_first_start(self, when: float) -> None:
        self._database.execute("INSERT INTO watcher VALUES (?)", (when,))
        self.commit()

    def get(self, uid: str) -> JobRecord | None:
        row = self._database.execute("SELECT * FROM jobs WHERE uid = ?", (uid,)).fetchone()
        return JobRecord(*row) if row else None

    def records(self, server: str, namespace: str | None) -> Iterator[JobRecord]:
        query = "SELECT * FROM jobs WHERE server = ?1 AND (?2 IS NULL OR namespace = ?2)"
        return (JobRecord(*row) for row in self._database.execute(query, (server, namespace)))

    def put(self, record: JobRecord) -> None:
        values = astuple(record)
        self._database.execute(f"REPLACE INTO jobs VALUES ({', '.join('?' * len(values))})", values)

    def forget(self, uid: str) -> None:
        self._database.execute("DELETE FROM jobs WHERE uid = ?", (uid,))

    def corrections(self) -> dict[str, Correction]:
        rows = self._database.execute("SELECT * FROM corrections")
        return {group: Correction(*rest) for group, *rest in rows}

    def put_correction(self, group: str, correction: Correction) -> None:
        self._database.execute("REPLACE INTO corrections VALUES (?, ?, ?)", (group, *astuple(correction)))

    def commit(self) -> None:
        self._database.commit()


@contextmanager
def own_state(home: Path) -> Iterator[WatchState]:
    """The state of this folder's one watcher."""
    folder = home / FOLDER
    make_study_folder(folder)
    with try_lock(folder) as is_held:
        if not is_held:
            raise InputError(
                f"Another watcher is using the state folder {home}.",
                "Stop it first, or give this one its own folder with --output-dir.",
            )
        os.close(os.open(folder / FILE, os.O_RDONLY | os.O_CREAT, 0o600))
        with _opened(folder / FILE) as state:
            yield state
            state.commit()


@contextmanager
def peek_state(home: Path) -> Iterator[WatchState]:
    """For a dry run: it needs no lock, and makes no file."""
    path = home / FOLDER / FILE
    with _opened(path if path.is_file() else ":memory:") as state:
        yield state


@contextmanager
def _opened(path: Path | str) -> Iterator[WatchState]:
    try:
        database = sqlite3.connect(path, timeout=30)
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version == 0:
            database.executescript(_TABLES)
    except sqlite3.Error as error:
        raise InputError(
            f"Cannot read the watcher's state in {path}: {error}.",
            "Move that file away to start afresh. The studies stay, but --existing would repeat them.",
        ) from error
    try:
        if version > FORMAT_VERSION:
            raise InputError(
                f"The watcher's state in {path} has format {version}; this version reads {FORMAT_VERSION}.",
                "Upgrade kubectl zentune.",
            )
        yield WatchState(database)
    except sqlite3.Error as error:
        raise ZentuneError(
            f"Cannot keep the watcher's state in {path}: {error}.",
            "Free some space there, and start it again.",
        ) from error
    finally:
        database.close()
