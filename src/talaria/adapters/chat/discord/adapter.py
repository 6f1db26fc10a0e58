"""Discord as a `ChatAdapter`."""

from collections.abc import Sequence
from contextlib import suppress

import aiohttp
import discord

from talaria.adapters.chat.channels import transfer
from talaria.adapters.chat.discord import history, reading, rendering
from talaria.adapters.chat.discord.api import DiscordRefused, Rest, translated
from talaria.adapters.chat.discord.intake import Session
from talaria.adapters.chat.discord.rendering import Piece
from talaria.adapters.chat.discord.sending import Poster
from talaria.adapters.chat.markdown import previewed
from talaria.adapters.chat.pacing import Pacer
from talaria.adapters.http import proxy_for
from talaria.config.sections.discord import DiscordSettings
from talaria.core.clock import Clock
from talaria.core.errors import Refused, TalariaError
from talaria.core.ports import ChatAdapter, ChatHost, ChatTraits
from talaria.core.types import Attempt, Outgoing, Place, RemoteFile, Said


def build(settings: DiscordSettings, clock: Clock) -> ChatAdapter[Piece]:
    return DiscordAdapter(settings, clock)


class DiscordAdapter(ChatAdapter[Piece]):
    platform = "discord"
    traits = ChatTraits(settles_repeats=True, preview_interval=1.5, typing_interval=8)

    def __init__(self, settings: DiscordSettings, clock: Clock) -> None:
        self._settings = settings
        self._clock = clock
        self._rest = Rest(settings)
        self._poster = Poster(self._rest, clock)
        self.pacer = Pacer(clock, overall=None)  # discord.py keeps to the announced rates

    async def run(self, host: ChatHost) -> None:
        await Session(self._settings, host, await host.cursors(), self._clock).receive()

    def split(self, message: Outgoing) -> Sequence[Piece]:
        return rendering.split(message)

    async def send(self, place: Place, piece: Piece, attempt: Attempt) -> str:
        with transfer.holding(self.pacer, place.key):
            return await self._poster.send(place, piece, attempt)

    async def preview(self, place: Place, text: str, handle: str) -> str:
        if not (parts := await previewed(text, rendering.parts)):
            return handle
        with transfer.holding(self.pacer, place.key):
            return await self._poster.preview(place, Piece(parts[0]), handle)

    async def typing(self, place: Place) -> None:
        with transfer.holding(self.pacer, place.key):
            channel = await self._poster.destination(place)
            async with translated():
                await channel.typing()

    async def mark_received(self, place: Place, message_id: str) -> None:
        if message_id:
            with suppress(DiscordRefused):  # it is gone, or reactions are not allowed
                starts_thread = place.thread in ("", message_id)
                channel = await self._rest.channel(place.chat if starts_thread else place.thread)
                async with translated():
                    await channel.get_partial_message(int(message_id)).add_reaction("👀")

    async def earlier(
        self, place: Place, after: str, before: str, limit: int
    ) -> Sequence[Said] | None:
        try:
            return await history.earlier(self._rest, place, after, before, limit)
        except TalariaError:
            return None

    async def download(self, file: RemoteFile, limit: int) -> bytes:
        channel_id, message_id, file_id, address = file.handle.split(" ", 3)
        proxy = proxy_for(address)
        async with translated(transfer.FILE_SECONDS), aiohttp.ClientSession() as session:
            async with session.get(address, proxy=proxy) as response:
                if response.status not in (403, 404):
                    return await transfer.read_file("Discord", response, limit)
            message = await (await self._rest.channel(channel_id)).fetch_message(int(message_id))
            renewed = discord.utils.get(reading.attachments_of(message), id=int(file_id))
            if renewed is None:
                raise Refused("The file was removed from its message.")
            async with session.get(renewed.url, proxy=proxy) as response:
                return await transfer.read_file("Discord", response, limit)

    async def private_place(self, user_id: str) -> Place:
        client = await self._rest.client()
        async with translated():
            return Place("discord", str((await client.create_dm(discord.Object(user_id))).id))

    async def aclose(self) -> None:
        await self._rest.aclose()
