"""Past conversations as people and the model read them, and as they are imported and exported."""

import asyncio
from collections.abc import Collection, Sequence

from talaria.core.classes import valueclass
from talaria.core.learning.scans import mask_secrets
from talaria.core.parts import Message
from talaria.core.ports import Reader, Row
from talaria.core.store.messages import COLUMNS, message_from
from talaria.core.store.scoping import readable_messages, readable_sessions
from talaria.core.store.sql import slots
from talaria.core.types import Scope

TAINT_REACH = 40  # rows before an answer in which outside content may have shaped it

_SPOKEN = "m.role IN ('user', 'assistant', 'heard') AND m.text <> ''"
_LINES = (
    "SELECT m.id, m.external_id, m.session_id, s.conversation, s.kind, s.audience, m.person_id,"
    " m.role, m.author, m.sent_at, m.text FROM messages m JOIN sessions s ON s.id = m.session_id"
)


@valueclass
class Line:
    """A message's own words, with secrets masked."""

    id: int
    public_id: str  # an imported message keeps the one that it came with
    session_id: str
    conversation: str
    kind: str  # of its session
    role: str
    author: str
    sent_at: float
    text: str
    foreign: bool  # neither the reader's own words nor from a talk in the reader's audience


@valueclass
class Listed:
    id: str
    conversation: str
    kind: str
    title: str
    active_at: float
    messages: int
    foreign: bool


@valueclass
class Traced:
    """A whole message, tool calls included."""

    message: Message
    public_id: str
    outcome: str  # its turn's state, or nothing
    verdict: str  # on its turn: good, bad or unknown; or nothing


def _public_id(row: Row) -> str:
    return str(row["external_id"] if row["kind"] == "import" and row["external_id"] else row["id"])


def _line(row: Row, scope: Scope) -> Line:
    own = row["person_id"] == scope.person.id
    elsewhere = row["audience"] != scope.audience or row["role"] == "heard"
    return Line(
        *(row["id"], _public_id(row), row["session_id"], row["conversation"], row["kind"]),
        *(row["role"], row["author"] or row["role"], row["sent_at"], mask_secrets(row["text"])),
        foreign=row["kind"] == "import" or (elsewhere and not own),
    )


async def _lines(db: Reader, scope: Scope, rest: str, *params: object) -> list[Line]:
    condition, scoped = readable_messages(scope)
    rows = await db.all(f"{_LINES} WHERE {condition} AND {_SPOKEN} AND {rest}", *scoped, *params)
    return await asyncio.to_thread(lambda: [_line(row, scope) for row in rows])  # masking is slow


async def lines(db: Reader, scope: Scope, ids: Sequence[int]) -> dict[int, Line]:
    return {line.id: line for line in await _lines(db, scope, f"m.id IN ({slots(ids)})", *ids)}


async def after(db: Reader, scope: Scope, session_id: str, mark: int, limit: int) -> list[Line]:
    rest = "m.session_id = ? AND m.id > ? ORDER BY m.id LIMIT ?"
    return await _lines(db, scope, rest, session_id, mark, limit)


async def before(db: Reader, scope: Scope, session_id: str, mark: int, limit: int) -> list[Line]:
    rest = "m.session_id = ? AND m.id < ? ORDER BY m.id DESC LIMIT ?"
    return (await _lines(db, scope, rest, session_id, mark, limit))[::-1]


async def holds_outside(db: Reader, shown: Collection[Line]) -> bool:
    """Whether any is another's words, or an answer that may repeat a page or a forwarded mail."""
    if any(line.foreign for line in shown):
        return True
    answers = [line.id for line in shown if line.role == "assistant"]
    return bool(answers) and bool(
        await db.one(
            f"SELECT 1 FROM messages m WHERE m.id IN ({slots(answers)}) AND EXISTS (SELECT 1 FROM"
            " (SELECT parts FROM messages WHERE session_id = m.session_id AND id <= m.id"
            " ORDER BY id DESC LIMIT ?) AS recent"
            " WHERE parts LIKE ? OR parts LIKE ? OR parts LIKE ?) LIMIT 1",
            *answers,
            *(TAINT_REACH, '%"outside":true%', '%"kind":"outside"%', '%"kind":"image"%'),
        )
    )


async def recent(
    db: Reader, scope: Scope, limit: int, offset: int = 0, *, automatic: bool = False
) -> list[Listed]:
    condition, params = readable_sessions(scope)
    spoken = f"FROM messages m WHERE m.session_id = s.id AND m.state <> 'undone' AND {_SPOKEN}"
    kinds = "" if automatic else "AND s.kind IN ('chat', 'import')"
    rows = await db.all(
        f"SELECT s.*, (SELECT count(*) {spoken}) AS messages FROM (SELECT s.id, s.conversation,"
        " s.kind, s.title, s.active_at, s.audience FROM sessions s"
        f" WHERE {condition} {kinds} AND EXISTS (SELECT 1 {spoken})"
        " ORDER BY s.active_at DESC, s.id LIMIT ? OFFSET ?) AS s ORDER BY s.active_at DESC, s.id",
        *(*params, limit, offset),
    )
    return [
        Listed(
            *(row["id"], row["conversation"], row["kind"], mask_secrets(row["title"])),
            *(row["active_at"], row["messages"]),
            foreign=row["kind"] == "import" or row["audience"] != scope.audience,
        )
        for row in rows
    ]


async def trace(db: Reader, scope: Scope, session_id: str) -> list[Traced]:
    condition, params = readable_messages(scope)
    rows = await db.all(
        f"SELECT {COLUMNS}, m.external_id, s.kind, COALESCE(t.state, '') AS outcome,"
        " COALESCE(v.verdict, CASE WHEN t.id IS NULL THEN '' ELSE 'unknown' END) AS verdict"
        " FROM messages m JOIN sessions s ON s.id = m.session_id"
        " LEFT JOIN turns t ON t.id = m.turn_id LEFT JOIN verdicts v ON v.turn_id = t.id"
        f" WHERE m.session_id = ? AND {condition}"
        " AND m.role <> 'summary' ORDER BY m.id",
        *(session_id, *params),
    )
    return [
        Traced(message_from(row), _public_id(row), row["outcome"], row["verdict"]) for row in rows
    ]


async def imported(
    db: Reader, scope: Scope, session_id: str, ids: Sequence[str]
) -> dict[str, list[tuple[float, str]]]:
    """The times and words of a session's messages that were imported under these ids."""
    condition, params = readable_sessions(scope)
    rows = await db.all(
        "SELECT m.external_id, m.sent_at, m.text FROM messages m"
        f" JOIN sessions s ON s.id = m.session_id WHERE s.id = ? AND {condition}"
        f" AND m.external_id IN ({slots(ids)}) AND m.external_id <> ''",
        *(session_id, *params, *ids),
    )
    held: dict[str, list[tuple[float, str]]] = {}
    for row in rows:
        held.setdefault(row["external_id"], []).append((row["sent_at"], row["text"]))
    return held
