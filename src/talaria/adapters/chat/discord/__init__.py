"""Discord, through its gateway and REST API."""

from talaria.adapters.chat.discord.adapter import build
from talaria.adapters.chat.discord.installation import check, invitation

__all__ = ["build", "check", "invitation"]
