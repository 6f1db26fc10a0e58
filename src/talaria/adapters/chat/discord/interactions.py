"""Settle a slash command or a button press. Its answer comes later, as an ordinary message."""

import asyncio

import discord
import structlog

from talaria.adapters.chat.discord.api import translated
from talaria.adapters.chat.discord.rendering import escaped
from talaria.core.clock import MINUTE, Clock
from talaria.core.errors import TalariaError
from talaria.core.markup import shortened

log = structlog.get_logger()

COMMIT_SECONDS = 1.5  # Discord allows three for the whole round trip
GIVE_UP_SECONDS = 10 * MINUTE  # its token lasts for fifteen


async def settle(
    interaction: discord.Interaction, line: str, committed: asyncio.Event, clock: Clock
) -> None:
    """Confirm only what is committed. If that is slow, show "thinking" until it is."""
    pressed = interaction.type is discord.InteractionType.component
    receipt = f"Received {escaped(shortened(line, 200))}"
    try:
        if await clock.wait(committed, COMMIT_SECONDS):
            async with translated():
                if pressed:
                    await interaction.response.defer()
                else:
                    await interaction.response.send_message(
                        receipt, ephemeral=True, suppress_embeds=True
                    )
            return
        async with translated():
            await interaction.response.defer(ephemeral=True, thinking=True)
        if not await clock.wait(committed, GIVE_UP_SECONDS):
            receipt = "I could not take that in. Please try again."
        async with translated():
            await interaction.edit_original_response(content=receipt)
    except TalariaError as error:  # the command runs all the same
        log.warning("A Discord interaction could not be answered", reason=str(error))
