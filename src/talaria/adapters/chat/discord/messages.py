"""Commit each channel's messages in order: first those missed during downtime, then live ones."""

from collections.abc import Mapping
from decimal import Decimal
from functools import partial

import discord
import structlog

from talaria.adapters.chat.channels.bookmarks import EVERYWHERE, MALFORMED, Bookmarks, patiently
from talaria.adapters.chat.channels.lanes import Lanes
from talaria.adapters.chat.discord import history, reading
from talaria.adapters.chat.discord.api import Client, DiscordRefused, translated
from talaria.adapters.chat.discord.directory import ServerChannel, permissions_in
from talaria.adapters.chat.discord.translation import Translator
from talaria.core.clock import Clock
from talaria.core.types import Cursor, Event

log = structlog.get_logger()

_DIRECT = "direct:"  # a cursor for each person's private channel, since a bot cannot list them


class Messages:
    """A thread shares its parent's lane, so that a mention precedes the thread that it starts."""

    def __init__(
        self,
        client: Client,
        translator: Translator,
        lanes: Lanes,
        bookmarks: Bookmarks,
        cursors: Mapping[str, str],
        clock: Clock,
    ) -> None:
        self._client = client
        self._translator = translator
        self._lanes = lanes
        self._bookmarks = bookmarks
        self._clock = clock
        self._direct = {
            name.removeprefix(_DIRECT): int(value)
            for name, value in cursors.items()
            if name.startswith(_DIRECT)
        }

    async def live(self, message: discord.Message, channel: ServerChannel | None) -> None:
        await self._catch_up(message.channel.id, channel)
        await self._commit(message, channel)

    async def sweep_direct(self, allowed: tuple[str, ...]) -> None:
        """Those who have written before, and those named in the allow-list who have not."""
        for user in allowed:
            if user.isdecimal() and user not in self._direct and not self._is_group(int(user)):
                await patiently(self._clock, partial(self._open_direct, user))
        for channel_id in list(self._direct.values()):
            await self._lanes.complete(str(channel_id), partial(self._catch_up, channel_id, None))

    async def sweep(self, guild: discord.Guild) -> None:
        for channel in (*guild.channels, *guild.threads):
            await self._sweep_channel(channel)
        parents: list[history.Parent] = [*guild.text_channels, *guild.forums]
        for parent in parents:
            if permissions_in(parent).read_message_history:
                since = self._bookmarks.positions[EVERYWHERE]
                listing = partial(history.archived_threads, parent, since)
                for thread in await patiently(self._clock, listing):
                    await self._sweep_channel(thread)

    def reopen(self, guild: discord.Guild) -> None:
        """A server that was unavailable has a gap again."""
        self._bookmarks.caught_up -= {str(c.id) for c in (*guild.channels, *guild.threads)}

    async def _sweep_channel(self, channel: ServerChannel) -> None:
        if self._has_news(channel):
            lane = channel.parent_id if isinstance(channel, discord.Thread) else channel.id
            await self._lanes.complete(str(lane), partial(self._catch_up, channel.id, channel))

    def _has_news(self, channel: ServerChannel) -> bool:
        known = str(channel.id) in self._bookmarks.positions
        if not isinstance(channel, discord.abc.Messageable):
            return False
        if (last := getattr(channel, "last_message_id", None)) is None:
            return known
        is_newer = reading.position(last) > self._bookmarks.start_of(str(channel.id))
        return is_newer and (known or permissions_in(channel).read_message_history)

    async def _catch_up(self, channel_id: int, channel: ServerChannel | None) -> None:
        if str(channel_id) in self._bookmarks.caught_up:
            return
        if (
            isinstance(channel, discord.Thread)
            and channel.parent
            and self._has_news(channel.parent)
        ):
            await self._catch_up(channel.parent_id, channel.parent)
        source = (
            channel
            if isinstance(channel, discord.abc.Messageable)
            else self._client.get_partial_messageable(channel_id)
        )
        since = self._bookmarks.start_of(str(channel_id))
        try:
            async for message in history.missed(source, since, self._clock):
                await self._commit(message, channel)
        except DiscordRefused as error:
            log.warning(
                "A Discord channel cannot be caught up on", id=channel_id, reason=str(error)
            )
        self._bookmarks.caught_up.add(str(channel_id))

    async def _commit(self, message: discord.Message, channel: ServerChannel | None) -> None:
        try:
            inbound = await self._translator.message(message, channel)
        except MALFORMED:
            log.exception("A Discord message could not be read", channel=message.channel.id)
            return
        position, name = reading.position(message.id), str(message.channel.id)
        if inbound is None:
            await self._bookmarks.pass_over(position, name)
            return
        events: list[Event] = [inbound]
        if channel is None and inbound.sender.id not in self._direct:
            self._direct[inbound.sender.id] = message.channel.id
            events.append(Cursor(_DIRECT + inbound.sender.id, str(message.channel.id)))
        await self._bookmarks.commit(events, position, name)

    async def _open_direct(self, user: str) -> None:
        try:
            async with translated():
                channel = await self._client.create_dm(discord.Object(int(user)))
        except DiscordRefused:
            return
        self._direct[user] = channel.id
        await self._bookmarks.commit([Cursor(_DIRECT + user, str(channel.id))], Decimal(0))

    def _is_group(self, snowflake: int) -> bool:
        return any(
            guild.get_role(snowflake) or guild.get_channel_or_thread(snowflake)
            for guild in self._client.guilds
        )
