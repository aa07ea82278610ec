"""Chat platforms. Each is one folder that implements `Channel`, and no service names any of them."""

from headrace.channels.errors import (
    ChannelError,
    PermanentError,
    TransientError,
    Unreachable,
    WebhookRefused,
)
from headrace.channels.http import Http
from headrace.channels.interface import Audience, Channel, Incoming, Intake, Part, Webhook, utterance
from headrace.channels.registry import Channels

__all__ = [
    "Audience",
    "Channel",
    "ChannelError",
    "Channels",
    "Http",
    "Incoming",
    "Intake",
    "Part",
    "PermanentError",
    "TransientError",
    "Unreachable",
    "Webhook",
    "WebhookRefused",
    "utterance",
]
