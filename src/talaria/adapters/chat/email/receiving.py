"""Follows the folder, and hands each new mail to the gateway together with the place reached."""

import asyncio
import json
from dataclasses import asdict, replace

import structlog

from talaria.adapters.chat.email.account import Account
from talaria.adapters.chat.email.checks import missing_authserv_id
from talaria.adapters.chat.email.files import location
from talaria.adapters.chat.email.imap import Fetched, Mailbox, open_mailbox
from talaria.adapters.chat.email.mime import Entity
from talaria.adapters.chat.email.screening import Arrival, Ignored, Screening, key_of
from talaria.core.classes import valueclass
from talaria.core.clock import DAY, MINUTE, Clock
from talaria.core.errors import StoreUnavailable
from talaria.core.ports import ChatHost
from talaria.core.types import Cursor, Inbound

log = structlog.get_logger()

POLL_SECONDS = 30  # IDLE does not announce everything, and a dead connection says nothing
# A mail that the server cannot hand over holds up the rest for this many tries, and this long.
FETCH_TRIES = 4
FETCH_SECONDS = 15 * MINUTE


@valueclass
class Position:
    since: float  # the first start, or the arrival of the newest mail that was read
    validity: int | None = None
    uid: int = 0
    unsure_up_to: int = 0  # mail up to this UID was found in the folder, and may be old


class Receiver:
    def __init__(self, account: Account, screening: Screening, clock: Clock) -> None:
        self._account = account
        self._screening = screening
        self._clock = clock
        self._started_at = clock.now()
        self._cursor_name = f"{account.address}/{account.settings.folder}"
        self._failures: dict[str, list[float]] = {}

    async def run(self, host: ChatHost) -> None:
        position = await self._stored_position(host)
        async with open_mailbox(self._account) as mailbox:
            if position.validity != mailbox.validity:
                position = await _found_by_time(mailbox, position.since)
                await host.accept(self._cursor(position))
            if not self._account.settings.authserv_id:
                raise await missing_authserv_id(mailbox)  # new mail waits until it is set
            pause = 1.0
            while True:
                for uid in await mailbox.after(position.uid):
                    position = await self._take(mailbox, uid, position, host)
                    pause = 1.0  # news that came just as IDLE began can go unnoticed
                host.receiving()
                await mailbox.wait(self._clock, pause)
                pause = min(pause * 2, POLL_SECONDS)

    async def _stored_position(self, host: ChatHost) -> Position:
        """What came before the first start is not for the assistant, and all since then is."""
        if stored := (await host.cursors()).get(self._cursor_name):
            return Position(**json.loads(stored))
        position = Position(self._started_at)
        await host.accept(self._cursor(position))  # now, since the first login may well fail
        return position

    def _cursor(self, position: Position) -> Cursor:
        return Cursor(self._cursor_name, json.dumps(asdict(position)))

    async def _take(
        self, mailbox: Mailbox, uid: int, position: Position, host: ChatHost
    ) -> Position:
        position = replace(position, uid=uid)
        messages: list[Inbound] = []
        if fetched := await self._fetch(mailbox, uid):
            now = self._clock.now()
            at = min(fetched.arrived_at or now, now)
            head = await asyncio.to_thread(Entity, fetched.raw)
            # A move between servers can reset the times of arrival, but not the dates.
            old = at < position.since or (head.sent_at or now) < position.since - DAY
            if uid > position.unsure_up_to:
                position, old = replace(position, since=max(position.since, at)), False
            if not old:
                where = location(mailbox.validity, uid, head)
                cut = len(fetched.raw) > self._account.settings.max_mail_bytes
                messages = await self._screened(Arrival(head, key_of(head), where, at, cut), host)
        await host.accept(*messages, self._cursor(position))
        host.receiving()
        return position

    async def _fetch(self, mailbox: Mailbox, uid: int) -> Fetched | None:
        key, now = f"{mailbox.validity}.{uid}", self._clock.now()
        failures = self._failures.get(key, [])
        if len(failures) >= FETCH_TRIES and failures[-1] - failures[0] > FETCH_SECONDS:
            await self._screening.note_ignored(key, None, "the server would not hand it over", now)
            return None
        self._failures = {key: [*failures, now]}  # first, since a stalled fetch is cancelled
        fetched = await mailbox.fetch(uid)
        self._failures.clear()
        return fetched

    async def _screened(self, arrival: Arrival, host: ChatHost) -> list[Inbound]:
        try:
            return await self._screening.messages(arrival, {c.name for c in host.commands()})
        except Ignored as ignored:
            reason = str(ignored)
        except StoreUnavailable:
            raise
        except Exception:  # a mail's work ends here, and no mail may block those behind it
            log.exception("A mail could not be read", key=arrival.key)
            reason = "it could not be read"
        sender = arrival.head.author.address
        await self._screening.note_ignored(arrival.key, sender, reason, arrival.at)
        return []


async def _found_by_time(mailbox: Mailbox, since: float) -> Position:
    """For a folder that is new to us, or whose mail has been renumbered."""
    newest = await mailbox.newest_uid()
    first = await mailbox.first_since(since) or newest + 1
    return Position(since, mailbox.validity, first - 1, unsure_up_to=newest)
