"""What a Discord message says, wherever in it the words are."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal

import discord

from talaria.adapters.chat.discord.directory import is_open
from talaria.core.types import RemoteFile, Said

_Part = discord.Message | discord.MessageSnapshot
_SPOKEN = (
    discord.MessageType.default,
    discord.MessageType.reply,
    discord.MessageType.chat_input_command,
    discord.MessageType.context_menu_command,
)
_REFERENCE = re.compile(r"<(@[!&]?|#)(\d{1,20})>")
_EMOJI = re.compile(r"<a?(:\w+:)\d+>")
_IDS_PER_SECOND = 1000 << 22  # an id is a time in milliseconds, and 22 more bits
_EPOCH = discord.utils.DISCORD_EPOCH // 1000


def position(snowflake: int) -> Decimal:
    return _EPOCH + Decimal(snowflake) / _IDS_PER_SECOND


def snowflake_at(moment: Decimal) -> int:
    return max(0, round((moment - _EPOCH) * _IDS_PER_SECOND))


def is_spoken(message: discord.Message) -> bool:
    """By a person or a bot, rather than a note that something was pinned."""
    return message.type in _SPOKEN


def readable(text: str, people: Sequence[discord.abc.User], guild: discord.Guild | None) -> str:
    """Names in place of ids."""
    names = {person.id: person.display_name for person in people}

    def name(reference: re.Match[str]) -> str:
        kind, target = reference[1], int(reference[2])
        if kind == "#":
            channel = guild.get_channel(target) if guild else None
            # The bot knows a private channel's name where the reader must not.
            return f"#{channel.name if channel and is_open(channel) else target}"
        role = guild.get_role(target) if guild else None
        return f"@{role.name if role else names.get(target, target)}"

    return _EMOJI.sub(r"\1", _REFERENCE.sub(name, text))


def files_of(message: discord.Message) -> tuple[RemoteFile, ...]:
    """An attachment's address expires, so the handle also says where to get a new one."""
    return tuple(
        RemoteFile(
            name=file.filename,
            media_type=(file.content_type or "application/octet-stream").partition(";")[0],
            handle=f"{message.channel.id} {message.id} {file.id} {file.url}",
            size=file.size,
            voice=file.is_voice_message(),
        )
        for file in attachments_of(message)
    )


def attachments_of(message: discord.Message) -> list[discord.Attachment]:
    return [file for part in _parts(message) for file in part.attachments]


def said(message: discord.Message) -> Said:
    text = "\n".join(line for part in _parts(message) for line in _lines(part))
    return Said(
        message.author.display_name,
        readable(text, message.mentions, message.guild),
        message.created_at.timestamp(),
    )


def forwarded_in(message: discord.Message) -> tuple[Said, ...]:
    """Discord does not say who wrote a forwarded message."""
    return tuple(
        Said("Someone", readable("\n".join(_lines(part)), (), None), part.created_at.timestamp())
        for part in message.message_snapshots
    )


def _parts(message: discord.Message) -> list[_Part]:
    return [message, *message.message_snapshots]


def _lines(message: _Part) -> Iterator[str]:
    parts: list[str | None] = [message.content]
    for embed in message.embeds:
        fields = (f"{field.name}: {field.value}" for field in embed.fields)
        parts += [embed.author.name, embed.title, embed.description, *fields, embed.footer.text]
    parts += _displayed(message.components)
    parts += (f"[file: {file.filename}]" for file in message.attachments)
    return filter(None, parts)


def _displayed(components: Sequence[discord.Component]) -> Iterator[str]:
    for component in components:
        if isinstance(component, discord.TextDisplay):
            yield component.content
        yield from _displayed(getattr(component, "children", ()))
