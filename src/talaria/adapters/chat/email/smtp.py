"""Handing a mail to the SMTP server."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from io import BytesIO
from typing import cast

import aiosmtplib
from aiosmtplib.protocol import SMTPProtocol

from talaria.adapters.chat.email.account import TIMEOUT, Account, Server
from talaria.core.clock import MINUTE
from talaria.core.errors import Refused, TalariaError, TryLater, Uncertain
from talaria.core.markup import shortened

_GOODBYE_SECONDS = 2
_VERDICT_SECONDS = 4 * MINUTE  # for a large mail to travel, and be scanned
_PIECE_BYTES = 64 << 10
_BACKLOG_BYTES = 1 << 20


class TooLarge(Refused):
    """The server takes no mail of this size."""


@asynccontextmanager
async def logged_in(account: Account) -> AsyncIterator[aiosmtplib.SMTP]:
    server = account.server("smtp")
    client = aiosmtplib.SMTP(
        hostname=server.host,
        port=server.port,
        use_tls=server.tls,
        start_tls=False,
        tls_context=await asyncio.to_thread(lambda: account.certificates),
        local_hostname=account.address.partition("@")[2],  # this machine's name stays private
        timeout=TIMEOUT,
    )
    try:
        await client.connect()
        await client.ehlo()
        if server.upgrades(offered=client.supports_extension("starttls")):
            await client.starttls()
            await client.ehlo()
        if client.supports_extension("auth"):  # a local relay asks for none
            log_in = client.auth_xoauth2 if account.uses_oauth else client.login
            await log_in(account.username, await account.secret())
        yield client
        with suppress(aiosmtplib.SMTPException, OSError):
            await client.quit(timeout=_GOODBYE_SECONDS)
    except aiosmtplib.SMTPResponseException as error:
        raise _refusal(error, account, server) from error
    except (aiosmtplib.SMTPException, OSError) as error:
        raise server.failure(error) from error
    finally:
        client.close()


async def deliver(account: Account, recipient: str, mail: bytes) -> None:
    """The recipient is given apart from the headers, and is the only one."""
    async with logged_in(account) as client:
        limit = client.esmtp_extensions.get("size", "")
        if limit.isdecimal() and 0 < int(limit) < len(mail):
            raise TooLarge(f"The mail server takes at most {int(limit):,} bytes.")
        international = [] if recipient.isascii() else ["SMTPUTF8"]
        await client.mail(account.address, options=international)
        await client.rcpt(recipient, encoding="utf-8")
        try:
            await _transmit(client, mail)
        except OSError as error:  # which includes timeouts and disconnections
            raise Uncertain("The mail server did not confirm the mail.") from error


async def _transmit(client: aiosmtplib.SMTP, mail: bytes) -> None:
    """In place of `client.data`, which escapes a whole mail in one call that holds the GIL."""
    _expect(await client.execute_command(b"DATA"), aiosmtplib.SMTPStatus.start_input)
    if (protocol := client.protocol) is None:
        raise aiosmtplib.SMTPServerDisconnected("Connection lost")
    writing = asyncio.create_task(_write(protocol, mail), name="smtp data")
    try:  # a server may refuse before the end
        verdict = await protocol.read_response(timeout=_VERDICT_SECONDS)
    finally:
        writing.cancel()
    _expect(verdict, aiosmtplib.SMTPStatus.completed)


async def _write(protocol: SMTPProtocol, mail: bytes) -> None:
    source = BytesIO(mail)
    with suppress(aiosmtplib.SMTPServerDisconnected):  # the wait for the verdict reports it
        while piece := source.read(_PIECE_BYTES) + source.readline():
            lines = (b"." + line if line.startswith(b".") else line for line in piece.splitlines())
            protocol.write(b"\r\n".join(lines) + b"\r\n")
            await asyncio.sleep(0)
            while _is_behind(protocol):  # noqa: ASYNC110 - the library has no public `drain`
                await asyncio.sleep(0.01)
        protocol.write(b".\r\n")


def _is_behind(protocol: SMTPProtocol) -> bool:
    transport = cast("asyncio.WriteTransport", protocol.transport)
    return protocol.is_connected and transport.get_write_buffer_size() > _BACKLOG_BYTES


def _expect(response: aiosmtplib.SMTPResponse, code: int) -> None:
    if response.code != code:
        raise aiosmtplib.SMTPDataError(response.code, response.message)


def _refusal(
    error: aiosmtplib.SMTPResponseException, account: Account, server: Server
) -> TalariaError:
    said = shortened(f"{error.code} {error.message}", 200)
    if error.code < 500 or "5.4.5" in error.message:  # Gmail's daily quota
        return TryLater(f"The {server} put it off: {said}")
    if isinstance(error, aiosmtplib.SMTPAuthenticationError) or error.code == 530:
        return account.refusal(server, said)
    return (TooLarge if error.code == 552 else Refused)(f"The {server} refused it: {said}")
