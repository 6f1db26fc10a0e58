"""Hermes's `state.db`, read from a private copy: even a reader writes beside a WAL database."""

import json
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import Json, ValidationError

from talaria.adapters.hermes.records import Origin, Record, Seconds, Words, fault_in
from talaria.core.classes import valueclass
from talaria.core.errors import Invalid

COPY_TRIES = 5


class SessionRow(Origin):
    id: Words
    source: Words
    session_key: str = ""
    display_name: Words = ""
    origin_json: Json[Origin] | None = None
    title: Words = ""
    parent_session_id: str = ""
    started_at: Seconds
    ended_at: Seconds | None = None
    end_reason: str = ""

    @property
    def origin(self) -> Origin:
        """The columns, filled out by the JSON that older versions kept in their place."""
        columns = self.model_dump(include=set(Origin.model_fields), exclude_defaults=True)
        older = self.origin_json.model_dump(exclude_defaults=True) if self.origin_json else {}
        return Origin(
            **{"chat_name": self.display_name, **older, **columns, "platform": self.source}
        )


class Function(Record):
    name: Words = ""
    arguments: Words | dict[str, object] = "{}"

    @property
    def written(self) -> str:
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


class Call(Record):
    id: Words = ""
    function: Function = Function()


class MessageRow(Record):
    id: int
    role: str
    content: str = ""
    tool_calls: Json[tuple[Call, ...] | None] = None
    tool_call_id: Words = ""
    tool_name: Words = ""
    timestamp: Seconds
    observed: bool = False
    active: bool = True
    compacted: bool = False


@dataclass
class Talk:
    """A session, with those that compression began in its place."""

    sessions: list[SessionRow]
    parent: "Talk | None" = field(default=None, repr=False)

    @property
    def first(self) -> SessionRow:
        return self.sessions[0]


@valueclass
class History:
    source: Path
    copy: Path

    @classmethod
    def copied(cls, source: Path, folder: Path) -> "History":
        folder.mkdir()
        _copy(source, folder)
        history = cls(source, folder / source.name)
        with history._reading() as db:
            for table in ("sessions", "messages"):
                verdict = db.execute(f"PRAGMA integrity_check({table})").fetchone()[0]
                if verdict != "ok":
                    raise sqlite3.DatabaseError(verdict.splitlines()[-1])
        return history

    def talks(self) -> list[Talk]:
        """The oldest first."""
        with self._reading() as db:
            found = db.execute("SELECT * FROM sessions ORDER BY started_at, id")
            sessions = [SessionRow.model_validate(row) for row in map(_filled, found)]
        talks: list[Talk] = []
        holders: dict[str, Talk] = {}
        for session in sessions:
            parent = holders.get(session.parent_session_id)
            if parent and _continues(session, parent.sessions[-1]):
                parent.sessions.append(session)
                holders[session.id] = parent
            else:
                holders[session.id] = Talk([session], parent)
                talks.append(holders[session.id])
        return talks

    def rows(self, talk: Talk) -> list[MessageRow]:
        rows = []
        with self._reading() as db:
            for session in talk.sessions:
                sql = "SELECT * FROM messages WHERE session_id = ? ORDER BY id"
                for fields in map(_filled, db.execute(sql, (session.id,))):
                    if session is not talk.sessions[-1] and fields.get("active", True):
                        fields |= {"active": False, "compacted": True}
                    rows.append(MessageRow.model_validate(fields))
        return rows

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.copy)) as db:
                db.row_factory = sqlite3.Row
                db.text_factory = lambda data: data.decode(errors="replace")
                yield db
        except sqlite3.Error as error:
            raise Invalid(f"{self.source} is damaged ({error})") from None
        except ValidationError as error:
            raise Invalid(f"{self.source} has a damaged row ({fault_in(error)})") from None


def _filled(row: sqlite3.Row) -> dict[str, object]:
    return {name: value for name, value in dict(row).items() if value != ""}


def _continues(session: SessionRow, last: SessionRow) -> bool:
    compressed = last.id == session.parent_session_id and last.end_reason == "compression"
    return compressed and session.source == last.source


def _copy(source: Path, folder: Path) -> None:
    """With its log, which holds the latest messages; and again if Hermes wrote meanwhile."""
    files = [source.with_name(source.name + suffix) for suffix in ("", "-wal", "-journal")]
    for _ in range(COPY_TRIES):
        before = _stamps(files)
        for file in files:
            try:
                shutil.copyfile(file, folder / file.name)
            except FileNotFoundError:
                (folder / file.name).unlink(missing_ok=True)
        if _stamps(files) == before:
            return
    raise Invalid(f"{source} keeps changing; stop Hermes first")


def _stamps(files: list[Path]) -> list[tuple[int, int]]:
    return [
        (status.st_mtime_ns, status.st_size) for status in (f.stat() for f in files if f.exists())
    ]
