"""An SQLite file, opened read-only."""

import asyncio
import sqlite3
import threading
import time
from contextlib import closing
from pathlib import Path

from talaria.adapters.sql.limits import MAX_RESULT_CHARS, Rows
from talaria.config.sections.tools import DatabaseSettings
from talaria.core.errors import Invalid, NeedsOperator
from talaria.core.tools.ports import Table

_READING = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}
_PRAGMAS = {
    "table_info",
    "table_xinfo",
    "table_list",
    "index_list",
    "index_info",
    "foreign_key_list",
    "data_version",
}
_SCHEMA = """
    SELECT m.name AS "table", group_concat(trim(c.name || ' ' || c.type), ', ') AS columns
    FROM sqlite_master m, pragma_table_info(m.name) c
    WHERE m.type IN ('table', 'view') AND m.name NOT GLOB 'sqlite_*' GROUP BY m.name
"""


class SqliteSource:
    def __init__(self, path: Path, settings: DatabaseSettings) -> None:
        self._path = path
        self._settings = settings

    async def schema(self) -> Table:
        return await self.query(_SCHEMA)

    async def query(self, sql: str) -> Table:
        abandoned = threading.Event()
        try:
            return await asyncio.to_thread(self._query, sql, abandoned)
        except sqlite3.Error as error:
            raise self._translated(error) from None
        finally:
            abandoned.set()

    def _query(self, sql: str, abandoned: threading.Event) -> Table:
        deadline = time.monotonic() + self._settings.timeout
        with closing(sqlite3.connect(f"{self._path.as_uri()}?mode=ro", uri=True)) as connection:
            connection.execute("PRAGMA query_only = ON")
            connection.set_authorizer(_authorise)
            connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_RESULT_CHARS)
            connection.set_progress_handler(
                lambda: abandoned.is_set() or time.monotonic() > deadline, 10_000
            )
            connection.text_factory = lambda data: data.decode(errors="replace")
            cursor = connection.execute(sql)
            rows = Rows(self._settings.max_rows)
            for row in cursor:
                if not rows.add(row):
                    break
            return Table([column[0] for column in cursor.description or ()], rows.kept, rows.more)

    def _translated(self, error: sqlite3.Error) -> Invalid | NeedsOperator:
        match getattr(error, "sqlite_errorname", ""):
            case "SQLITE_INTERRUPT":
                return Invalid(f"query: it ran for more than {self._settings.timeout:g} s")
            case "SQLITE_AUTH" | "SQLITE_READONLY":
                return Invalid("query: this database is read-only")
            case "SQLITE_CANTOPEN" | "SQLITE_NOTADB":
                return NeedsOperator(f"The database cannot be opened: {error}")
        return Invalid(f"query: {error}")


def _authorise(action: int, subject: str | None, *_: str | None) -> int:
    """A read-only connection could still ATTACH other files, or VACUUM INTO one."""
    allowed = (
        action in _READING
        or (action == sqlite3.SQLITE_PRAGMA and (subject or "").lower() in _PRAGMAS)
        or (action == sqlite3.SQLITE_UPDATE and subject == "sqlite_master")  # virtual tables ask
    )
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY
