"""Read what was said before: for context, and to close the gap after downtime."""

from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from decimal import Decimal

import discord

from talaria.adapters.chat.channels.bookmarks import patiently
from talaria.adapters.chat.discord import reading
from talaria.adapters.chat.discord.api import DiscordRefused, Rest, translated
from talaria.core.clock import Clock
from talaria.core.types import Place, Said

PAGE = 100

Parent = discord.TextChannel | discord.ForumChannel


async def earlier(rest: Rest, place: Place, after: str, before: str, limit: int) -> Sequence[Said]:
    me = (await rest.client()).me
    in_thread = place.thread not in ("", before)
    channel = await rest.channel(place.thread if in_thread else place.chat)
    bound = discord.Object(int(before)) if before else None
    async with translated():
        messages = [m async for m in channel.history(limit=max(limit, PAGE), before=bound)]
    others = [
        message
        for message in reversed(messages)
        if message.id > int(after or 0) and reading.is_spoken(message) and message.author != me
    ]
    root = await _root(rest, place) if in_thread and not after else None
    first = [root] if root and root.author != me else []
    newest = deque((m for m in others if m != root), maxlen=max(0, limit - len(first)))
    return [reading.said(message) for message in (*first, *newest)]


async def _root(rest: Rest, place: Place) -> discord.Message | None:
    """It has the thread's id. It lies in the parent channel, or in a forum's post itself."""
    for channel_id in (place.chat, place.thread):
        with suppress(DiscordRefused):
            async with translated():
                return await (await rest.channel(channel_id)).fetch_message(int(place.thread))
    return None


async def missed(
    channel: discord.abc.Messageable, since: Decimal, clock: Clock
) -> AsyncIterator[discord.Message]:
    """Oldest first."""
    last = reading.snowflake_at(since)

    async def next_page() -> list[discord.Message]:
        async with translated():
            return [m async for m in channel.history(limit=PAGE, after=discord.Object(last))]

    while True:
        page = await patiently(clock, next_page)
        for message in page:
            yield message
        if len(page) < PAGE:
            return
        last = page[-1].id


async def archived_threads(parent: Parent, since: Decimal) -> list[discord.Thread]:
    """Those that were archived since then. A login lists only the active ones."""
    threads = []
    with suppress(DiscordRefused):
        async with translated():
            async for thread in parent.archived_threads(limit=None):
                if thread.archive_timestamp.timestamp() < float(since):
                    break
                threads.append(thread)
            if isinstance(parent, discord.TextChannel) and not parent.is_news():
                threads += [t async for t in parent.archived_threads(private=True, joined=True)]
    return threads
