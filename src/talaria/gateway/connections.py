"""Keeps each platform connected, and knows how it is doing."""

import asyncio
import json
import random
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from importlib import import_module
from types import ModuleType
from typing import Any

import structlog

from talaria.config.settings import Settings
from talaria.core.clock import DAY, MINUTE
from talaria.core.conversation.platforms import Health, State
from talaria.core.errors import NeedsOperator, StoreUnavailable, TalariaError, TryLater
from talaria.core.markup import literal
from talaria.core.ports import ChatAdapter
from talaria.core.store import conversations, inbox, marks
from talaria.core.types import CommandInfo, Event, Place
from talaria.gateway.app import App
from talaria.gateway.watch import StoreWatch

log = structlog.get_logger()

ADAPTERS = {
    "telegram": "talaria.adapters.chat.telegram",
    "slack": "talaria.adapters.chat.slack",
    "discord": "talaria.adapters.chat.discord",
}
LONGEST_BACKOFF = 30
STEADY_SECONDS = MINUTE  # a connection that lasted this long starts its back-off afresh
TELL_AFTER = 5 * MINUTE  # a shorter outage is not worth an owner's attention


def add_platforms(app: App) -> None:
    for name, module in adapters_in_use(app.config()).items():
        app.platforms.add(module.build(app.config().platform(name), app.clock))


def adapters_in_use(settings: Settings) -> dict[str, ModuleType]:
    """An SDK is imported only when its platform is on."""
    return {
        name: import_module(module)
        for name, module in ADAPTERS.items()
        if (section := settings.platform(name)) and section.enabled
    }


class Connection:
    """One platform's `ChatHost`, and the loop that runs its adapter."""

    def __init__(self, app: App, adapter: ChatAdapter[Any], watch: StoreWatch) -> None:
        self._app, self._adapter, self._watch = app, adapter, watch
        self._name = adapter.platform
        self._quiet: asyncio.Timeout | None = None
        self._down_since: float | None = None
        self._reported: Health | None = None
        app.platforms.health[self._name] = Health()

    async def accept(self, *events: Event) -> None:
        try:
            await self._app.inbox.accept(self._name, *events)
        except StoreUnavailable as error:
            self._watch.failed(error)
            raise

    async def cursors(self) -> Mapping[str, str]:
        return await inbox.cursors(self._app.db, self._name)

    async def has_answered_in(self, place: Place) -> bool:
        return await conversations.takes_part(self._app.db, place)

    def receiving(self) -> None:
        limit = self._adapter.traits.quiet_limit
        if limit and self._quiet and not self._quiet.expired():
            self._quiet.reschedule(asyncio.get_running_loop().time() + limit)
        self._down_since = None
        self._set("up")

    def commands(self) -> Sequence[CommandInfo]:
        return self._app.commands.menu()

    async def hold(self) -> None:
        """Run it, at those times when no other node does."""
        await self._app.node.alone(f"platform:{self._name}", self.run, self._stand_by)

    async def run(self) -> None:
        clock, failures = self._app.clock, 0
        self._set("connecting")
        while True:
            began = clock.now()
            error = await self._connect()
            if isinstance(error, NeedsOperator):
                self._set("stopped", str(error))
                await self._tell(f"has stopped: {error}", int(began // DAY))
                return
            self._set("down", str(error))
            self._down_since = self._down_since or clock.now()
            if clock.now() - self._down_since > TELL_AFTER:
                await self._tell(f"is down, and I keep trying: {error}", int(self._down_since))
            failures = 1 if clock.now() - began > STEADY_SECONDS else min(failures + 1, 10)
            backoff = min(LONGEST_BACKOFF, 2 ** (failures - 2)) * random.uniform(1, 1.2)
            named = error.wait if isinstance(error, TryLater) else None
            await clock.sleep(max(backoff, named or 0))

    async def _connect(self) -> TalariaError:
        """Run the adapter, and return what ended it."""
        limit = self._adapter.traits.quiet_limit
        try:
            async with asyncio.timeout(limit) as self._quiet:
                await self._adapter.run(self)
        except TalariaError as error:
            return error
        except TimeoutError:
            return TryLater(f"nothing was received for {limit} seconds")
        except Exception as error:
            log.exception("A platform failed", platform=self._name)
            return TryLater(repr(error))
        finally:
            self._quiet = None
        return TryLater("the connection closed")

    def _stand_by(self) -> None:
        self._app.platforms.health[self._name] = self._reported = Health("standby")

    def _set(self, state: State, reason: str = "") -> None:
        health = Health(state, self._app.mask(reason))
        if health == self._reported:
            return
        self._app.platforms.health[self._name] = self._reported = health
        stored = json.dumps(asdict(health))  # for `talaria status`, which is another process
        marks.put_soon(self._app.db, f"platform:{self._name}", stored, self._app.clock.now())
        if reason:
            log.error(
                "A platform is not receiving", platform=self._name, state=state, reason=reason
            )
        elif state == "up" and self._adapter.traits.quiet_limit:
            log.info("A platform is up", platform=self._name)

    async def _tell(self, news: str, occasion: int) -> None:
        with suppress(StoreUnavailable):
            text = f"{self._name.title()} {literal(news)}"
            await self._app.notices.alert(f"down:{self._name}:{occasion}", text, avoid=self._name)
