"""One login to Discord's gateway. discord.py resumes it across short drops."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial

import discord
import structlog

from talaria.adapters.chat.channels.bookmarks import Bookmarks, patiently
from talaria.adapters.chat.channels.lanes import Job, Lanes
from talaria.adapters.chat.discord import interactions
from talaria.adapters.chat.discord.api import (
    INTENT_OFF,
    REJECTED,
    Client,
    DiscordRefused,
    translated,
)
from talaria.adapters.chat.discord.directory import Directory, ServerChannel, place_of
from talaria.adapters.chat.discord.installation import application_commands
from talaria.adapters.chat.discord.logins import spend_login
from talaria.adapters.chat.discord.messages import Messages
from talaria.adapters.chat.discord.translation import Translator, command_line
from talaria.config.sections.discord import DiscordSettings
from talaria.core.clock import Clock
from talaria.core.errors import NeedsOperator, TalariaError, TryLater, Uncertain
from talaria.core.ports import ChatHost
from talaria.core.types import Edit, Event, Place

log = structlog.get_logger()

_MAX_FAILED_RESUMES = 3  # discord.py would try for ever, with no pause
_LOST = "The connection to Discord was lost."
_CLOSE_CODES = {
    4004: REJECTED,
    4011: "The bot is in more servers than one connection to Discord can serve.",
    4014: INTENT_OFF,
}

_Raw = (
    discord.RawMessageUpdateEvent
    | discord.RawMessageDeleteEvent
    | discord.RawBulkMessageDeleteEvent
)


class Session(Client):
    """Handlers start in the order of arrival, so each takes its place in a lane before it waits."""

    def __init__(
        self, settings: DiscordSettings, host: ChatHost, cursors: Mapping[str, str], clock: Clock
    ) -> None:
        super().__init__(settings, enable_debug_events=True, guild_ready_timeout=0.1)
        self._settings = settings
        self._host = host
        self._cursors = cursors
        self._clock = clock
        self._lanes = Lanes()
        self._bookmarks = Bookmarks(host, self._lanes, cursors)
        self._directory = Directory(settings, self, clock)
        self._translator = Translator(settings, self, host, self._directory)
        self._messages = Messages(
            self, self._translator, self._lanes, self._bookmarks, cursors, clock
        )
        self._drops = 0
        self._sweeps = 0

    async def receive(self) -> None:
        login = spend_login(self._cursors, self._clock.now())
        async with self:
            await self.sign_in()
            await self._bookmarks.begin(self._clock.now())
            await self._host.accept(login)
            await self._lanes.run(self._listen)

    async def _listen(self) -> None:
        try:
            async with translated(None):
                await self.connect(reconnect=False)
        except discord.ConnectionClosed as error:
            if error.code in _CLOSE_CODES:
                raise NeedsOperator(_CLOSE_CODES[error.code]) from error
        except (Uncertain, AttributeError) as error:  # the latter, if closed before the greeting
            raise TryLater(_LOST) from error
        raise TryLater(_LOST)

    async def before_identify_hook(self, shard_id: int | None, *, initial: bool = False) -> None:
        if not initial:  # it would be neither counted nor followed by catching up
            raise TryLater("Discord has ended the session.")

    async def on_disconnect(self) -> None:
        self._drops += 1
        session_ended = self.is_ready() and self.ws.session_id is None
        if session_ended or self._drops > _MAX_FAILED_RESUMES:
            self._lanes.fail(TryLater(_LOST))

    async def on_resumed(self) -> None:
        self._drops = 0

    async def on_socket_raw_receive(self, _: str) -> None:
        if self.is_ready():  # a greeting alone does not mean that the login was accepted
            self._host.receiving()

    async def on_ready(self) -> None:
        self._host.receiving()
        self._sweep(partial(self._messages.sweep_direct, self._settings.allow))
        self._lanes.spawn(self._register_commands)

    async def on_guild_available(self, guild: discord.Guild) -> None:
        """After the login, and again after an outage of this server."""
        self._messages.reopen(guild)
        self._sweep(partial(self._messages.sweep, guild))

    async def on_guild_join(self, guild: discord.Guild) -> None:
        await self.on_guild_available(guild)

    async def on_guild_unavailable(self, _: discord.Guild) -> None:
        self._bookmarks.swept = False

    async def on_message(self, message: discord.Message) -> None:
        # A channel that discord.py does not know yet still names its server.
        guild_id = message.guild.id if message.guild else getattr(message.channel, "guild_id", None)
        if message.author != self.user:
            self._in_order(guild_id, message.channel.id, partial(self._messages.live, message))

    async def on_raw_message_edit(self, event: discord.RawMessageUpdateEvent) -> None:
        if event.message.author != self.user:
            self._pass_on(event, lambda place: [self._translator.edit(event.message, place)])

    async def on_raw_message_delete(self, event: discord.RawMessageDeleteEvent) -> None:
        self._pass_on(event, lambda place: [Edit(place, str(event.message_id), None)])

    async def on_raw_bulk_message_delete(self, event: discord.RawBulkMessageDeleteEvent) -> None:
        self._pass_on(event, lambda place: [Edit(place, str(m), None) for m in event.message_ids])

    async def on_raw_reaction_add(self, event: discord.RawReactionActionEvent) -> None:
        async def commit() -> None:
            with suppress(DiscordRefused):  # its channel was deleted meanwhile
                if thumb := await patiently(self._clock, partial(self._translator.reaction, event)):
                    await self._host.accept(thumb)

        self._lanes.spawn(commit)

    async def on_interaction(self, interaction: discord.Interaction) -> None:
        """These are not in history, so they need not wait for it."""
        committed = asyncio.Event()

        async def commit() -> None:
            translate = partial(self._translator.interaction, interaction, line)
            with suppress(DiscordRefused):  # there is nowhere to answer, and no receipt is given
                await self._host.accept(await patiently(self._clock, translate))
                committed.set()

        if line := command_line(interaction):
            self._lanes.spawn(commit)
            self._lanes.spawn(
                partial(interactions.settle, interaction, line, committed, self._clock)
            )

    def _pass_on(self, event: _Raw, translate: Callable[[Place], list[Event | None]]) -> None:
        async def commit(channel: ServerChannel | None) -> None:
            if events := list(filter(None, translate(place_of(channel, event.channel_id)))):
                await self._host.accept(*events)

        self._in_order(event.guild_id, event.channel_id, commit)

    def _in_order(
        self,
        guild_id: int | None,
        channel_id: int,
        job: Callable[[ServerChannel | None], Awaitable[None]],
    ) -> None:
        async def located() -> None:
            await self.wait_until_ready()
            lookup = partial(self._directory.channel, guild_id, channel_id)
            try:
                channel = await patiently(self._clock, lookup)
            except DiscordRefused:  # it was deleted meanwhile
                return
            await job(channel)

        known = self.get_channel(channel_id)
        lane = known.parent_id if isinstance(known, discord.Thread) else channel_id
        self._lanes.submit(str(lane), located)

    def _sweep(self, job: Job) -> None:
        async def counted() -> None:
            await job()
            self._sweeps -= 1
            self._bookmarks.swept = not self._sweeps and not any(g.unavailable for g in self.guilds)

        self._sweeps += 1
        self._bookmarks.swept = False
        self._lanes.spawn(counted)

    async def _register_commands(self) -> None:
        assert self.application_id
        try:
            async with translated():
                menu = application_commands(self._host.commands())
                await self.http.bulk_upsert_global_commands(self.application_id, menu)
        except TalariaError as error:
            log.warning("Discord's slash commands were not registered", reason=str(error))
