"""What history has outlived its time. A conversation with a running turn is never listed."""

from talaria.core.parts import Message
from talaria.core.ports import Reader
from talaria.core.store.messages import COLUMNS, message_from

# How the content of a file is known among a message's other outside parts.
FILE_SOURCES = ("attachment ", "transcript of ")
VOICE_NOTE = "[Transcript of a voice note]"

_IDLE = (
    "NOT EXISTS (SELECT 1 FROM turns t WHERE t.state = 'running'"
    " AND (t.conversation = s.conversation OR t.session_id = s.id))"
)
_OLD = "m.session_id = s.id AND m.sent_at < ?"
_SPENT = (
    "s.active_at < ? AND NOT EXISTS (SELECT 1 FROM messages m WHERE m.session_id = s.id)"
    " AND NOT EXISTS (SELECT 1 FROM conversations c"
    " WHERE c.id = s.conversation AND c.session_id = s.id)"
)
_FILE_SIGNS = (
    '%"kind":"image"%',
    *(f'%"source":"{source}%' for source in FILE_SOURCES),
    f'%"text":"{VOICE_NOTE}%"kind":"outside"%',
)
_WITH_FILE = f"m.role <> 'assistant' AND ({' OR '.join(['m.parts LIKE ?'] * len(_FILE_SIGNS))})"


async def _sessions(reader: Reader, profile: str, condition: str, *params: object) -> list[str]:
    sql = f"SELECT s.id FROM sessions s WHERE s.profile = ? AND {_IDLE} AND {condition}"
    return [row["id"] for row in await reader.all(sql, profile, *params)]


async def with_old_messages(reader: Reader, profile: str, before: float) -> list[str]:
    return await _sessions(
        reader, profile, f"EXISTS (SELECT 1 FROM messages m WHERE {_OLD})", before
    )


async def with_old_files(reader: Reader, profile: str, before: float) -> list[str]:
    condition = f"EXISTS (SELECT 1 FROM messages m WHERE {_OLD} AND {_WITH_FILE})"
    return await _sessions(reader, profile, condition, before, *_FILE_SIGNS)


async def spent(reader: Reader, profile: str, before: float, limit: int) -> list[str]:
    """Sessions that are empty, long quiet and no conversation's current one."""
    return await _sessions(reader, profile, f"{_SPENT} LIMIT ?", before, limit)


async def old_messages(reader: Reader, session_id: str, before: float, limit: int) -> list[int]:
    rows = await reader.all(
        f"SELECT m.id FROM sessions s JOIN messages m ON {_OLD} WHERE s.id = ? AND {_IDLE}"
        " ORDER BY m.id LIMIT ?",
        *(before, session_id, limit),
    )
    return [row["id"] for row in rows]


async def old_files(
    reader: Reader, session_id: str, before: float, after: int, limit: int
) -> list[Message]:
    rows = await reader.all(
        f"SELECT {COLUMNS} FROM sessions s JOIN messages m ON {_OLD} WHERE s.id = ? AND {_IDLE}"
        f" AND m.id > ? AND {_WITH_FILE} ORDER BY m.id LIMIT ?",
        *(before, session_id, after, *_FILE_SIGNS, limit),
    )
    return [message_from(row) for row in rows]
