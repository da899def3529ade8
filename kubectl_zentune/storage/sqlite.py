"""Opens Optuna's SQLite storage. The one place that knows of SQLAlchemy, whose version is pinned for it.

SQLAlchemy is imported on first use: it is a fifth of the time of a dry run, which stores nothing.
"""

import sqlite3
import threading
from pathlib import Path
from typing import Any

from optuna.exceptions import StorageInternalError
from optuna.storages import BaseStorage, RDBStorage

from kubectl_zentune.storage.folders import write_private

_OPENING = threading.Lock()  # Optuna's set-up of a database is not safe in two threads at once
_EMPTY_DATABASE: list[bytes] = []
_DIALECTS: dict[str, Any] = {}
_COMPILED_STATEMENTS: dict[Any, Any] = {}  # Optuna has a few dozen


def storage_faults(*more: type[Exception]) -> tuple[type[Exception], ...]:
    from sqlalchemy.exc import SQLAlchemyError

    return OSError, sqlite3.Error, SQLAlchemyError, StorageInternalError, *more


def open_database(database: Path, *, make_tables: bool = False) -> RDBStorage:
    from sqlalchemy import URL

    url = URL.create("sqlite", database=str(database.absolute())).render_as_string()
    waits = {"connect_args": {"timeout": 30}}  # for a reader such as optuna-dashboard
    with _OPENING:
        storage = RDBStorage(url, engine_kwargs=waits, skip_table_creation=not make_tables)
    # SQLAlchemy keeps compiled statements by dialect, and makes a dialect for each engine. Unshared, every
    # study would compile them again, and hundreds of finished studies would stay in a watcher's memory.
    engine = storage.engine
    engine.dialect = _DIALECTS.setdefault(engine.name, engine.dialect)
    engine.update_execution_options(compiled_cache=_COMPILED_STATEMENTS)
    return storage


def new_database(database: Path) -> RDBStorage:
    """Making Optuna's tables is half of a study's set-up, so a watcher's later studies copy the first's."""
    write_private(database, "")
    if _EMPTY_DATABASE:
        database.write_bytes(_EMPTY_DATABASE[0])
        return open_database(database)
    storage = open_database(database, make_tables=True)
    _EMPTY_DATABASE.append(database.read_bytes())
    return storage


def close_database(storage: BaseStorage) -> None:
    if isinstance(storage, RDBStorage):
        storage.remove_session()
        storage.engine.dispose()
