"""A SQLite file, read without changing it and while a gateway may be writing to it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from talaria.adapters.databases.sqlite import BUSY_SECONDS
from talaria.core.errors import StoreUnavailable


def snapshot(database: Path, target: Path) -> None:
    """The copy is of one instant, and holds no trace of erased rows."""
    with _reading(database) as connection:
        connection.execute("VACUUM INTO ?", (str(target),))


def verify(database: Path) -> set[int]:
    """Read every page and index. Returns the migrations that it has had."""
    with _reading(database) as connection:
        if (verdict := connection.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(verdict.splitlines()[-1])
        if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
            return set()
        return {version for (version,) in connection.execute("SELECT version FROM migrations")}


@contextmanager
def _reading(database: Path) -> Iterator[sqlite3.Connection]:
    address = f"{database.absolute().as_uri()}?mode=rw"  # read-only would leave its log behind
    try:
        with closing(sqlite3.connect(address, timeout=BUSY_SECONDS, uri=True)) as connection:
            yield connection
    except sqlite3.Error as error:
        raise StoreUnavailable(f"The database cannot be read: {error}.") from error
