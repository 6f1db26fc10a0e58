"""Reading the search index. A scope gives its shelves, and every other read is held to those."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from talaria.core.classes import valueclass
from talaria.core.knowledge.recall.dates import Span
from talaria.core.knowledge.recall.entries import STRIDE, Trait
from talaria.core.ports import Reader
from talaria.core.store.scoping import readable_messages
from talaria.core.types import Scope

PAIR_CHARACTERS = 600  # of an entry's terms, in which words side by side are looked for


@valueclass
class Shelf:
    author: str
    role: str
    size: int


class Entry(NamedTuple):
    key: int
    message_id: int
    author: str
    sent_at: float
    length: int
    traits: int
    replies: bool  # the message before it asked something
    terms: str


async def shelves(db: Reader, scope: Scope) -> dict[int, Shelf]:
    """A shelf stands in for both a message and its session, so that the rule is written once."""
    condition, params = readable_messages(scope)
    rows = await db.all(
        "WITH h AS (SELECT *, 0 AS private, 'live' AS state FROM recall_shelves WHERE profile = ?)"
        " SELECT m.id, m.author, m.role, m.size FROM h m JOIN h s ON s.id = m.id"
        f" WHERE {condition}",
        scope.profile,
        *params,
    )
    return {row["id"]: Shelf(row["author"], row["role"], row["size"]) for row in rows}


async def entries(db: Reader, on: Collection[int], keys: Collection[int]) -> dict[int, Entry]:
    rows = await db.all(
        "SELECT e.key, e.message_id, h.author, e.sent_at, e.length, e.traits,"
        f" COALESCE(b.traits, 0) & {Trait.ASKS:d} AS replies,"
        f" substr(t.terms, 1, {PAIR_CHARACTERS}) AS terms"
        " FROM recall_entries e JOIN recall_shelves h ON h.id = e.shelf"
        " JOIN recall_texts t ON t.key = e.key LEFT JOIN recall_entries b ON b.key = e.key - 1"
        f" WHERE e.key IN ({_numbers(keys)}) AND e.shelf + 0 IN ({_numbers(on)})"
    )
    return {row["key"]: Entry(**row) for row in rows}


async def episodes_in(db: Reader, on: Collection[int], spans: Sequence[Span]) -> dict[int, int]:
    """The first key in these times of each episode that reaches into them."""
    if not spans:
        return {}
    within = " UNION ALL ".join(
        "SELECT key FROM recall_entries WHERE sent_at >= ? AND sent_at < ?"
        f" AND shelf + 0 IN ({_numbers(on)})"
        for _ in spans
    )
    rows = await db.all(
        f"SELECT MIN(key) AS key FROM ({within}) AS found GROUP BY key / {STRIDE}",
        *(moment for span in spans for moment in (span.start, span.end)),
    )
    return {row["key"] // STRIDE: row["key"] for row in rows}


async def newest_on(db: Reader, on: Collection[int], limit: int) -> list[int]:
    rows = await db.all(
        f"SELECT key FROM recall_entries WHERE shelf IN ({_numbers(on)}) ORDER BY key DESC LIMIT ?",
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
    """Spelled out, as there may be more than a statement takes parameters.

    `shelf + 0` beside it keeps the database from walking whole shelves.
    """
    return ", ".join(f"{value:d}" for value in values) or "NULL"
