"""Brings conversations over, a few messages a transaction, each into its own audience."""

import asyncio
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal
from zoneinfo import ZoneInfo

from talaria.adapters.hermes.audiences import Audiences, Chat, Chats, Party
from talaria.adapters.hermes.destination import Destination
from talaria.adapters.hermes.outputs import as_talk
from talaria.adapters.hermes.source import Profile
from talaria.adapters.hermes.state import MessageRow, Talk
from talaria.adapters.hermes.transcript import Line, lines_of
from talaria.config.home import DEFAULT_PROFILE
from talaria.config.settings import PLATFORMS
from talaria.core.classes import serviceclass
from talaria.core.conversation.redaction import redacted
from talaria.core.conversation.titles import title_of
from talaria.core.learning.scans import mask_secrets
from talaria.core.markup import counted
from talaria.core.masking import Masker
from talaria.core.ports import Transaction
from talaria.core.store import conversations, imports, messages
from talaria.core.turn import Session

STEP_MESSAGES = 200
_KINDS: dict[str, Literal["job", "subagent"]] = {"cron": "job", "subagent": "subagent"}
_RESUMED_ON = ("telegram", "slack", "discord")

Rows = Callable[[], list[MessageRow]]
"""Reads a talk's messages, which may take a while."""


@serviceclass
class HistoryImport:
    to: Destination
    chats: Chats
    audiences: Audiences
    secrets: Collection[str]

    async def run(self, profile: Profile) -> None:
        unplaced: Counter[str] = Counter()
        talks = [(talk, self.chats.of_talk(talk)) for talk in profile.talks]
        latest = {c.place: t for t, c in talks if c and t.first.source in _RESUMED_ON}
        for talk, chat in talks:
            assert profile.history
            if chat is None:
                unplaced[talk.first.source] += 1
            else:
                rows = partial(profile.history.rows, talk)
                await self._bring(rows, talk, chat, latest=latest.get(chat.place) is talk)
        for source, number in unplaced.items():
            why = "Hermes no longer records whose they were"
            if source not in (*PLATFORMS, "cron"):
                why = f"Talaria does not serve it; `--owner {source}:ID` brings your own chats"
            self.to.tally.leave(f"{counted(number, 'conversation')} from {source}", why)

    async def bring_outputs(self, profile: Profile, zone: ZoneInfo) -> None:
        for job in profile.jobs:
            if (outputs := profile.outputs.get(job.id)) and (chat := self.chats.of_job(job)):
                talk, rows = as_talk(job, outputs, zone)
                await self._bring(rows.copy, talk, chat, latest=False)

    async def _bring(self, rows: Rows, talk: Talk, chat: Chat, *, latest: bool) -> None:
        key = self.to.key("session", talk.first.id)
        done = int(await self.to.receipt(self.to.db, key) or 0)
        known, fresh = await asyncio.to_thread(self._read, rows, done)
        if known or fresh:
            self.to.tally.count("conversation", new=not known)
            self.to.tally.count("message", known, new=False)
        for lines in _steps(fresh):
            async with self.to.step() as tx:
                if int(await self.to.receipt(tx, key) or 0) != done:
                    return  # another import is at work on it
                party = await self.audiences.party(tx, chat)
                session = self._session(key[:12], talk, chat, party, fresh)
                await _store(tx, session, [_attributed(line, talk, chat, party) for line in lines])
                done = lines[-1].row
                self.to.give_receipt(tx, key, str(done))
                if latest and done == fresh[-1].row:
                    await self._resume(tx, talk, chat, session)
            self.to.tally.count("message", len(lines))

    def _read(self, rows: Rows, done: int) -> tuple[int, list[Line]]:
        """How many lines are here already, and the others with their secrets taken out."""
        lines = lines_of(rows())
        fresh = [line for line in lines if line.row > done]
        clean = redacted([line.message for line in fresh], self.secrets)
        fresh = [replace(line, message=each) for line, each in zip(fresh, clean, strict=True)]
        return len(lines) - len(fresh), fresh

    def _session(
        self, id_: str, talk: Talk, chat: Chat, party: Party, lines: Sequence[Line]
    ) -> Session:
        title = mask_secrets(Masker(self.secrets)(talk.first.title)) or lines[0].message.text
        return Session(
            id_,
            self.to.profile,
            party.audience,
            chat.place.key,
            _KINDS.get(talk.first.source, "chat"),
            title=title_of(title) or "(untitled)",
            started_at=talk.first.started_at,
            active_at=max(line.message.sent_at for line in lines),
        )

    async def _resume(self, tx: Transaction, talk: Talk, chat: Chat, session: Session) -> None:
        """Not in a room, where Hermes kept a session for each speaker and we keep one for all."""
        under_way = talk.sessions[-1].ended_at is None and chat.place.chat and not chat.room
        ours = self.to.profile == DEFAULT_PROFILE  # another profile had a bot of its own
        if under_way and ours and await conversations.get(tx, chat.place.key) is None:
            conversations.make_current(tx, chat.place, session, session.active_at)


def _steps(lines: Sequence[Line]) -> Iterator[Sequence[Line]]:
    return (lines[at : at + STEP_MESSAGES] for at in range(0, len(lines), STEP_MESSAGES))


def _attributed(line: Line, talk: Talk, chat: Chat, party: Party) -> Line:
    """Hermes names no sender, so in a session that several people shared nobody is named."""
    first = talk.first
    alone = not chat.room or (first.user_id and first.session_key.endswith(f":{first.user_id}"))
    if line.message.role != "user" or first.source in _KINDS or not alone:
        return line
    person = party.person
    return replace(line, message=replace(line.message, person_id=person.id, author=person.name))


async def _store(tx: Transaction, session: Session, lines: Sequence[Line]) -> None:
    if (known := await conversations.session(tx, session.id)) is None:
        conversations.add_session(tx, session)
    else:
        conversations.touch(tx, known, session.title, max(known.active_at, session.active_at))
        conversations.revise(tx, session.id)
    for line in lines:
        stored = await messages.add(tx, session.id, line.message)
        if line.state != "live":
            messages.set_state(tx, [stored.id], line.state)
        if stored.role == "summary":
            imports.place_summary(tx, session.id, stored.id)
