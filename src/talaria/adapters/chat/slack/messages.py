"""Commit each channel's messages in order: first those missed during downtime, then live ones."""

from decimal import Decimal

import structlog

from talaria.adapters.chat.channels.bookmarks import MALFORMED, Bookmarks
from talaria.adapters.chat.slack import reading
from talaria.adapters.chat.slack.history import History
from talaria.adapters.chat.slack.translation import Translator
from talaria.core.clock import DAY, Clock
from talaria.core.errors import Refused
from talaria.core.types import Json

log = structlog.get_logger()

LIVE_THREAD_DAYS = 30  # how long a quiet thread of ours is still checked after downtime


class Messages:
    """Only a channel's own lane may call it for that channel."""

    def __init__(
        self, translator: Translator, history: History, bookmarks: Bookmarks, clock: Clock
    ) -> None:
        self._translator = translator
        self._history = history
        self._bookmarks = bookmarks
        self._clock = clock

    async def live(self, channel: str, message: Json) -> None:
        await self.catch_up(channel)
        await self._commit(channel, message, reading.position(message))

    async def catch_up(self, channel: str) -> None:
        if channel in self._bookmarks.caught_up:
            return
        recent = self._clock.now() - LIVE_THREAD_DAYS * DAY
        threads = {
            name.removeprefix(f"{channel}/"): position
            for name, position in self._bookmarks.positions.items()
            if name.startswith(f"{channel}/") and float(position) > recent
        }
        since = self._bookmarks.start_of(channel)
        try:
            missed, complete = await self._history.missed(channel, since, threads)
        except Refused as error:
            log.warning(
                "A Slack channel cannot be caught up on", channel=channel, reason=str(error)
            )
        else:
            for message in missed:
                await self._commit(channel, message, complete)
        self._bookmarks.caught_up.add(channel)

    async def _commit(self, channel: str, message: Json, complete: Decimal) -> None:
        try:
            inbound = await self._translator.message(channel, message)
        except MALFORMED:
            log.exception("A Slack message could not be read", channel=channel)
            return
        position = min(reading.position(message), complete)
        if inbound is None:
            await self._bookmarks.pass_over(position, channel)
            return
        names = [channel]
        if inbound.addressed and inbound.place.thread:
            names.append(f"{channel}/{inbound.place.thread}")
        await self._bookmarks.commit([inbound], position, *names)
