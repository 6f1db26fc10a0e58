"""How far each session's history has been cleared of secrets."""

from talaria.core.parts import Message
from talaria.core.ports import Reader, Transaction
from talaria.core.store.messages import COLUMNS, message_from


def request(tx: Transaction, session_id: str) -> None:
    """For all that has been said, but for the turn in hand, which belongs to the next epoch."""
    tx.run(
        "INSERT INTO secret_sweeps (session_id, due) VALUES (?, COALESCE("
        "(SELECT min(m.id) - 1 FROM messages m JOIN turns t ON t.id = m.turn_id"
        " WHERE m.session_id = ? AND m.state = 'live' AND t.state = 'running'),"
        " (SELECT max(id) FROM messages WHERE session_id = ?), 0))"
        " ON CONFLICT (session_id) DO UPDATE SET due = excluded.due",
        *(session_id, session_id, session_id),
    )


async def waiting(reader: Reader) -> list[str]:
    rows = await reader.all("SELECT session_id FROM secret_sweeps WHERE due > swept")
    return [row["session_id"] for row in rows]


async def due(reader: Reader, session_id: str) -> int | None:
    """The id of the last message that is to be cleared."""
    sql = "SELECT due FROM secret_sweeps WHERE session_id = ? AND due > swept"
    last: int | None = await reader.value(sql, session_id)
    return last


async def unswept(reader: Reader, session_id: str) -> list[Message]:
    """With the live ones that were cleared before, since people edit their messages."""
    rows = await reader.all(
        f"SELECT {COLUMNS} FROM messages m JOIN secret_sweeps w ON w.session_id = m.session_id"
        " WHERE m.session_id = ? AND (m.id > w.swept OR (m.state = 'live' AND m.role <> 'heard'))"
        " ORDER BY m.id",
        session_id,
    )
    return [message_from(row) for row in rows]


def advance(tx: Transaction, session_id: str, swept: int) -> None:
    tx.run("UPDATE secret_sweeps SET swept = ? WHERE session_id = ?", swept, session_id)


def remove(tx: Transaction, session_id: str) -> None:
    tx.run("DELETE FROM secret_sweeps WHERE session_id = ?", session_id)
