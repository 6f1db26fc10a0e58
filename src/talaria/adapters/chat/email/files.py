"""Attachments stay on the mail server until their message is committed, and are fetched then."""

import asyncio
import json

from talaria.adapters.chat.email.account import Account
from talaria.adapters.chat.email.imap import open_mailbox
from talaria.adapters.chat.email.mime import Entity
from talaria.adapters.chat.email.parsing import Mail, read_mail
from talaria.core.errors import Refused
from talaria.core.types import RemoteFile

KEEP_SECONDS = 60  # a mail is kept this long, so that it is fetched once for all its files


def location(validity: int, uid: int, head: Entity) -> str:
    return json.dumps([validity, uid, "".join(head.ids("Message-ID")[:1])])


def remote_files(mail: Mail, where: str, *, cut: bool) -> tuple[RemoteFile, ...]:
    """A file that is known to be unreadable carries the reason, which its download raises."""
    files = [
        RemoteFile(file.name, file.part.media_type, json.dumps([where, index, file.problem]))
        for index, file in enumerate(mail.attachments[:-1] if cut else mail.attachments)
        if file.wanted
    ]
    if cut:
        handle = json.dumps([where, 0, "The mail is larger than email.max_mail_bytes."])
        files.append(RemoteFile("the rest of the mail", "application/octet-stream", handle))
    return tuple(files)


class Downloads:
    def __init__(self, account: Account) -> None:
        self._account = account
        self._one_at_a_time = asyncio.Lock()  # providers allow only a few connections
        self._kept: dict[str, Mail] = {}

    async def download(self, file: RemoteFile, limit: int) -> bytes:
        where, index, problem = json.loads(file.handle)
        if problem:
            raise Refused(problem)
        async with self._one_at_a_time:
            if not (mail := self._kept.get(where)):
                raw = await self._fetch(*json.loads(where))
                mail = await asyncio.to_thread(lambda: read_mail(Entity(raw)))
                self._kept.clear()
                self._kept[where] = mail
                asyncio.get_running_loop().call_later(KEEP_SECONDS, self._kept.pop, where, None)
        if index >= len(mail.attachments):
            raise Refused("The mail no longer holds it.")
        data: bytes = await asyncio.to_thread(mail.attachments[index].part.content)
        if len(data) > limit:
            raise Refused(f"It is larger than {limit / 2**20:.3g} MB.")
        return data

    async def _fetch(self, validity: int, uid: int, message_id: str) -> bytes:
        async with open_mailbox(self._account) as mailbox:
            uids = [uid] if mailbox.validity == validity else []
            if not uids and message_id:
                uids = await mailbox.search("HEADER", "Message-ID", message_id)
            fetched = await mailbox.fetch(uids[0]) if uids else None
        if not fetched:
            raise Refused("The mail is no longer in the mailbox.")
        return fetched.raw
