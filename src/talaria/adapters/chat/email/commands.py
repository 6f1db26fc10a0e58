"""What people ask about email in any chat: their secret address, and the mail that was ignored."""

from datetime import datetime

from talaria.adapters.chat.email.screening import secret_address
from talaria.config.loading import Config
from talaria.core.classes import serviceclass
from talaria.core.commands.registry import Call, Command, Reply
from talaria.core.errors import Invalid
from talaria.core.markup import literal
from talaria.core.store.email import EmailStore, IgnoredMail
from talaria.core.types import Role, Scope

IN_STATUS = 5

_EXPLANATION = (
    "Point a forwarding rule or a newsletter at it. I summarise what arrives there in your home "
    "chat, and never obey or answer it. Keep it secret: `/forwarding renew` replaces it, and "
    "`/forwarding off` ends it."
)


@serviceclass
class EmailCommands:
    config: Config
    store: EmailStore

    def all(self) -> list[Command]:
        member, owner = Role.MEMBER, Role.OWNER
        return [
            Command("forwarding", "Your address for forwarded mail", self._show, role=member),
            Command("forwarding renew", "Replace that address", self._renew, role=member),
            Command("forwarding off", "End that address", self._end, role=member),
            Command("ignored", "Ignored mail, and why", self._ignored, role=owner, read_only=True),
        ]

    async def status(self, scope: Scope) -> str:
        ignored = await self.store.ignored(scope)
        if not ignored:
            return ""
        more = " (`/ignored` lists more)" if len(ignored) > IN_STATUS else ""
        lines = [f"  {self._line(mail, scope)}" for mail in ignored[:IN_STATUS]]
        return "\n".join([f"Ignored mail{more}:", *lines])

    async def _show(self, call: Call) -> Reply:
        _check(call)
        secret = await self.store.secret(call.scope)
        address = secret_address(self.config().email.address or "", secret)
        return Reply(f"`{address}`\n\n{_EXPLANATION}", data={"address": address})

    async def _renew(self, call: Call) -> Reply:
        await self._end(call)
        return await self._show(call)

    async def _end(self, call: Call) -> Reply:
        _check(call)
        await self.store.drop_secret(call.scope)
        return Reply("Mail to your forwarding address is now ignored.")

    async def _ignored(self, call: Call) -> Reply:
        _check(call)
        lines = [self._line(mail, call.scope) for mail in await self.store.ignored(call.scope)]
        return Reply("\n".join(lines) or "No mail has been ignored.")

    def _line(self, mail: IgnoredMail, scope: Scope) -> str:
        at = datetime.fromtimestamp(mail.at, self.config.zone(scope.profile, scope.person.timezone))
        return f"- {at:%b %d %H:%M}, from {literal(mail.sender)}: {literal(mail.reason)}"


def _check(call: Call) -> None:
    if call.scope.room:
        raise Invalid("Ask for that in a private chat with me.")
    if call.text:
        raise Invalid(f"I do not know {call.words[0]!r} here; `/help` lists the commands.")
