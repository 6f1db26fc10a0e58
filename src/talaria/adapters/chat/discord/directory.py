"""Who people are, and who can read a channel. In doubt, nobody is a member and nothing is open."""

from dataclasses import replace

import discord

from talaria.adapters.chat.channels.bookmarks import patiently
from talaria.adapters.chat.channels.lookups import Lookup
from talaria.adapters.chat.discord.api import Client, DiscordRefused, translated
from talaria.config.sections.discord import DiscordSettings
from talaria.core.clock import MINUTE, Clock
from talaria.core.types import Place, Room, Sender

ServerChannel = discord.abc.GuildChannel | discord.Thread

MAX_SERVERS = 10  # asked whether somebody who writes in private is a member


class Directory:
    def __init__(self, settings: DiscordSettings, client: Client, clock: Clock) -> None:
        self._listed = {*settings.allow, *settings.guests}
        self._client = client
        self._clock = clock
        self._members = Lookup(clock, self._fetch_member, MINUTE, patience=None)

    async def author(self, user: discord.abc.User, guild: discord.Guild | None) -> Sender:
        """A listed role counts wherever its holder writes, so its server is always asked."""
        if isinstance(user, discord.Member):  # only live events from a server carry roles
            self._members.put(f"{user.guild.id}/{user.id}", _as_sender(user))
        listed = list(filter(self._admits_by_role, self._client.guilds))
        guilds = [guild, *listed] if guild else [*listed, *self._client.guilds[:MAX_SERVERS]]
        answers = [await self._members.get(f"{g.id}/{user.id}") for g in dict.fromkeys(guilds)]
        found = [answer for answer in answers if answer and answer.workspace]
        roles = tuple(sorted(role for member in found for role in member.groups))
        home = next((m for m in found if not guild or m.workspace == str(guild.id)), None)
        return replace(home or Sender(str(user.id), user.display_name), groups=roles)

    def _admits_by_role(self, guild: discord.Guild) -> bool:
        return any(name.isdecimal() and guild.get_role(int(name)) for name in self._listed)

    async def channel(self, guild_id: int | None, channel_id: int) -> ServerChannel | None:
        """None for a direct message."""
        if guild_id is None:
            return None
        if (channel := self._client.get_channel(channel_id)) is None:
            async with translated():
                channel = await self._client.fetch_channel(channel_id)  # an archived thread
        assert isinstance(channel, ServerChannel)
        return channel

    async def _fetch_member(self, key: str) -> Sender:
        """Waits for an answer, since a person who is admitted by a role is a stranger without."""
        guild_id, user_id = key.split("/")
        guild = self._client.get_guild(int(guild_id))

        async def fetch() -> Sender:
            async with translated():
                member = guild and await guild.fetch_member(int(user_id))
            return _as_sender(member) if member else Sender(user_id, user_id)

        try:
            return await patiently(self._clock, fetch)
        except DiscordRefused:
            return Sender(user_id, user_id)


def _as_sender(member: discord.Member) -> Sender:
    if member.pending or member.flags.guest:
        return Sender(str(member.id), member.display_name)
    # `member.roles` is empty until Discord has described the server, which can lag a login.
    roles = tuple(map(str, member._roles))
    return Sender(str(member.id), member.display_name, str(member.guild.id), roles)


def place_of(channel: ServerChannel | None, channel_id: int) -> Place:
    if isinstance(channel, discord.Thread):
        return Place("discord", str(channel.parent_id), str(channel.id))
    return Place("discord", str(channel_id))


def room_of(channel: ServerChannel | None) -> Room | None:
    if channel is None:
        return None
    server = str(channel.guild.id)
    if isinstance(channel, discord.Thread) and not channel.is_private():
        if channel.parent is None:
            return Room("discord", str(channel.parent_id), "", server)
        channel = channel.parent
    return Room("discord", str(channel.id), channel.name, server, is_open(channel))


def is_open(channel: ServerChannel) -> bool:
    """Everyone can read it, with its history, and no role or person is kept out."""
    everyone = channel.guild.get_role(channel.guild.id)
    if isinstance(channel, discord.Thread) or everyone is None or getattr(channel, "nsfw", False):
        return False
    allowed = channel.permissions_for(everyone)
    kept_out = any(
        False in (rule.view_channel, rule.read_message_history)
        for rule in channel.overwrites.values()
    )
    return allowed.view_channel and allowed.read_message_history and not kept_out


def permissions_in(channel: ServerChannel) -> discord.Permissions:
    parent = channel.parent if isinstance(channel, discord.Thread) else channel
    me = channel.guild.me
    return parent.permissions_for(me) if parent and me else discord.Permissions.none()
