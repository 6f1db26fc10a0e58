"""The one part of search that each database does its own way: which entries hold a word.

It indexes the rows of `recall_texts`, which are already folded and stemmed. It does not rank.
"""

import json
from collections.abc import Sequence
from typing import Protocol

from talaria.core.ports import Reader, Transaction
from talaria.core.store.schema import FOLDER

MATCH_LIMIT = 50_000  # for each word; beyond it, the newest are kept
PURGE_PAGES = 50  # in one transaction, which then holds the writer for some milliseconds


class FullText(Protocol):
    """Each look-up gives the keys of the entries on the given shelves."""

    async def holding(self, db: Reader, shelves: Sequence[int], term: str) -> list[int]: ...

    async def resembling(
        self, db: Reader, shelves: Sequence[int], term: str, prefix: str
    ) -> list[int]:
        """Those without the term, but with one that starts with the prefix."""

    async def containing(self, db: Reader, shelves: Sequence[int], text: str) -> list[int]: ...

    def add(self, tx: Transaction, key: int) -> None:
        """Called after the row is written."""

    def remove(self, tx: Transaction, key: int) -> None:
        """Called before the row is deleted."""

    async def purge(self, tx: Transaction, *, begin: bool) -> bool:
        """Take a step towards files that hold no removed word. Says whether more remain."""

    def clear(self, tx: Transaction) -> None:
        """Start empty, whatever state the index is in."""


class Fts5(FullText):
    _TABLES = (("recall_words", "terms"), ("recall_trigrams", "text"))

    async def holding(self, db: Reader, shelves: Sequence[int], term: str) -> list[int]:
        return await _keys(db, shelves, "recall_words(?)", "", _quoted(term))

    async def resembling(
        self, db: Reader, shelves: Sequence[int], term: str, prefix: str
    ) -> list[int]:
        match = f"{_quoted(prefix)}* NOT {_quoted(term)}"
        return await _keys(db, shelves, "recall_words(?)", "", match)

    async def containing(self, db: Reader, shelves: Sequence[int], text: str) -> list[int]:
        check = "AND instr((SELECT text FROM recall_texts WHERE key = e.key), ?)"
        if len(text) < 3:
            return await _keys(db, shelves, "recall_texts", check, text)
        starts = [*range(0, len(text) - 3, 2), len(text) - 3]
        match = " ".join(_quoted(text[start : start + 3]) for start in starts)
        return await _keys(db, shelves, "recall_trigrams(?)", check, match, text)

    def add(self, tx: Transaction, key: int) -> None:
        for table, column in self._TABLES:
            tx.run(
                f"INSERT INTO {table} (rowid, {column})"
                f" VALUES (?1, (SELECT {column} FROM recall_texts WHERE key = ?1))",
                key,
            )

    def remove(self, tx: Transaction, key: int) -> None:
        for table, column in self._TABLES:
            tx.run(
                f"INSERT INTO {table} ({table}, rowid, {column})"
                f" SELECT 'delete', key, {column} FROM recall_texts WHERE key = ?",
                key,
            )

    async def purge(self, tx: Transaction, *, begin: bool) -> bool:
        """A deletion only adds a tombstone. Merging all segments into one drops both."""
        before: int = await tx.value("SELECT total_changes()")
        for table, _ in self._TABLES:
            pages = -PURGE_PAGES if begin else PURGE_PAGES
            tx.run(f"INSERT INTO {table} ({table}, rank) VALUES ('merge', ?)", pages)
        after: int = await tx.value("SELECT total_changes()")
        return after - before > len(self._TABLES)

    def clear(self, tx: Transaction) -> None:
        # SQLite will not drop a full-text table that it cannot open, so those parts go first.
        for table, _ in self._TABLES:
            tx.run(f"CREATE TABLE IF NOT EXISTS {table}_config (k PRIMARY KEY, v)")
            tx.run(f"CREATE TABLE IF NOT EXISTS {table}_data (id INTEGER PRIMARY KEY, block)")
            tx.run(f"REPLACE INTO {table}_config VALUES ('version', 4)")
            tx.run(f"REPLACE INTO {table}_data VALUES (10, zeroblob(7))")  # "no segments"
            for part in ("", "_config", "_data", "_idx"):
                tx.run(f"DROP TABLE IF EXISTS {table}{part}")
        for statement in (FOLDER / "0004_recall.sqlite.sql").read_text("utf-8").split(";")[:-1]:
            tx.run(statement)


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


async def _keys(
    db: Reader, shelves: Sequence[int], source: str, check: str, *params: str
) -> list[int]:
    keys: list[int] = json.loads(
        await db.value(
            f"SELECT json_group_array(key) FROM (SELECT e.key FROM {source} found"
            f" CROSS JOIN recall_entries e WHERE e.key = found.rowid {check}"
            " AND +e.shelf IN (SELECT value FROM json_each(?)) ORDER BY found.rowid DESC LIMIT ?)",
            *params,
            json.dumps(shelves),
            MATCH_LIMIT,
        )
    )
    return keys
