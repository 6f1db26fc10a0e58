"""Histories in and out."""

import hashlib
import json
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import count

from talaria.core.conversation.titles import title_of
from talaria.core.knowledge.recall.importing import Record
from talaria.core.learning.scans import mask_secrets
from talaria.core.parts import Message, Outside, Text
from talaria.core.ports import Database
from talaria.core.store import conversations, history, messages
from talaria.core.store.history import Listed, Traced
from talaria.core.turn import Session
from talaria.core.types import Json, Scope

IMPORT_STEP = 200  # messages in one transaction, so that a running gateway still gets to write
EXPORT_PAGE = 200
_SPEAKERS = {"assistant": "gpt", "tool": "tool"}


async def import_records(db: Database, scope: Scope, records: Sequence[Record]) -> int:
    """Add those that are new, and count them. An import that is cut short can be run again."""
    grouped: dict[str, list[Record]] = defaultdict(list)
    for record in sorted(records, key=lambda record: record.sent_at):
        if record.text:
            grouped[record.conversation].append(record)
    added = 0
    for talk in grouped.values():
        session = _session(scope, talk)
        for start in range(0, len(talk), IMPORT_STEP):
            added += await _add(db, scope, session, talk[start : start + IMPORT_STEP])
    return added


def _session(scope: Scope, talk: Sequence[Record]) -> Session:
    name = talk[0].conversation
    digest = hashlib.sha256(f"{scope.profile}\n{scope.audience}\n{name}".encode()).hexdigest()
    title = title_of(mask_secrets(talk[0].text))
    session = Session(digest[:16], scope.profile, scope.audience, name, "import", title=title)
    return replace(session, started_at=talk[0].sent_at, active_at=talk[-1].sent_at)


async def _add(db: Database, scope: Scope, session: Session, records: Sequence[Record]) -> int:
    async with db.transaction() as tx:
        if (known := await conversations.session(tx, session.id)) is None:
            conversations.add_session(tx, session)
        elif known.active_at < session.active_at:
            conversations.touch(tx, known, known.title, session.active_at)
        held = await history.imported(tx, scope, session.id, [record.id for record in records])
        new = [record for record in records if not _is_among(record, held)]
        for record in new:
            message = Message(
                "assistant" if record.author.lower() == "assistant" else "user",
                (Text(mask_secrets(record.text)),),
                author=record.author,
                sent_at=record.sent_at,
            )
            await messages.add(tx, session.id, message, record.id)
    return len(new)


def _is_among(record: Record, held: Mapping[str, Sequence[tuple[float, str]]]) -> bool:
    """Files from two sources may use one id, so its time or its words have to agree too."""
    text = mask_secrets(record.text)
    return any(at == record.sent_at or words == text for at, words in held.get(record.id, ()))


Format = Callable[[Listed, Sequence[Traced]], Iterator[Json]]


async def export(
    db: Database, scope: Scope, form: Format, keep: Callable[[Traced], bool]
) -> AsyncIterator[Json]:
    """Every conversation that the scope may read, the latest first."""
    for offset in count(0, EXPORT_PAGE):
        page = await history.recent(db.bulk, scope, EXPORT_PAGE, offset, automatic=True)
        if not page:
            return
        for session in page:
            if kept := list(filter(keep, await history.trace(db.bulk, scope, session.id))):
                for line in form(session, kept):
                    yield line


def as_messages(session: Listed, trace: Sequence[Traced]) -> Iterator[Json]:
    """A line for each message, which `sessions import` takes back."""
    for traced in trace:
        message = traced.message
        extras = {
            "outcome": traced.outcome,
            "verdict": traced.verdict,
            "tool_calls": [_call(call.name, call.arguments) for call in message.calls],
            "tool_results": [_result(result.name, result.text) for result in message.results],
        }
        yield {
            "conversation": session.conversation if session.kind == "import" else session.id,
            "id": traced.public_id,
            "author": message.author or message.role,
            "time": datetime.fromtimestamp(message.sent_at, UTC).isoformat(),
            "text": mask_secrets(message.text),
            "role": message.role,
        } | {name: value for name, value in extras.items() if value}


def as_sharegpt(session: Listed, trace: Sequence[Traced]) -> Iterator[Json]:
    """One line for it all. Trainers want speakers to alternate, so runs are joined."""
    turns: list[dict[str, str]] = []
    for message in (traced.message for traced in trace):
        speaker, value = _SPEAKERS.get(message.role, "human"), _value(message)
        if value and turns and turns[-1]["from"] == speaker:
            turns[-1]["value"] += f"\n\n{value}"
        elif value:
            turns.append({"from": speaker, "value": value})
    last = trace[-1]
    if turns:
        yield {
            "id": session.id,
            "conversations": turns,
            "outcome": last.outcome or None,
            "verdict": last.verdict or None,
        }


def _value(message: Message) -> str:
    given = [part.text for part in message.parts if isinstance(part, Outside)]
    pieces = [
        *map(mask_secrets, (*given, message.text)),
        *(_tagged("tool_call", _call(call.name, call.arguments)) for call in message.calls),
        *(
            _tagged("tool_response", _result(result.name, result.text))
            for result in message.results
        ),
    ]
    return "\n".join(filter(None, pieces))


def _tagged(tag: str, content: Json) -> str:
    body = json.dumps(content, ensure_ascii=False).replace("</", r"<\/")  # it cannot close the tag
    return f"<{tag}>\n{body}\n</{tag}>"


def _call(name: str, arguments: str) -> Json:
    masked = mask_secrets(arguments)
    try:
        return {"name": name, "arguments": _masked(json.loads(masked))}
    except (ValueError, RecursionError):
        return {"name": name, "arguments": masked}


def _masked(value: object) -> object:
    """JSON's escapes can hide a secret, as in a key with line breaks."""
    if isinstance(value, dict):
        return {name: _masked(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_masked(item) for item in value]
    return mask_secrets(value) if isinstance(value, str) else value


def _result(name: str, text: str) -> Json:
    return {"name": name, "content": mask_secrets(text)}
