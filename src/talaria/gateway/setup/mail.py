"""Connecting a mailbox, and learning which server's word on senders to trust."""

from functools import partial

from talaria.config.settings import Settings
from talaria.core.errors import TalariaError
from talaria.gateway.doctor.platforms import try_platform
from talaria.gateway.setup.editor import Changes
from talaria.gateway.setup.steps import Guide

_SERVERS = {
    "gmail.com": ("imaps://imap.gmail.com", "smtps://smtp.gmail.com"),
    "icloud.com": ("imaps://imap.mail.me.com", "smtp://smtp.mail.me.com"),
    "yahoo.com": ("imaps://imap.mail.yahoo.com", "smtps://smtp.mail.yahoo.com"),
}


async def add_email(guide: Guide) -> None:
    guide.console.say("Give the assistant a mailbox of its own, and make an app password for it.")
    if not (changes := await guide.obtain(partial(_ask, guide), partial(try_platform, "email"))):
        return
    guide.save(changes)
    if name := await _authserv_id(guide):
        guide.save({"email.authserv_id": name})
    else:
        guide.console.verdict("warning", "No mail is answered until this step is finished.")


def _ask(guide: Guide, now: Settings) -> Changes:
    account, question = now.email, "The assistant's address"
    if not (address := guide.value(question, "email.address", account.address or "", str.lower)):
        return {}
    domain = address.rpartition("@")[2]
    imap, smtp = _SERVERS.get(domain, (f"imaps://imap.{domain}", f"smtps://smtp.{domain}"))
    if account.address in (None, address):
        imap, smtp = account.imap_url or imap, account.smtp_url or smtp
    return {
        "email.address": address,
        "email.password": guide.secret("Password", account.password) or None,
        "email.imap_url": guide.value(
            "IMAP server", "email.imap_url", imap, partial(_with_scheme, "imap")
        ),
        "email.smtp_url": guide.value(
            "SMTP server", "email.smtp_url", smtp, partial(_with_scheme, "smtp")
        ),
    }


def _with_scheme(protocol: str, server: str) -> str:
    if "://" in server:
        return server
    return f"{protocol}{'' if server.endswith((':143', ':587', ':25')) else 's'}://{server}"


async def _authserv_id(guide: Guide) -> str | None:
    from talaria.adapters.chat.email.checks import newest_authserv_id

    console, account = guide.console, guide.editor.settings.email
    if account.authserv_id and console.confirm(
        f"Keep trusting {account.authserv_id} to check senders?", default=True
    ):
        return account.authserv_id
    console.say(
        "\nAnybody can forge a sender, so Talaria trusts only your mail server's verdict. To learn "
        f"that server's name, send a mail to {account.address} from an address elsewhere."
    )
    while True:
        console.ask("Press Enter once it has arrived")
        try:
            name = await newest_authserv_id(account, guide.editor.config.home)
        except TalariaError as error:
            console.verdict("failed", str(error))
        else:
            if name is None:
                console.verdict("failed", "There is no mail, or the newest bears no verdict.")
            # A server that writes no verdict leaves a forger's on top, so a person must look.
            elif console.confirm(
                f"The newest mail was checked by {name}. Is that your provider's?", default=False
            ):
                return name
        match console.choose({"Look again": "again", "Type the name": "type", "Leave it": "leave"}):
            case "type":
                return console.ask("The first word of Authentication-Results")
            case "leave":
                return None
