"""Copies one database into another, of either kind, and checks the copy before it commits."""

import hashlib
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

from talaria.adapters.databases.catalogue import Table, catalogue_of
from talaria.core.errors import Refused
from talaria.core.ports import Database, Reader, Transaction
from talaria.core.store.sql import slots

BATCH = 200  # rows
BATCH_OF_FILES = 8
_NOT_COPIED = ("migrations", "recall_")  # the search index is made again from the messages
_SIGNS_OF_USE = ("messages", "inbox", "proposals", "jobs")

Values = tuple[object, ...]


@dataclass
class _Tally:
    """The same rows give the same tally, in whatever order they come."""

    rows: int = 0
    digest: int = 0

    def add(self, batch: Sequence[Values]) -> None:
        self.rows += len(batch)
        for row in batch:
            shown = ascii([_comparable(value) for value in row])
            self.digest += int.from_bytes(hashlib.sha256(shown.encode()).digest())


async def copy_database(source: Database, target: Database) -> dict[str, int]:
    """Copy one snapshot, all of it or nothing, and return each table's number of rows.

    The target must be unused, and migrated as far as the source.
    """
    ours, theirs = catalogue_of(source), catalogue_of(target)
    counts = {}
    async with ours.snapshot(source) as reader, target.transaction() as tx:
        theirs.take_time(tx)
        known = await theirs.names(tx)
        names = [name for name in await ours.names(reader) if _is_copied(name, known)]
        await _clear(tx, names)
        for name in names:
            table = await ours.table(reader, name)
            counts[name] = await _copy(reader, tx, table)
            if last_id := await ours.last_id(reader, table):
                theirs.set_last_id(tx, table, last_id)
    return counts


def _is_copied(name: str, known: Sequence[str]) -> bool:
    return name in known and not name.startswith((*_NOT_COPIED, "sqlite_", "pg_", "procrastinate_"))


async def _clear(tx: Transaction, names: Sequence[str]) -> None:
    """A mere `talaria status` leaves some bookkeeping, which is no reason to refuse."""
    for name in _SIGNS_OF_USE:
        if name in names and await tx.one(f"SELECT 1 FROM {name} LIMIT 1"):
            raise Refused("The database to copy into is already in use. Name an empty one.")
    for name in reversed(names):
        tx.run(f"DELETE FROM {name}")


async def _copy(source: Reader, tx: Transaction, table: Table) -> int:
    sent, arrived = _Tally(), _Tally()
    async for batch in _batches(source, table):
        sent.add(batch)
        await tx.all(
            f"INSERT INTO {table.name} ({', '.join(table.columns)})"
            f" VALUES {', '.join(f'({slots(row)})' for row in batch)}",
            *(value for row in batch for value in row),
        )
    async for batch in _batches(tx, table):
        arrived.add(batch)
    if sent != arrived:
        raise Refused(f"The copy of the table {table.name} differs from it, so nothing was kept.")
    return sent.rows


async def _batches(reader: Reader, table: Table) -> AsyncIterator[list[Values]]:
    key, size = ", ".join(table.key), BATCH_OF_FILES if table.holds_files else BATCH
    select = f"SELECT {', '.join(table.columns)} FROM {table.name}"
    rows = await reader.all(f"{select} ORDER BY {key} LIMIT {size}")
    while rows:
        yield [tuple(row.values()) for row in rows]
        rows = await reader.all(
            f"{select} WHERE ({key}) > ({slots(table.key)}) ORDER BY {key} LIMIT {size}",
            *(rows[-1][column] for column in table.key),
        )


def _comparable(value: object) -> object:
    """PostgreSQL keeps a NUL in text as U+FFFD."""
    return value.replace("\0", "\ufffd") if isinstance(value, str) else value
