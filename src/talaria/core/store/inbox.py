"""What has been accepted and not yet answered, and how far each platform has been read."""

from collections.abc import Sequence
from typing import Literal

from pydantic import TypeAdapter

from talaria.core.classes import valueclass
from talaria.core.parts import Context, Image, Outside
from talaria.core.ports import Reader, Transaction
from talaria.core.store.sql import slots
from talaria.core.turn import Errand
from talaria.core.types import Cursor, Inbound, Place

Kind = Literal["message", "command", "steer"]
Refusal = Literal["refused", "misused"]  # of a command: it was not done, or was wrongly typed


@valueclass
class Received:
    inbound: Inbound
    context: tuple[Context | Outside | Image, ...] = ()
    errand: Errand | None = None


@valueclass
class Entry:
    id: int
    person_id: str
    kind: Kind
    started: bool
    signed: bool
    ready_at: float
    received: Received


_RECEIVED = TypeAdapter(Received)


def key_of(inbound: Inbound) -> str:
    return f"{inbound.place.platform}:{inbound.id}"


async def has_seen(reader: Reader, key: str) -> bool:
    return await reader.one("SELECT 1 FROM inbox WHERE key = ?", key) is not None


def add(
    tx: Transaction, place: Place, received: Received, person_id: str, kind: Kind, ready_at: float
) -> None:
    tx.run(
        "INSERT INTO inbox (key, conversation, person_id, kind, state, payload, ready_at)"
        " VALUES (?, ?, ?, ?, 'waiting', ?, ?) ON CONFLICT DO NOTHING",
        key_of(received.inbound),
        place.key,
        person_id,
        kind,
        _dump(received),
        ready_at,
    )


def remember(tx: Transaction, key: str, now: float) -> None:
    """Note a message that needs no answer, so that a repeat of it is known."""
    tx.run(
        "INSERT INTO inbox (key, conversation, kind, state, ready_at)"
        " VALUES (?, '', 'message', 'done', ?) ON CONFLICT DO NOTHING",
        key,
        now,
    )


async def unanswered(reader: Reader, conversation_id: str, limit: int = 1000) -> list[Entry]:
    rows = await reader.all(
        "SELECT * FROM inbox WHERE conversation = ? AND state <> 'done' ORDER BY id LIMIT ?",
        conversation_id,
        limit,
    )
    return [
        Entry(
            row["id"],
            row["person_id"],
            row["kind"],
            row["state"] == "started",
            signed=bool(row["signed"]),
            ready_at=row["ready_at"],
            received=_RECEIVED.validate_json(row["payload"]),
        )
        for row in rows
    ]


async def conversations_with(reader: Reader, *kinds: Kind) -> list[str]:
    rows = await reader.all(
        "SELECT DISTINCT conversation FROM inbox"
        f" WHERE state <> 'done' AND kind IN ({slots(kinds)})",
        *kinds,
    )
    return [row["conversation"] for row in rows]


async def count_unanswered(reader: Reader) -> int:
    sql = "SELECT count(*) FROM inbox WHERE state <> 'done' AND kind <> 'command'"
    return int(await reader.value(sql))


def start(tx: Transaction, entries: Sequence[Entry], turn_id: int | None = None) -> None:
    for entry in entries:
        tx.run("UPDATE inbox SET state = 'started', turn_id = ? WHERE id = ?", turn_id, entry.id)


def finish(tx: Transaction, entries: Sequence[Entry]) -> None:
    for entry in entries:
        tx.run("UPDATE inbox SET state = 'done', payload = NULL WHERE id = ?", entry.id)


def note_refusal(tx: Transaction, entry: Entry, refusal: Refusal) -> None:
    """It becomes the finished command's kind, for whoever waits to hear how that ended."""
    tx.run("UPDATE inbox SET kind = ? WHERE id = ?", refusal, entry.id)


async def is_open(reader: Reader, entry: Entry) -> bool:
    sql = "SELECT 1 FROM inbox WHERE id = ? AND kind = ? AND state <> 'done'"
    return await reader.one(sql, entry.id, entry.kind) is not None


def rewrite(tx: Transaction, entry: Entry, received: Received, kind: Kind) -> None:
    """Put it back, changed, in its place in the queue."""
    tx.run(
        "UPDATE inbox SET kind = ?, state = 'waiting', payload = ? WHERE id = ?",
        kind,
        _dump(received),
        entry.id,
    )


def sign(tx: Transaction, entries: Sequence[Entry]) -> None:
    for entry in entries:
        tx.run("UPDATE inbox SET signed = 1 WHERE id = ?", entry.id)


def prune(tx: Transaction, before: float) -> None:
    tx.run("DELETE FROM inbox WHERE state = 'done' AND ready_at < ?", before)


def save_cursor(tx: Transaction, platform: str, cursor: Cursor) -> None:
    tx.run(
        "INSERT INTO cursors VALUES (?, ?, ?)"
        " ON CONFLICT (platform, name) DO UPDATE SET value = excluded.value",
        platform,
        cursor.name,
        cursor.value,
    )


async def cursors(reader: Reader, platform: str) -> dict[str, str]:
    rows = await reader.all("SELECT name, value FROM cursors WHERE platform = ?", platform)
    return {row["name"]: row["value"] for row in rows}


def _dump(received: Received) -> str:
    return _RECEIVED.dump_json(received).decode()
