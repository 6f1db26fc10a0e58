"""The `session_search` tool. It returns real messages, never a summary of them."""

import json
import sys
from collections.abc import Sequence

from talaria.core.classes import serviceclass
from talaria.core.errors import Invalid
from talaria.core.knowledge.recall.excerpts import cut, excerpt
from talaria.core.knowledge.recall.search import Order, Request, Search
from talaria.core.ports import Database
from talaria.core.store import history
from talaria.core.store.history import Line
from talaria.core.tools.registry import Arguments, Output, Tool
from talaria.core.turn import Turn
from talaria.core.types import Json

RESULT_CHARACTERS = 9_000  # of message text in one result
HIT_CHARACTERS = 600
MOST_HITS = 20
MOST_WINDOW = 20
MOST_OFFSET = 1_000
READ_HEAD, READ_TAIL = 20, 10

_SORTS: dict[str, Order] = {"newest": "newest", "oldest": "oldest"}
_ROLES = {"user": "user", "heard": "user", "assistant": "assistant"}  # ours, and the filter's
_DESCRIPTION = (
    "Search past conversations with a question or keywords; names and dates help. "
    "session_id alone reads one; with around_message_id, the messages near a hit. "
    "No arguments lists recent ones. offset pages."
)


class Lookup(Arguments):
    query: str = ""
    limit: int | None = None
    offset: int | None = None
    sort: str | None = None
    role_filter: str | list[str] | None = None
    session_id: str | int | None = None
    around_message_id: int | None = None
    window: int | None = None


_SCHEMA: Json = {
    "type": "object",
    "properties": {
        **{name: {"type": "string"} for name in ("query", "session_id", "role_filter")},
        **{
            name: {"type": "integer"} for name in ("around_message_id", "window", "limit", "offset")
        },
        "sort": {"type": "string", "enum": ["newest", "oldest"]},
    },
}


@serviceclass
class SessionSearch:
    db: Database
    search: Search

    @property
    def tool(self) -> Tool[Lookup]:
        return Tool(
            "session_search", _DESCRIPTION, Lookup, self._run, read_only=True, schema=_SCHEMA
        )

    async def _run(self, asked: Lookup, turn: Turn) -> Output:
        if asked.around_message_id:
            return await self._window(asked, asked.around_message_id, turn)
        if asked.query.strip():
            return await self._find(asked, turn)
        if asked.session_id:
            return await self._read(str(asked.session_id), turn)
        return await self._browse(asked, turn)

    async def _find(self, asked: Lookup, turn: Turn) -> Output:
        limit, offset = _page(asked)
        roles = [role for role, name in _ROLES.items() if name in str(asked.role_filter)]
        sort = _SORTS.get((asked.sort or "").lower())
        request = Request(asked.query, limit, offset, turn.session.id, roles, sort)
        found = await self.search.find(turn.scope, request)
        room = min(HIT_CHARACTERS, RESULT_CHARACTERS // limit)
        hits = [
            self._shown(hit.line, excerpt(hit.line.text, found.words, room), turn)
            | {"session_id": hit.line.session_id, "where": hit.line.conversation}
            for hit in found.hits
        ]
        result: Json = {"hits": hits, "notes": found.notices}
        if found.more:
            result["next_offset"] = offset + limit
        return await self._output(result, [hit.line for hit in found.hits])

    async def _window(self, asked: Lookup, message_id: int, turn: Turn) -> Output:
        message_id = _within(message_id, 0, sys.maxsize)
        centre = (await history.lines(self.db, turn.scope, [message_id])).get(message_id)
        if centre is None:
            raise Invalid(f"No message {message_id} can be read from here. Search for it first.")
        reach = _within(5 if asked.window is None else asked.window, 0, MOST_WINDOW)
        around = (self.db, turn.scope, centre.session_id, centre.id, reach)
        lines = [*await history.before(*around), centre, *await history.after(*around)]
        start = _within(asked.offset or 0, 0, len(centre.text))
        focus = cut(centre.text, start, RESULT_CHARACTERS // 2)
        room = (RESULT_CHARACTERS - len(focus)) // max(len(lines) - 1, 1)
        shown = [
            self._shown(line, focus if line is centre else cut(line.text, 0, room), turn)
            for line in lines
        ]
        result: Json = {"session_id": centre.session_id, "messages": shown}
        if (end := start + len(focus) - bool(start)) < len(centre.text):
            result["next_offset"] = end - 1  # within that one long message
        return await self._output(result, lines)

    async def _read(self, session_id: str, turn: Turn) -> Output:
        head = await history.after(self.db, turn.scope, session_id, 0, READ_HEAD)
        if not head:
            raise Invalid(f"No conversation {session_id!r} can be read from here.")
        last = await history.before(self.db, turn.scope, session_id, sys.maxsize, READ_TAIL + 1)
        rest = [line for line in last if line.id > head[-1].id]
        lines = head + rest[-READ_TAIL:]
        room = RESULT_CHARACTERS // len(lines)
        shown = [self._shown(line, cut(line.text, 0, room), turn) for line in lines]
        result: Json = {"session_id": session_id, "messages": shown}
        if len(rest) > READ_TAIL:
            result["notes"] = [
                f"The middle is left out; read on with around_message_id {head[-1].id}."
            ]
        return await self._output(result, lines)

    async def _browse(self, asked: Lookup, turn: Turn) -> Output:
        limit, offset = _page(asked)
        listed = await history.recent(self.db, turn.scope, limit + 1, offset)
        sessions = [
            {"session_id": s.id, "where": s.conversation, "title": s.title}
            | {"last_active": self.search.when(turn.scope, s.active_at), "messages": s.messages}
            for s in listed[:limit]
        ]
        more = {"next_offset": offset + limit} if len(listed) > limit else {}
        return Output(_json({"sessions": sessions} | more), any(s.foreign for s in listed[:limit]))

    def _shown(self, line: Line, text: str, turn: Turn) -> Json:
        time = self.search.when(turn.scope, line.sent_at)
        return {"message_id": line.id, "time": time, "author": line.author, "text": text}

    async def _output(self, result: Json, lines: Sequence[Line]) -> Output:
        return Output(_json(result), outside=await history.holds_outside(self.db, lines))


def _page(asked: Lookup) -> tuple[int, int]:
    return _within(asked.limit or 10, 1, MOST_HITS), _within(asked.offset or 0, 0, MOST_OFFSET)


def _within(number: int, least: int, most: int) -> int:
    return max(least, min(number, most))


def _json(result: Json) -> str:
    return json.dumps(result, ensure_ascii=False, separators=(",", ":"))
