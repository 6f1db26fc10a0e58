"""Reads the search index. Every read is limited to the partitions that a scope may read."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from talaria.core.database.scoping import readable
from talaria.core.ports import Reader
from talaria.core.search.entries import STRIDE, Trait
from talaria.core.search.query import TimeSpan
from talaria.core.types import Scope

COUNTED_CHARACTERS = 4_000  # of an entry's terms, in which the query's are counted


@dataclass(frozen=True)
class Partition:
    """The entries with one profile, audience, author and role. The tables call it a shelf."""

    author: str
    role: str
    size: int
    audience: str
    person_id: str


class IndexEntry(NamedTuple):
    key: int
    message_id: int
    author: str
    role: str
    sent_at: float
    length: int
    traits: int
    replies: bool  # the message before it asked something
    previous_id: int  # of that message, or 0
    next_id: int  # of the message after it, or 0
    terms: str


async def partitions(db: Reader, scope: Scope) -> dict[int, Partition]:
    """The partitions that the scope may read, by the same SQL condition as for messages."""
    condition, params = readable(scope, "h", "h.person_id")
    rows = await db.all(f"SELECT * FROM recall_shelves h WHERE {condition}", *params)
    columns = ("author", "role", "size", "audience", "person_id")
    return {row["id"]: Partition(*(row[column] for column in columns)) for row in rows}


async def any_unreadable(db: Reader, scope: Scope) -> bool:
    condition, params = readable(scope, "h", "h.person_id")
    sql = f"SELECT 1 FROM recall_shelves h WHERE profile = ? AND size > 0 AND NOT {condition}"
    return await db.one(f"{sql} LIMIT 1", scope.profile, *params) is not None


async def audiences(db: Reader, profile: str) -> set[str]:
    """The audiences that have history."""
    sql = "SELECT DISTINCT audience FROM recall_shelves WHERE profile = ? AND size > 0"
    return {row["audience"] for row in await db.all(sql, profile)}


async def entries(db: Reader, ids: Collection[int], keys: Collection[int]) -> dict[int, IndexEntry]:
    rows = await db.all(
        "SELECT e.key, e.message_id, h.author, h.role, e.sent_at, e.length, e.traits,"
        f" COALESCE(b.traits, 0) & {Trait.ASKS:d} AS replies,"
        " COALESCE(b.message_id, 0) AS previous_id, COALESCE(a.message_id, 0) AS next_id,"
        f" substr(t.terms, 1, {COUNTED_CHARACTERS}) AS terms"
        " FROM recall_entries e JOIN recall_shelves h ON h.id = e.shelf"
        " JOIN recall_texts t ON t.key = e.key LEFT JOIN recall_entries b ON b.key = e.key - 1"
        " LEFT JOIN recall_entries a ON a.key = e.key + 1"
        f" WHERE e.key IN ({_numbers(keys)}) AND e.shelf + 0 IN ({_numbers(ids)})"
    )
    return {row["key"]: IndexEntry(**row) for row in rows}


async def episodes_in(
    db: Reader, ids: Collection[int], spans: Sequence[TimeSpan]
) -> dict[int, int]:
    """The first key in these times of each episode that reaches into them."""
    if not spans:
        return {}
    within = " UNION ALL ".join(
        "SELECT key FROM recall_entries WHERE sent_at >= ? AND sent_at < ?"
        f" AND shelf + 0 IN ({_numbers(ids)})"
        for _ in spans
    )
    rows = await db.all(
        f"SELECT MIN(key) AS key FROM ({within}) AS found GROUP BY key / {STRIDE}",
        *(moment for span in spans for moment in (span.start, span.end)),
    )
    return {row["key"] // STRIDE: row["key"] for row in rows}


@dataclass(frozen=True)
class Bounds:
    """Limits entries to a time span and, unless it is empty, to a platform."""

    span: TimeSpan
    platform: str

    @property
    def sql(self) -> tuple[str, list[object]]:
        """For `recall_entries e`."""
        condition = "e.sent_at >= ? AND e.sent_at < ?"
        if not self.platform:
            return condition, [self.span.start, self.span.end]
        sessions = "SELECT id FROM sessions WHERE substr(conversation, 1, ?) = ?"
        prefix = f"{self.platform}:"
        params = [self.span.start, self.span.end, len(prefix), prefix]
        return f"{condition} AND e.session_id IN ({sessions})", params


async def key_ranges(db: Reader, ids: Collection[int], bounds: Bounds) -> dict[int, range]:
    """By episode, the keys that are within the bounds."""
    condition, params = bounds.sql
    rows = await db.all(
        f"SELECT MIN(key) AS low, MAX(key) AS high FROM recall_entries e WHERE {condition}"
        f" AND shelf + 0 IN ({_numbers(ids)}) GROUP BY key / {STRIDE}",
        *params,
    )
    return {row["low"] // STRIDE: range(row["low"], row["high"] + 1) for row in rows}


async def by_time(
    db: Reader, ids: Collection[int], bounds: Bounds, limit: int, *, oldest: bool
) -> list[tuple[int, int, float]]:
    """The key, message and time of the newest or oldest entries."""
    (condition, params), order = bounds.sql, "ASC" if oldest else "DESC"
    rows = await db.all(
        f"SELECT key, message_id, sent_at FROM recall_entries e WHERE {condition}"
        f" AND shelf + 0 IN ({_numbers(ids)}) ORDER BY sent_at {order}, key {order} LIMIT ?",
        *(*params, limit),
    )
    return [(row["key"], row["message_id"], row["sent_at"]) for row in rows]


async def newest_keys(db: Reader, ids: Collection[int], limit: int) -> list[int]:
    rows = await db.all(
        f"SELECT key FROM recall_entries WHERE shelf IN ({_numbers(ids)})"
        " ORDER BY key DESC LIMIT ?",
        limit,
    )
    return [row["key"] for row in rows]


async def live_keys(db: Reader, session_id: str) -> set[int]:
    """The entries of what a model in this session can already see."""
    rows = await db.all(
        "SELECT e.key FROM messages m JOIN recall_entries e ON e.message_id = m.id"
        " WHERE m.session_id = ? AND m.state = 'live' AND m.role <> 'heard'",
        session_id,
    )
    return {row["key"] for row in rows}


def _numbers(values: Collection[int]) -> str:
    """Inline the numbers, as there may be more than a statement takes parameters.

    Beside it, `shelf + 0` keeps the database from scanning whole partitions.
    """
    return ", ".join(f"{value:d}" for value in values) or "NULL"
