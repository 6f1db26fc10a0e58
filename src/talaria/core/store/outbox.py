"""What is waiting to be sent, and what became of it."""

import secrets
from collections.abc import Sequence
from dataclasses import replace

from pydantic import TypeAdapter

from talaria.core.classes import valueclass
from talaria.core.ports import Reader, Transaction
from talaria.core.store.sql import slots
from talaria.core.types import File, Outgoing, Place

_OUTGOING = TypeAdapter(Outgoing)
_OPEN = "state <> 'sent' AND state IN ('queued', 'sending')"  # worded to use the index


@valueclass
class Delivery:
    id: int
    key: str
    place: Place
    message: Outgoing
    replaces: str
    pieces_sent: int
    tries: int
    repeat: bool
    doubts: int
    created_at: float
    next_at: float


@valueclass
class Undelivered:
    """All that may be shown of another audience's message."""

    id: int
    platform: str
    chat: str
    state: str
    tries: int
    error: str
    created_at: float


def add(
    tx: Transaction,
    place: Place,
    message: Outgoing,
    now: float,
    *,
    state: str,
    turn_id: int | None,
    replaces: str,
) -> None:
    key = secrets.token_hex(8)
    tx.run(
        "INSERT INTO outbox (key, chat_key, platform, chat, thread, turn_id, payload, files,"
        " replaces, state, created_at, next_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0)",
        key,
        place.chat_key,
        place.platform,
        place.chat,
        place.thread,
        turn_id,
        _dump(message),
        len(message.files),
        replaces,
        state,
        now,
    )
    for file in message.files:
        tx.run(
            "INSERT INTO outbox_files (outbox_id, name, media_type, data)"
            " VALUES ((SELECT max(id) FROM outbox), ?, ?, ?)",
            file.name,
            file.media_type,
            file.data,
        )


async def head(reader: Reader, chat_key: str) -> Delivery | None:
    """The chat's oldest unsent message. One found in mid-send may have arrived."""
    sql = f"SELECT * FROM outbox WHERE chat_key = ? AND {_OPEN} ORDER BY id LIMIT 1"
    if (row := await reader.one(sql, chat_key)) is None:
        return None
    message = _OUTGOING.validate_json(row["payload"])
    if row["files"]:
        sql = "SELECT name, media_type, data FROM outbox_files WHERE outbox_id = ? ORDER BY id"
        files = tuple(File(**file) for file in await reader.all(sql, row["id"]))
        message = replace(message, files=files)
    return Delivery(
        row["id"],
        row["key"],
        Place(row["platform"], row["chat"], row["thread"]),
        message,
        replaces=row["replaces"],
        pieces_sent=row["pieces_sent"],
        tries=row["tries"],
        repeat=bool(row["repeat"]) or row["state"] == "sending",
        doubts=row["doubts"],
        created_at=row["created_at"],
        next_at=row["next_at"],
    )


def save(tx: Transaction, delivery: Delivery, state: str, error: str = "") -> None:
    """Record its progress, unless another sender has tried it since."""
    tx.run(
        "UPDATE outbox SET state = ?, error = ?, pieces_sent = ?, tries = ?, repeat = ?,"
        " doubts = ?, created_at = ?, next_at = ? WHERE id = ? AND tries <= ? AND state <> 'sent'",
        state,
        error,
        delivery.pieces_sent,
        delivery.tries,
        int(delivery.repeat),
        delivery.doubts,
        delivery.created_at,
        delivery.next_at,
        delivery.id,
        delivery.tries,
    )


def note_piece(tx: Transaction, delivery: Delivery, message_id: str) -> None:
    sql = "UPDATE outbox SET message_ids = message_ids || ? WHERE id = ?"
    tx.run(sql, f"{message_id} ", delivery.id)


def mark_sent(tx: Transaction, delivery: Delivery) -> None:
    tx.run("UPDATE outbox SET state = 'sent', payload = NULL, error = '' WHERE id = ?", delivery.id)
    if delivery.message.files:
        tx.run("DELETE FROM outbox_files WHERE outbox_id = ?", delivery.id)


async def take_riders(tx: Transaction, delivery: Delivery) -> Delivery:
    """Move the chat's waiting notices to the foot of this message."""
    riding = "chat_key = ? AND state <> 'sent' AND state = 'riding'"
    chat, message = delivery.place.chat_key, delivery.message
    rows = await tx.all(f"SELECT id, payload FROM outbox WHERE {riding} ORDER BY id", chat)
    for row in rows:
        notice = _OUTGOING.validate_json(row["payload"])
        text, buttons = f"{message.text}\n\n---\n\n{notice.text}", message.buttons + notice.buttons
        message = replace(message, text=text, buttons=buttons)
        tx.run("UPDATE outbox_files SET outbox_id = ? WHERE outbox_id = ?", delivery.id, row["id"])
        tx.run("DELETE FROM outbox WHERE id = ?", row["id"])
        tx.run("UPDATE outbox SET payload = ?, files = 1 WHERE id = ?", _dump(message), delivery.id)
    return (await head(tx, chat) or delivery) if rows else delivery


async def chats_waiting(reader: Reader, platforms: Sequence[str]) -> list[str]:
    rows = await reader.all(
        f"SELECT DISTINCT chat_key FROM outbox WHERE {_OPEN} AND platform IN ({slots(platforms)})",
        *platforms,
    )
    return [row["chat_key"] for row in rows]


async def turn_of(reader: Reader, place: Place, message_id: str) -> tuple[int, str] | None:
    """The turn that a sent message answered, and its conversation."""
    row = await reader.one(
        "SELECT t.id, t.conversation FROM outbox o JOIN turns t ON t.id = o.turn_id"
        " WHERE o.chat_key = ? AND o.state = 'sent'"
        " AND o.message_ids <> replace(o.message_ids, ?, '')"
        " ORDER BY o.id DESC LIMIT 1",
        place.chat_key,
        f" {message_id} ",
    )
    return (row["id"], row["conversation"]) if row else None


async def undelivered(reader: Reader, limit: int = 100) -> list[Undelivered]:
    """Messages that failed, or that are being tried again."""
    rows = await reader.all(
        "SELECT id, platform, chat, state, tries, error, created_at FROM outbox"
        " WHERE state <> 'sent' AND error <> '' ORDER BY id DESC LIMIT ?",
        limit,
    )
    return [Undelivered(**row) for row in rows]


async def counts(reader: Reader) -> dict[str, int]:
    sql = "SELECT state, count(*) AS number FROM outbox WHERE state <> 'sent' GROUP BY state"
    return {row["state"]: row["number"] for row in await reader.all(sql)}


async def retry(tx: Transaction, delivery_id: int | None, now: float) -> list[str]:
    """Try one undelivered message again, or all. Returns their chats."""
    rows = await tx.all(
        "UPDATE outbox SET state = 'queued', next_at = 0, doubts = 0, created_at = ?"
        " WHERE state <> 'sent' AND state IN ('failed', 'queued') AND error <> ''"
        " AND ? IN (id, 0) RETURNING chat_key",
        now,
        delivery_id or 0,
    )
    return [row["chat_key"] for row in rows]


def move_chat(tx: Transaction, old: Place, new: Place) -> None:
    tx.run(
        "UPDATE outbox SET chat_key = ?, chat = ?, next_at = 0,"
        " state = CASE state WHEN 'failed' THEN 'queued' ELSE state END"
        " WHERE chat_key = ? AND state <> 'sent'",
        new.chat_key,
        new.chat,
        old.chat_key,
    )


def drop_unsent(tx: Transaction, place: Place) -> None:
    tx.run("DELETE FROM outbox WHERE chat_key = ? AND state <> 'sent'", place.chat_key)


def prune(tx: Transaction, before: float) -> None:
    tx.run("DELETE FROM outbox WHERE state = 'sent' AND created_at < ?", before)


def _dump(message: Outgoing) -> str:
    return _OUTGOING.dump_json(message, exclude={"files"}).decode()
