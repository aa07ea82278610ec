"""What an event leaves out: the speaker's name, and what a thread held before the bot was called in.

Both are best effort, because the message matters more than either.
"""

import asyncio
import logging
from dataclasses import replace

from cachetools import TTLCache

from headrace.channels.errors import ChannelError
from headrace.channels.interface import Incoming
from headrace.channels.slack.api import WebApi
from headrace.channels.slack.events import LOOKUP_TIMEOUT_SECONDS, as_typed
from headrace.events.inputs import MessageReceived

MAX_FETCHED_MESSAGES = 200
MAX_SEED_MESSAGES = 30
MAX_SEED_MESSAGE_CHARS = 1000
MAX_REMEMBERED_NAMES = 10_000
NAME_LIFETIME_SECONDS = 3600

logger = logging.getLogger(__name__)


class Context:
    def __init__(self, api: WebApi) -> None:
        self._api = api
        self._names: TTLCache[str, str] = TTLCache(MAX_REMEMBERED_NAMES, NAME_LIFETIME_SECONDS)

    async def add_to(self, incoming: Incoming, *, is_joining: bool) -> Incoming:
        said, thread = incoming.payload, incoming.path.rpartition("/")[2]
        if not isinstance(said, MessageReceived):
            return incoming
        lookups = [self._speaker(incoming.user_id)]
        if is_joining and thread != said.message_id:
            lookups.append(self._earlier(incoming.group_id, thread, said.message_id))
        speaker, *earlier = await asyncio.gather(*lookups)
        quote = "\n".join(filter(None, [*earlier, said.quote]))
        return replace(incoming, payload=said.model_copy(update={"speaker": speaker, "quote": quote}))

    async def _speaker(self, user: str) -> str:
        if name := self._names.get(user):
            return name
        try:
            found = (await self._api.ask("users.info", {"user": user}, LOOKUP_TIMEOUT_SECONDS)).get(
                "user", {}
            )
        except ChannelError as error:
            logger.info("can't look up a Slack user's name: %s", error)
            return user
        name = found.get("profile", {}).get("display_name") or found.get("real_name")
        # With the id, the model can tell who `<@U1>` in a message is.
        self._names[user] = speaker = f"{name} ({user})" if name else user
        return speaker

    async def _earlier(self, channel: str, thread: str, before: str) -> str:
        window = {"channel": channel, "ts": thread, "latest": before, "limit": str(MAX_FETCHED_MESSAGES)}
        try:
            answer = await self._api.ask("conversations.replies", window, LOOKUP_TIMEOUT_SECONDS)
        except ChannelError as error:
            logger.warning("can't read a Slack thread's history: %s", error)
            return ""
        messages = [message for message in answer.get("messages", ()) if message.get("ts") != before]
        lines = []
        for message in messages[:1] + messages[1:][1 - MAX_SEED_MESSAGES :]:
            user, text = message.get("user", "a bot"), as_typed(message.get("text", ""))
            lines.append(f"{self._names.get(user, user)}: {text[:MAX_SEED_MESSAGE_CHARS]}")
        return "\n".join(lines)
