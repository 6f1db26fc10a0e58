"""Slack, through Socket Mode."""

from talaria.adapters.chat.slack.adapter import build
from talaria.adapters.chat.slack.installation import check, manifest

__all__ = ["build", "check", "manifest"]
