"""What the Discord bot must be allowed to do, and the commands that it offers."""

import re
from collections.abc import Sequence
from contextlib import aclosing

import discord

from talaria.adapters.chat.discord.api import INTENT_OFF, Rest
from talaria.config.sections.discord import DiscordSettings
from talaria.core.errors import NeedsOperator
from talaria.core.markup import shortened
from talaria.core.types import CommandInfo, Json

MAX_COMMANDS = 100

_NAME = re.compile(r"[a-z0-9_-]{1,32}")
_PERMISSIONS = discord.Permissions(
    view_channel=True,
    send_messages=True,
    send_messages_in_threads=True,
    create_public_threads=True,
    read_message_history=True,
    attach_files=True,
    add_reactions=True,
)


def invitation(application_id: int | str) -> str:
    """The address at which a server's manager adds the bot."""
    return discord.utils.oauth_url(
        application_id, permissions=_PERMISSIONS, scopes=("bot", "applications.commands")
    )


async def check(settings: DiscordSettings) -> str:
    """The bot's name, once its token works and its intent is on. It costs no login."""
    async with aclosing(Rest(settings)) as rest:
        client = await rest.client()
        flags = client.application_flags
        if not (flags.gateway_message_content or flags.gateway_message_content_limited):
            raise NeedsOperator(INTENT_OFF)
        if client.application and client.application.interactions_endpoint_url:
            raise NeedsOperator(
                "Discord sends the bot's commands and buttons elsewhere. In the developer portal, "
                "open General Information, and clear Interactions Endpoint URL."
            )
        return client.me.name


def application_commands(commands: Sequence[CommandInfo]) -> list[Json]:
    """Each takes the rest of its line as one text, as it does when typed."""
    return [
        {
            "type": discord.AppCommandType.chat_input.value,
            "name": command.name,
            "description": shortened(command.summary, 100) or command.name,
            "options": [
                {
                    "type": discord.AppCommandOptionType.string.value,
                    "name": "text",
                    "description": shortened(command.usage, 100) or "What follows the command",
                    "required": False,
                }
            ],
        }
        for command in commands
        if _NAME.fullmatch(command.name)
    ][:MAX_COMMANDS]
