"""Trying an account out, for `talaria setup` and `talaria doctor`."""

from talaria.adapters.chat.email.account import Account
from talaria.adapters.chat.email.imap import Mailbox, open_mailbox
from talaria.adapters.chat.email.mime import Entity
from talaria.adapters.chat.email.smtp import logged_in
from talaria.adapters.chat.email.trust import server_name
from talaria.config.home import Home
from talaria.config.sections.email import EmailSettings
from talaria.core.clock import Clock
from talaria.core.errors import NeedsOperator
from talaria.core.markup import shortened


async def check(settings: EmailSettings, home: Home | None = None) -> str:
    """Log in to both servers and say so, or raise an error that gives the remedy."""
    account = Account(settings, Clock(), home)
    async with logged_in(account), open_mailbox(account) as mailbox:
        if not settings.authserv_id:
            raise await missing_authserv_id(mailbox)
        seen = await _newest_verdict(mailbox)
    differs = seen and seen != settings.authserv_id.strip().lower()
    warning = f"; the newest mail was checked by {seen}, not email.authserv_id" if differs else ""
    return f"{account.address} logs in to IMAP and SMTP{warning}"


async def newest_authserv_id(settings: EmailSettings, home: Home | None = None) -> str | None:
    """The name on the newest mail's verdict.

    On a server that writes none it could be a sender's forgery, so the operator must confirm it.
    """
    async with open_mailbox(Account(settings, Clock(), home)) as mailbox:
        return await _newest_verdict(mailbox)


async def missing_authserv_id(mailbox: Mailbox) -> NeedsOperator:
    seen = await _newest_verdict(mailbox)
    hint = (
        f"The newest mail names {seen}; use that if it is your provider's server."
        if seen
        else "Send the assistant a mail, and read the name off its Authentication-Results header."
    )
    return NeedsOperator(f"Set email.authserv_id, or no sender can be trusted. {hint}")


async def _newest_verdict(mailbox: Mailbox) -> str | None:
    uid = await mailbox.newest_uid()
    newest = await mailbox.fetch(uid, "HEADER") if uid else None
    name = server_name(Entity(newest.raw)) if newest else None
    return name and shortened(name, 100)
