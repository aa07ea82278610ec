"""Slack. Sessions are `/slack/TEAM/CHANNEL/THREAD`, and `/slack/TEAM/CHANNEL` for a DM's top level."""

from headrace.channels.slack.channel import Slack

__all__ = ["Slack"]
