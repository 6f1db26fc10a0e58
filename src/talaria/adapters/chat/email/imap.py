"""One IMAP connection. The folder is opened read-only, so no mail is ever marked or moved."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import UTC, date, datetime
from functools import partial
from typing import Any, TypeVar

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError, LoginError

from talaria.adapters.chat.email.account import TIMEOUT, Account
from talaria.adapters.chat.email.worker import Worker
from talaria.core.classes import valueclass
from talaria.core.clock import DAY, Clock
from talaria.core.errors import NeedsOperator

T = TypeVar("T")

_BATCH = 500  # UIDs in one command, which servers limit in length
# Words in a refused login that say that the trouble will pass.
_PASSING = ("unavailable", "temporar", "too many", "try again", "limit", "inuse", "serverbug")


@valueclass
class Fetched:
    raw: bytes
    arrived_at: float | None


@asynccontextmanager
async def open_mailbox(account: Account) -> AsyncIterator["Mailbox"]:
    mailbox = Mailbox(account)
    try:
        await mailbox.call(mailbox.connect, await account.secret())
        yield mailbox
    finally:
        mailbox.close()


class Mailbox:
    """IMAPClient blocks, so it gets a thread of its own."""

    validity: int  # UIDs mean something only while this stays the same

    def __init__(self, account: Account) -> None:
        self._account = account
        self._server = account.server("imap")
        self._thread = Worker("imap")
        self._client: Any = None
        self._idles = False

    async def call(self, function: Callable[..., T], *arguments: object) -> T:
        try:
            return await asyncio.wrap_future(self._thread.submit(partial(function, *arguments)))
        except (OSError, IMAPClientError) as error:
            raise self._server.failure(error) from error

    def connect(self, secret: str) -> None:
        server, account = self._server, self._account
        context = account.certificates if server.tls else None
        client = self._client = IMAPClient(
            server.host, server.port, ssl=server.tls, ssl_context=context, timeout=TIMEOUT
        )
        client.normalise_times = False
        client._imap.debug = 0  # or each mail is copied into two log lines, which stalls the loop
        if server.upgrades(offered=client.has_capability("STARTTLS")):
            client.starttls(account.certificates)
        self._log_in(secret)
        if client.has_capability("ID"):  # 163.com and 126.com open no folder without it
            client.id_({"name": "Talaria"})
        folder = account.settings.folder
        if folder.upper() != "INBOX" and not client.folder_exists(folder):
            raise NeedsOperator(f"The {server} has no folder {folder!r}; check email.folder.")
        self.validity = client.select_folder(folder, readonly=True)[b"UIDVALIDITY"]
        self._idles = client.has_capability("IDLE")

    async def newest_uid(self) -> int:
        return max(await self.search("UID", "*"), default=0)

    async def search(self, *criteria: str | date) -> list[int]:
        return sorted(await self.call(self._client.search, criteria))

    async def after(self, uid: int) -> list[int]:
        await self.call(self._client.noop)  # some servers show new mail only after this
        # `n:*` matches the newest mail even if that is below n.
        return [found for found in await self.search("UID", f"{uid + 1}:*") if found > uid]

    async def first_since(self, moment: float) -> int | None:
        """The first mail that arrived no earlier. IMAP searches by days, in a zone of its own."""
        recent = await self.search("SINCE", datetime.fromtimestamp(moment - 2 * DAY, UTC).date())
        for start in range(0, len(recent), _BATCH):
            batch = recent[start : start + _BATCH]
            found = await self.call(self._client.fetch, batch, ["INTERNALDATE"])
            if uids := [uid for uid, facts in found.items() if (_arrival(facts) or 0) >= moment]:
                return int(min(uids))
        return None

    async def fetch(self, uid: int, section: str = "") -> Fetched | None:
        """Up to one byte past the size limit, or None if the mail has been deleted."""
        body = f"BODY.PEEK[{section}]<0.{self._account.settings.max_mail_bytes + 1}>"
        facts = (await self.call(self._client.fetch, [uid], ["INTERNALDATE", body])).get(uid, {})
        raw = next((data for name, data in facts.items() if name.startswith(b"BODY[")), None)
        return Fetched(raw, _arrival(facts)) if raw else None

    async def wait(self, clock: Clock, seconds: float) -> None:
        """Until the server has something to say, or the time is up."""
        if not self._idles:
            await clock.sleep(seconds)
            return
        await self.call(self._client.idle)
        loop, news = asyncio.get_running_loop(), asyncio.Event()
        descriptor = self._client.socket().fileno()
        loop.add_reader(descriptor, news.set)
        try:
            await clock.wait(news, seconds)
        finally:
            loop.remove_reader(descriptor)
        await self.call(self._client.idle_done)

    def close(self) -> None:
        if self._client:
            with suppress(OSError):  # wakes the thread if it is waiting on the server
                socket.socket.shutdown(self._client.socket(), socket.SHUT_RDWR)
        self._thread.submit(lambda: self._client and self._client.shutdown())
        self._thread.finish()

    def _log_in(self, secret: str) -> None:
        client, username = self._client, self._account.username
        try:
            if self._account.uses_oauth:
                client.oauth2_login(username, secret)
            elif (username + secret).isascii():
                client.login(username, secret)
            else:
                client.plain_login(username, secret)
        except LoginError as error:
            hung_up = isinstance(error.__context__, IMAPClientAbortError)
            if hung_up or any(sign in str(error).lower() for sign in _PASSING):
                raise
            said = str(error).removeprefix("b").strip("'\"")
            raise self._account.refusal(self._server, said) from error


def _arrival(facts: Mapping[bytes, Any]) -> float | None:
    moment: datetime | None = facts.get(b"INTERNALDATE")
    return moment.timestamp() if moment else None
