"""Decides what becomes of each mail: it is answered, filed, or ignored for a stated reason."""

import asyncio
import hashlib
import re
from collections.abc import Awaitable, Callable, Collection
from dataclasses import replace

import structlog

from talaria.adapters.chat.email import wording
from talaria.adapters.chat.email.automatic import automatic_kind
from talaria.adapters.chat.email.composing import MAX_REFERENCES, MAX_SUBJECT_CHARS, Parent
from talaria.adapters.chat.email.files import remote_files
from talaria.adapters.chat.email.mime import Entity
from talaria.adapters.chat.email.parsing import read_mail
from talaria.adapters.chat.email.trust import doubt
from talaria.config.sections.email import EmailSettings
from talaria.core.classes import valueclass
from talaria.core.clock import HOUR
from talaria.core.markup import shortened
from talaria.core.store.email import SECRET_CHARS, EmailStore, IgnoredMail, MailRecord
from talaria.core.types import Inbound, Place, Said, Sender, person_audience

log = structlog.get_logger()

HOURS_A_DAY = 4  # a day's cap is this many hours' worth, which ends a slow loop too

_DELIVERY_HEADERS = ("Delivered-To", "X-Original-To", "Envelope-To", "X-Forwarded-To")
_OTHER_RECIPIENTS = ("X-Delivered-To", "Resent-To", "Received", "To", "Cc")
_LAST_ANSWER = (
    "This is the most mail that I answer in a short time, in case two programs are writing to "
    "each other. More may be ignored; if so, send it again in an hour."
)


class Ignored(Exception):
    """The reason, as status shows it. It holds nothing from the mail."""


@valueclass
class Arrival:
    head: Entity
    key: str
    location: str  # where to fetch it again
    at: float
    cut: bool  # it is past the size limit, and only its start was fetched


def key_of(head: Entity) -> str:
    """The same for a mail that is delivered twice, and beyond another sender's power to claim."""
    facts = "\n".join(head[name] for name in ("From", "Message-ID", "Date", "Subject"))
    content = b"" if head["Message-ID"] else head["Received"].encode() + head.body
    return hashlib.sha256(facts.encode() + content).hexdigest()[:32]


def secret_address(address: str, secret: str) -> str:
    local, _, domain = address.partition("@")
    return f"{local.partition('+')[0]}+{secret}@{domain}"


class Screening:
    def __init__(
        self, settings: EmailSettings, store: EmailStore, admits: Callable[[str], Awaitable[bool]]
    ) -> None:
        self._settings = settings
        self._store = store
        self._admits = admits
        template = re.escape(secret_address(settings.address or "", "SECRET"))
        self._secret = re.compile(template.replace("SECRET", f"([0-9a-f]{{{SECRET_CHARS}}})"))

    async def messages(self, arrival: Arrival, commands: Collection[str]) -> list[Inbound]:
        """What the core should be given, or `Ignored`."""
        head = arrival.head
        if head.author.address == self._settings.address:
            raise Ignored("it is the assistant's own mail")
        recipients = " ".join(head.every(*_DELIVERY_HEADERS, *_OTHER_RECIPIENTS)).lower()
        if secret := self._secret.search(recipients):
            return [await self._filed(arrival, secret[1])]
        if kind := automatic_kind(head):
            raise Ignored(f"it is {kind}")
        if reason := await asyncio.to_thread(doubt, head, self._settings.authserv_id or ""):
            raise Ignored(reason)
        assert head.author.address
        if not await self._admits(head.author.address):
            raise Ignored("the sender is not in email.allow")
        return await self._addressed(arrival, head.author.address, commands)

    async def note_ignored(self, key: str, sender: str | None, reason: str, at: float) -> None:
        ignored = IgnoredMail(shortened(sender or "an unknown sender", 100), reason, at)
        log.info("A mail was ignored", sender=ignored.sender, reason=reason)
        await self._store.ignore(key, ignored)

    async def _filed(self, arrival: Arrival, secret: str) -> Inbound:
        person_id = await self._store.holder_of(secret)
        if not person_id:
            raise Ignored("it came to a forwarding address that is no longer in use")
        key = f"{arrival.key}.{person_id}"  # two people may forward the same newsletter
        record = MailRecord(key, person_audience(person_id), key, "", "", True, arrival.at)
        await self._room_left(record)
        mail = await asyncio.to_thread(read_mail, arrival.head)
        await self._store.record(record)
        return Inbound(
            key,
            Place("email", "filed"),
            Sender(person_id, ""),
            "",
            arrival.at,
            forwarded=wording.as_filed(mail),
            files=remote_files(mail, arrival.location, cut=arrival.cut),
            filed=True,
        )

    async def _addressed(
        self, arrival: Arrival, address: str, commands: Collection[str]
    ) -> list[Inbound]:
        head = arrival.head
        own_id, ancestors = head.ids("Message-ID")[:1], _ancestors(head)
        known = await self._store.threads_of(address, ancestors)
        root = next(iter(ancestors + own_id), arrival.key).strip("<>")
        thread = next((known[id_] for id_ in reversed(ancestors) if id_ in known), root)
        record = MailRecord(arrival.key, address, thread, "".join(own_id), "", True, arrival.at)
        warning = _LAST_ANSWER if await self._room_left(record) == 1 else ""
        parent = Parent(head.subject[:MAX_SUBJECT_CHARS], (*ancestors, *own_id))
        mail = await asyncio.to_thread(read_mail, head)
        texts = wording.requests(mail, commands, opens_thread=not ancestors)
        others = [wording.as_said(forward) for forward in mail.forwarded]
        # The history under a reply is dropped only when the transcript holds it already.
        repeats_history = ancestors and ancestors[-1] in known and not mail.body.interleaved
        if mail.body.quoted and not repeats_history:
            others.append(Said("text quoted in the mail", mail.body.quoted))
        files = remote_files(mail, arrival.location, cut=arrival.cut)
        if not (any(texts) or others or files):
            raise Ignored("it holds nothing new")
        await self._store.record(replace(record, reply_context=parent.dumped()))
        return [
            Inbound(
                f"{arrival.key}.{number}",
                Place("email", address, thread),
                Sender(address, shortened(head.author.name or address, 100)),
                text,
                arrival.at,
                message_id=record.message_id or arrival.key,
                forwarded=tuple(others),
                files=files,
                reply_context=replace(parent, warning=warning).dumped(),
            )
            for number, text in enumerate(texts)
        ]

    async def _room_left(self, mail: MailRecord) -> int:
        """How many more, this one included. Time of arrival counts, so a backlog is no loop."""
        earlier = await self._store.day_before(mail)
        in_thread = [at for thread, at in earlier if thread == mail.thread]
        rooms = []
        for name, cap, times in (
            ("thread", self._settings.mails_per_thread, in_thread),
            ("sender", self._settings.mails_per_sender, [at for _, at in earlier]),
        ):
            this_hour = sum(at > mail.at - HOUR for at in times)
            rooms.append(min(cap - this_hour, cap * HOURS_A_DAY - len(times)))
            if rooms[-1] <= 0:
                raise Ignored(f"it may be a loop, being past email.mails_per_{name}")
        return min(rooms)


def _ancestors(head: Entity) -> list[str]:
    """Oldest first. Of a very long chain, the root and the newest are kept."""
    parent = head.ids("In-Reply-To")[:1]
    chain = [id_ for id_ in dict.fromkeys(head.ids("References")) if id_ not in parent] + parent
    room = MAX_REFERENCES - 2  # beside the root and the mail's own id
    return chain[:1] + chain[1:][-room:]
