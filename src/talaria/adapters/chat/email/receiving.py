"""Follows the folder, and hands each new mail to the gateway together with the place reached."""

import asyncio
import json
from collections import Counter
from dataclasses import asdict, dataclass, replace

import structlog

from talaria.adapters.chat.email.account import Account
from talaria.adapters.chat.email.checks import missing_authserv_id
from talaria.adapters.chat.email.files import location
from talaria.adapters.chat.email.imap import Listed, Mailbox, open_mailbox
from talaria.adapters.chat.email.mime import Entity
from talaria.adapters.chat.email.screening import Arrival, Ignored, Screening, key_of
from talaria.core.clock import DAY, Clock
from talaria.core.errors import StoreUnavailable, TryLater
from talaria.core.ports import ChatHost
from talaria.core.types import Cursor, Inbound

log = structlog.get_logger()

POLL_SECONDS = 30  # IDLE does not announce everything, and a dead connection says nothing
MAX_FETCH_TRIES = 5  # then a mail that the server cannot hand over stops holding up the rest


@dataclass(frozen=True, slots=True)
class Position:
    validity: int
    uid: int
    since: float  # when the newest mail that was read arrived
    unsure_up_to: int = 0  # after a renumbering, mail up to this UID may be old

    @property
    def cursor(self) -> Cursor:
        return Cursor("position", json.dumps(asdict(self)))


class Receiver:
    def __init__(self, account: Account, screening: Screening, clock: Clock) -> None:
        self._account = account
        self._screening = screening
        self._clock = clock
        self._failures: Counter[int] = Counter()

    async def run(self, host: ChatHost) -> None:
        async with open_mailbox(self._account) as mailbox:
            position = await self._starting_position(mailbox, host)
            if not self._account.settings.authserv_id:
                raise await missing_authserv_id(mailbox)  # new mail waits until it is set
            pause = 1.0
            while True:
                async for listed in mailbox.after(position.uid):
                    position = await self._take(mailbox, listed, position, host)
                    pause = 1.0  # news that came just as IDLE began can go unnoticed
                host.receiving()
                await mailbox.wait(self._clock, pause)
                pause = min(pause * 2, POLL_SECONDS)

    async def _starting_position(self, mailbox: Mailbox, host: ChatHost) -> Position:
        stored = (await host.cursors()).get("position")
        position = Position(**json.loads(stored)) if stored else None
        if position and position.validity == mailbox.validity:
            return position
        newest = await mailbox.newest_uid()
        if position:
            position = Position(mailbox.validity, 0, position.since, unsure_up_to=newest)
        else:  # what was there before the first start is not for the assistant
            position = Position(mailbox.validity, newest, self._clock.now())
        await host.accept(position.cursor)
        return position

    async def _take(
        self, mailbox: Mailbox, listed: Listed, position: Position, host: ChatHost
    ) -> Position:
        unsure = listed.uid <= position.unsure_up_to
        if unsure and listed.arrived_at < position.since:
            return replace(position, uid=listed.uid)
        now = self._clock.now()
        at = min(listed.arrived_at or now, now)
        messages: list[Inbound] = []
        if raw := await self._fetch(mailbox, listed, at):
            head = await asyncio.to_thread(Entity, raw)
            # A move between servers can reset the times of arrival, but not the dates.
            if not unsure or (head.sent_at or now) > position.since - DAY:
                where = location(mailbox.validity, listed.uid, head)
                cut = listed.size > self._account.settings.max_mail_bytes
                messages = await self._screened(Arrival(head, key_of(head), where, at, cut), host)
        since = position.since if unsure else max(position.since, at)
        position = replace(position, uid=listed.uid, since=since)
        await host.accept(*messages, position.cursor)
        host.receiving()
        return position

    async def _fetch(self, mailbox: Mailbox, listed: Listed, at: float) -> bytes | None:
        if self._failures[listed.uid] >= MAX_FETCH_TRIES:
            key, reason = f"{mailbox.validity}.{listed.uid}", "the server would not hand it over"
            await self._screening.note_ignored(key, None, reason, at)
            return None
        try:
            return await mailbox.fetch(listed.uid)
        except TryLater:
            self._failures[listed.uid] += 1
            raise

    async def _screened(self, arrival: Arrival, host: ChatHost) -> list[Inbound]:
        try:
            return await self._screening.messages(arrival, {c.name for c in host.commands()})
        except Ignored as ignored:
            reason = str(ignored)
        except StoreUnavailable:
            raise
        except Exception:  # a mail's work ends here, and no mail may block those behind it
            log.exception("mail_unreadable", key=arrival.key)
            reason = "it could not be read"
        sender = arrival.head.author.address
        await self._screening.note_ignored(arrival.key, sender, reason, arrival.at)
        return []
