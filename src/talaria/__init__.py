"""Talaria: one self-hosted assistant for Slack, Telegram, Discord and email."""
