"""Discord's events, as the core's."""

import re

import discord

from talaria.adapters.chat.channels.wording import names_command
from talaria.adapters.chat.discord import reading
from talaria.adapters.chat.discord.api import Client, translated
from talaria.adapters.chat.discord.directory import (
    Directory,
    ServerChannel,
    permissions_in,
    place_of,
    room_of,
)
from talaria.adapters.chat.discord.rendering import AS_REPLY, command_of
from talaria.config.sections.discord import DiscordSettings
from talaria.core.ports import ChatHost
from talaria.core.types import Edit, Inbound, Json, Place, Reaction

_THUMBS = {"👍": True, "👎": False}
_TO_START_THREADS = discord.Permissions(
    create_public_threads=True, send_messages_in_threads=True, read_message_history=True
)
_OPENS_WITH_MENTION = re.compile(r"\s*<@")


class Translator:
    def __init__(
        self, settings: DiscordSettings, client: Client, host: ChatHost, directory: Directory
    ) -> None:
        self._settings = settings
        self._client = client
        self._host = host
        self._directory = directory

    async def message(
        self, message: discord.Message, channel: ServerChannel | None
    ) -> Inbound | None:
        if message.author.bot or not reading.is_spoken(message):
            return None
        text, files = self._own_words(message), reading.files_of(message)
        forwarded = reading.forwarded_in(message)
        parent = message.reference.resolved if message.reference else None
        parent = parent if isinstance(parent, discord.Message) else None
        called = self._mentions_us(message) or bool(parent and parent.author == self._client.me)
        if not (text or files or forwarded or called):
            return None
        place = place_of(channel, message.channel.id)
        command = names_command(text, self._host.commands())
        # A reply to a person, or a mention of one, is meant for them.
        for_another = _OPENS_WITH_MENTION.match(message.content) or (
            parent and parent.author != message.author and not parent.author.bot
        )
        addressed = not channel or called or command
        if not addressed and place.thread and not for_another:
            addressed = await self._host.has_answered_in(place)
        if self._mentions_us(message) and not command and self._starts_threads_in(channel):
            place = Place("discord", place.chat, str(message.id))  # the id that the thread will get
        in_a_crowd = channel and not place.thread and permissions_in(channel).read_message_history
        return Inbound(
            id=str(message.id),
            place=place,
            sender=await self._directory.author(message.author, channel.guild if channel else None),
            text=text if text or files or forwarded else f"@{self._client.me.name}",
            sent_at=message.created_at.timestamp(),
            message_id=str(message.id),
            room=room_of(channel),
            addressed=addressed,
            quoted=reading.said(parent) if parent else None,
            forwarded=forwarded,
            files=files,
            reply_context=AS_REPLY if in_a_crowd else "",
        )

    def edit(self, message: discord.Message, place: Place) -> Edit | None:
        if message.author.bot or message.edited_at is None:  # such as a link that unfurled
            return None
        return Edit(place, str(message.id), self._own_words(message))

    async def reaction(self, event: discord.RawReactionActionEvent) -> Reaction | None:
        good, me = _THUMBS.get(event.emoji.name[:1]), self._client.me.id
        if good is None or event.message_author_id != me or event.user_id == me:
            return None
        channel = await self._directory.channel(event.guild_id, event.channel_id)
        async with translated():
            user = event.member or await self._client.fetch_user(event.user_id)
        sender = await self._directory.author(user, channel.guild if channel else None)
        return Reaction(place_of(channel, event.channel_id), sender, str(event.message_id), good)

    async def interaction(self, interaction: discord.Interaction, line: str) -> Inbound:
        assert interaction.channel_id
        given = interaction.channel if isinstance(interaction.channel, ServerChannel) else None
        channel = given or await self._directory.channel(
            interaction.guild_id, interaction.channel_id
        )
        channel_id = interaction.channel_id
        if channel and _is_muted(interaction):  # Discord offers commands there all the same
            async with translated():
                channel, channel_id = None, (await interaction.user.create_dm()).id
        return Inbound(
            id=str(interaction.id),
            place=place_of(channel, channel_id),
            sender=await self._directory.author(interaction.user, interaction.guild),
            text=line,
            sent_at=interaction.created_at.timestamp(),
            room=room_of(channel),
            pressed=interaction.type is discord.InteractionType.component,
        )

    def _starts_threads_in(self, channel: ServerChannel | None) -> bool:
        if not isinstance(channel, discord.TextChannel) or not self._settings.auto_thread:
            return False
        inline = str(channel.id) in self._settings.free_response_channels
        return permissions_in(channel) >= _TO_START_THREADS and not inline

    def _mention(self, message: discord.Message) -> str:
        """A pattern. The bot's own role has its name, and people often pick that instead."""
        role = message.guild.self_role if message.guild else None
        as_user = f"<@!?{self._client.me.id}>"
        return f"(?:{as_user}|<@&{role.id}>)" if role else as_user

    def _mentions_us(self, message: discord.Message) -> bool:
        return re.search(self._mention(message), message.content) is not None

    def _own_words(self, message: discord.Message) -> str:
        mention = self._mention(message)
        text = re.sub(rf"^\s*{mention}[:,]?|{mention}\s*$", "", message.content)
        return reading.readable(text, message.mentions, message.guild).strip()


def _is_muted(interaction: discord.Interaction) -> bool:
    allowed = interaction.app_permissions
    in_thread = isinstance(interaction.channel, discord.Thread)
    can_send = allowed.send_messages_in_threads if in_thread else allowed.send_messages
    return bool(allowed.value) and not (allowed.view_channel and can_send)


def command_line(interaction: discord.Interaction) -> str:
    """What a slash command or a button stands for. Empty for any other interaction."""
    data: Json = dict(interaction.data or {})
    if interaction.type is discord.InteractionType.component:
        return command_of(data.get("custom_id", ""))
    if interaction.type is not discord.InteractionType.application_command:
        return ""
    words = (str(option.get("value", option["name"])) for option in data.get("options", ()))
    return " ".join((f"/{data['name']}", *words))
