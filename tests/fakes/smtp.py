"""aiosmtpd on a loopback port, and the mail that people send to the assistant."""

import asyncio
import base64
import email
import itertools
from dataclasses import dataclass
from email.message import EmailMessage
from email.policy import SMTP, default
from email.utils import formatdate, parseaddr
from functools import cached_property

from aiosmtpd import smtp

from tests.fakes.dovecot import PASSWORD

AUTHSERV_ID = "mx.example.net"
DROP = "drop"  # as a fault: take the mail, and hang up without saying so

_numbers = itertools.count()


def letter(text, *, sender="ann@example.org", subject="Re: Hello", files=(), **headers):
    """A mail as the operator's server stores it. A header given as None is left out."""
    domain = parseaddr(sender)[1].partition("@")[2]
    usual = {
        "Authentication_Results": f"{AUTHSERV_ID}; dmarc=pass header.from={domain}",
        "From": sender,
        "To": "assistant@example.net",
        "Subject": subject,
        "Date": formatdate(),
        "Message_ID": f"<{next(_numbers)}@example.org>",
    }
    body = EmailMessage(SMTP)
    body.set_content(text)
    for name, media_type, data in files:
        body.add_attachment(data, *media_type.split("/"), filename=name)
    lines = [f"{k.replace('_', '-')}: {v}\r\n" for k, v in (usual | headers).items() if v]
    return "".join(lines).encode() + body.as_bytes()


@dataclass
class Posted:
    recipients: list[str]
    raw: bytes
    encrypted: bool

    @cached_property
    def mail(self):
        return email.message_from_bytes(self.raw, policy=default)

    @cached_property
    def text(self):
        return self.mail.get_body(("plain",)).get_content().replace("\r\n", "\n").strip()


class FakeSmtp:
    """`faults` are the answers to the next mails; `options` go to aiosmtpd.

    With the context `tls`, it speaks TLS from the first byte.
    """

    def __init__(self, tls=None, **options):
        self._tls = tls
        self.posted = []
        self.faults = []
        self._options = options
        self._changed = asyncio.Condition()

    async def __aenter__(self):
        loop, scheme = asyncio.get_running_loop(), "smtps" if self._tls else "smtp"
        self._server = await loop.create_server(self._session, "127.0.0.1", 0, ssl=self._tls)
        self.url = f"{scheme}://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()

    async def wait_for(self, count):
        async with asyncio.timeout(30), self._changed:
            await self._changed.wait_for(lambda: len(self.posted) >= count)
        return self.posted[count - 1]

    def _session(self):
        return smtp.SMTP(
            self,
            hostname="smtp.example.net",
            auth_require_tls=False,
            authenticator=lambda *given: _verdict(given[-1].password == PASSWORD.encode()),
            **self._options,
        )

    async def auth_XOAUTH2(self, server, arguments):
        return _verdict(f"auth=Bearer {PASSWORD}\x01".encode() in base64.b64decode(arguments[1]))

    async def handle_DATA(self, server, session, envelope):
        fault = self.faults.pop(0) if self.faults else None
        if not session.authenticated:
            return "530 Log in first"
        if fault in (None, DROP):
            async with self._changed:
                encrypted = bool(server.transport.get_extra_info("ssl_object"))
                self.posted.append(Posted(envelope.rcpt_tos, envelope.content, encrypted))
                self._changed.notify_all()
        if fault == DROP:
            server.transport.abort()
        return fault or "250 OK"


def _verdict(success):
    return smtp.AuthResult(success=success, handled=False)
