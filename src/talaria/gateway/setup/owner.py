"""Making the person at the terminal an owner on each platform."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field

from talaria.config.aliases import variable_for
from talaria.config.loading import Config
from talaria.config.sections.email import EmailSettings
from talaria.config.settings import identity
from talaria.core.clock import MINUTE
from talaria.core.errors import TalariaError
from talaria.core.people.codes import LIFETIMES
from talaria.core.store import people
from talaria.core.store.people import Identity
from talaria.core.types import LOCAL_OWNER, Role
from talaria.gateway import instance
from talaria.gateway.app import App
from talaria.gateway.console import Console
from talaria.gateway.doctor.platforms import bot_name, platforms_on
from talaria.gateway.serving import serve

LOOK_SECONDS = 0.3  # the code may reach another process, so only the rows can tell


@asynccontextmanager
async def receiving(config: Config) -> AsyncIterator[App]:
    """An app whose platforms are served: by the gateway that is running, or else from here."""
    async with AsyncExitStack() as stack:
        if instance.running(config.home):
            yield await stack.enter_async_context(App.open(config, sweep=False))
            return
        stack.enter_context(instance.holding(config.home))
        any_port = Config({**config.environ, variable_for("http.port"): "0"})
        app = await stack.enter_async_context(App.open(any_port))
        await stack.enter_async_context(serve(app))
        yield app


@dataclass
class Crowning:
    app: App
    console: Console
    _known: set[str] = field(default_factory=set)  # the owner's accounts, before the last code

    async def unowned(self) -> list[str]:
        """The platforms that are on, and on which no account is an owner."""
        settings = self.app.config()
        stored = [i.id for owner in await people.owners(self.app.db) for i in owner.identities]
        owned = {owner.partition(":")[0] for owner in (*settings.owners, *stored)}
        return [name for name in platforms_on(settings) if name not in owned]

    async def offer_code(self, platform: str) -> str:
        app = self.app
        self._known = {account.id for account in await self._accounts()}
        async with app.db.transaction() as tx:
            code = app.codes.issue(tx, "owner", LOCAL_OWNER)
        bot = "the bot"
        with suppress(TalariaError):
            bot = await bot_name(platform, app.config())
        minutes = LIFETIMES["owner"] / MINUTE
        self.console.say(
            f"Within {minutes:g} minutes, send this code to {bot} in a private chat on "
            f"{platform.title()}. Whoever sends it becomes an owner.\n\n    {code}\n"
        )
        if platform == "telegram" and bot.startswith("@"):
            self.console.say(f"Or open https://t.me/{bot[1:]}?start={code}")
        return code

    async def wait_for(self, code: str, *, skippable: bool) -> bool:
        """A code that nobody is waiting for any more is withdrawn."""
        app = self.app
        waits = [asyncio.create_task(self._until_gone(code))]
        if skippable:
            self.console.say("Waiting for it. Enter skips this.")
            waits.append(asyncio.create_task(self.console.enter_pressed()))
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for wait in waits:
                wait.cancel()
            await asyncio.wait(waits)
            async with app.db.transaction() as tx:
                await app.codes.find(tx, "owner", code)
        crowned = [account for account in await self._accounts() if account.id not in self._known]
        for account in crowned:
            self.console.verdict("ok", f"{account.name} ({account.id}) is now an owner.")
        if not crowned:
            self.console.verdict("skipped", "No code came. `talaria setup` gives a new one.")
        return bool(crowned)

    async def ask_for_address(self) -> None:
        """Mail from strangers is never read, so a code could not arrive."""
        app = self.app
        while typed := self.console.ask("Your own email address (Enter skips this)"):
            try:
                address = EmailSettings(address=typed).address or ""
            except ValueError:
                self.console.verdict("failed", "Give the address alone, as in you@example.org.")
                continue
            if address == app.config().email.address:
                self.console.verdict("failed", "That is the assistant's, whose mail it ignores.")
                continue
            account = Identity(identity("email", address), address.partition("@")[0])
            async with app.db.transaction() as tx:
                await app.accounts.link(
                    tx, await app.people.enrol(tx, account, Role.OWNER), LOCAL_OWNER
                )
            self.console.verdict("ok", f"{address} is now an owner.")
            return

    async def _accounts(self) -> tuple[Identity, ...]:
        record = await people.by_id(self.app.db, LOCAL_OWNER)
        return record.identities if record else ()

    async def _until_gone(self, code: str) -> None:
        app = self.app
        while code in (c.code for c in await people.live_codes(app.db, "owner", app.clock.now())):
            await app.clock.sleep(LOOK_SECONDS)
