"""Receive. Telegram forgets an update once a later poll passes it, so the commit comes first."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import TypeVar

import structlog
import telegram as tg

from talaria.adapters.chat.telegram.client import POLL_SECONDS, Client, translated
from talaria.adapters.chat.telegram.sequels import CURSOR, Sequels
from talaria.adapters.chat.telegram.updates import UpdateReader, menu_name
from talaria.adapters.chat.telegram.wire import Update
from talaria.core.clock import Clock
from talaria.core.markup import shortened
from talaria.core.ports import ChatHost
from talaria.core.types import CommandInfo, Event

MAX_MENU_COMMANDS = 100
MAX_MENU_SUMMARY = 256

T = TypeVar("T")
log = structlog.get_logger()


class Poller:
    def __init__(self, client: Client, clock: Clock) -> None:
        self._client = client
        self._clock = clock
        self._errands: set[asyncio.Task[None]] = set()
        self._menu_is_set = False

    async def run(self, host: ChatHost) -> None:
        try:
            with translated(repeatable=True):
                me = await self._client.bot.get_me()
                sequels = Sequels((await host.cursors()).get(CURSOR, ""))
                reader = UpdateReader(me, host.commands(), sequels, self._clock)
                # The first poll returns at once, which shows that receiving works.
                offset = await self._receive(host, reader, sequels, offset=0, seconds=0)
                if not self._menu_is_set:
                    self._start(self._set_menu, host.commands())
                while True:
                    offset = await self._receive(host, reader, sequels, offset, POLL_SECONDS)
        finally:
            for errand in self._errands:
                errand.cancel()

    async def _receive(
        self, host: ChatHost, reader: UpdateReader, sequels: Sequels, offset: int, seconds: int
    ) -> int:
        updates = await self._client.poll(offset, seconds)
        if events := [*_events(reader, updates), *sequels.changes()]:
            await host.accept(*events)
        host.receiving()
        for update in updates:
            if query := update.get("callback_query"):
                self._start(self._client.bot.answer_callback_query, query["id"])
        # After a quiet week the numbers restart at random, so an offset is never kept for long.
        return int(updates[-1]["update_id"]) + 1 if updates else 0

    async def _set_menu(self, commands: Sequence[CommandInfo]) -> None:
        menu = [
            (name, shortened(command.summary, MAX_MENU_SUMMARY) or name)
            for command in commands
            if re.fullmatch("[a-z0-9_]{1,32}", name := menu_name(command.name))
        ]
        self._menu_is_set = await self._client.bot.set_my_commands(menu[:MAX_MENU_COMMANDS])

    def _start(self, call: Callable[[T], Awaitable[object]], argument: T) -> None:
        """Make a call that intake need not wait for, and that may fail."""

        async def errand() -> None:
            try:
                await call(argument)
            except tg.error.TelegramError as error:
                log.info("telegram call failed", call=call.__name__, reason=error.message)

        task = asyncio.create_task(errand(), name=f"telegram: {call.__name__}")
        self._errands.add(task)
        task.add_done_callback(self._errands.discard)


def _events(reader: UpdateReader, updates: Sequence[Update]) -> Iterator[Event]:
    for update in updates:
        try:
            event = reader.read(update)
        except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
            log.exception("telegram update is unreadable", update=update.get("update_id"))
            continue
        if event:
            yield event
