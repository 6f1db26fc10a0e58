"""The rows that stand for compressed messages."""

from talaria.core.parts import Message
from talaria.core.ports import Reader
from talaria.core.store.messages import COLUMNS, message_from


async def telling_of(reader: Reader, person_id: str) -> list[tuple[str, Message]]:
    """The summaries that may hold a person's words, each with its session's id. For erasing."""
    rows = await reader.all(
        f"SELECT m.session_id, {COLUMNS} FROM messages m WHERE m.role = 'summary' AND EXISTS"
        " (SELECT 1 FROM messages o WHERE o.session_id = m.session_id AND o.person_id = ?"
        " AND o.id < m.id)",
        person_id,
    )
    return [(row["session_id"], message_from(row)) for row in rows]
