"""Telegram. Sessions are `/telegram/CHAT`, and `/telegram/CHAT/TOPIC` in a forum."""

from headrace.channels.telegram.channel import Telegram

__all__ = ["Telegram"]
