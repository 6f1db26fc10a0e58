"""Telegram, through python-telegram-bot's `Bot` and a polling loop that commits first."""

from talaria.adapters.chat.telegram.adapter import build, check

__all__ = ["build", "check"]
