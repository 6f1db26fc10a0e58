"""Email as a chat platform: one conversation for each thread with each person."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from talaria.adapters.chat.email.account import Account
from talaria.adapters.chat.email.composing import Parent, compose
from talaria.adapters.chat.email.files import Downloads
from talaria.adapters.chat.email.mime import ADDRESS
from talaria.adapters.chat.email.receiving import Receiver
from talaria.adapters.chat.email.screening import Screening
from talaria.adapters.chat.email.smtp import TooLarge, deliver
from talaria.core.clock import MINUTE, Clock
from talaria.core.errors import Refused
from talaria.core.markup import literal
from talaria.core.ports import ChatAdapter, ChatHost, ChatTraits
from talaria.core.store.email import EmailStore, MailRecord
from talaria.core.types import Attempt, Outgoing, Place, RemoteFile


class EmailAdapter(ChatAdapter[Outgoing]):
    platform = "email"
    traits = ChatTraits(
        quiet_limit=5 * MINUTE,  # one large mail can take that long on a slow line
        preview_interval=None,
        pairs_strangers=False,
        notices_ride=True,
    )

    def __init__(
        self,
        account: Account,
        store: EmailStore,
        admits: Callable[[str], Awaitable[bool]],
        clock: Clock,
    ) -> None:
        self._account = account
        self._store = store
        self._clock = clock
        self._receiver = Receiver(account, Screening(account.settings, store, admits), clock)
        self._downloads = Downloads(account)

    async def run(self, host: ChatHost) -> None:
        await self._receiver.run(host)

    def split(self, message: Outgoing) -> Sequence[Outgoing]:
        return [message] if message.text.strip() or message.files or message.buttons else []

    async def send(self, place: Place, piece: Outgoing, attempt: Attempt) -> str:
        if not ADDRESS.fullmatch(place.chat):
            raise Refused(f"{place.chat!r} is not an email address.")
        message_id = f"<{attempt.key}.talaria@{self._account.address.partition('@')[2]}>"
        parent = await self._parent(place, piece)
        # Recorded first: the answer to a mail that may have left must still find its thread.
        await self._store.record(
            MailRecord(
                message_id, place.chat, place.thread, message_id, "", False, self._clock.now()
            )
        )
        piece = _with_note(piece, parent.warning if parent else "")
        piece = _with_note(piece, "possible repeat" if attempt.repeat else "")
        try:
            await self._deliver(place, piece, parent, message_id)
        except TooLarge:
            if not piece.files:
                raise
            names = literal(", ".join(file.name for file in piece.files))
            piece = _with_note(replace(piece, files=()), f"Too large to send by mail: {names}")
            await self._deliver(place, piece, parent, message_id)
        return message_id

    async def download(self, file: RemoteFile, limit: int) -> bytes:
        return await self._downloads.download(file, limit)

    async def private_place(self, user_id: str) -> Place:
        return Place(self.platform, user_id.lower())

    async def _parent(self, place: Place, piece: Outgoing) -> Parent | None:
        """What answers nothing, such as a job's result, follows its thread's newest mail."""
        context = piece.reply_context
        if place.thread and not context:
            context = await self._store.reply_context(place.chat, place.thread)
        return Parent.loaded(context) if context else None

    async def _deliver(
        self, place: Place, piece: Outgoing, parent: Parent | None, message_id: str
    ) -> None:
        mail = await asyncio.to_thread(
            compose, self._account, place.chat, piece, parent, message_id, self._clock.now()
        )
        await deliver(self._account, place.chat, mail)


def _with_note(message: Outgoing, note: str) -> Outgoing:
    return replace(message, text=f"{message.text}\n\n({note})") if note else message
