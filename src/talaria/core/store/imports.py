"""What only an import from another assistant needs to ask or do."""

from talaria.core.ports import Reader, Transaction


def place_summary(tx: Transaction, session_id: str, message_id: int) -> None:
    """Where the last of the messages that it replaces stood."""
    tx.run(
        "UPDATE messages SET stands_at = (SELECT max(o.id) FROM messages o WHERE o.session_id = ?"
        " AND o.state = 'compressed' AND o.role <> 'summary') WHERE id = ?",
        session_id,
        message_id,
    )


async def request_behind(reader: Reader, profile: str, result: str) -> int | None:
    """The id of what a person said last, before a tool first answered with this text."""
    found: int | None = await reader.value(
        "SELECT max(m.id) FROM messages m JOIN (SELECT t.id, t.session_id FROM messages t"
        " JOIN sessions s ON s.id = t.session_id WHERE s.profile = ? AND t.role = 'tool'"
        " AND t.parts LIKE ? ORDER BY t.id LIMIT 1) AS r"
        " ON m.session_id = r.session_id AND m.id < r.id WHERE m.role = 'user'",
        profile,
        f"%{result}%",
    )
    return found
