"""Slack's events as what people said."""

import logging
import re
from typing import Any

from pydantic import ValidationError

from headrace.channels.interface import Incoming, pressed, utterance
from headrace.channels.slack.api import WebApi
from headrace.channels.slack.wire import BlockActions, Callback, Message, MessageEvent
from headrace.errors import explain
from headrace.events.inputs import Attachment, MessageReceived

# Slack wants its answer within three seconds.
LOOKUP_TIMEOUT_SECONDS = 1.5

_SPOKEN = (None, "file_share", "thread_broadcast", "me_message")
_LINK = re.compile(r"<((?:https?|mailto):[^|>]*)(?:\|([^>]*))?>")

logger = logging.getLogger(__name__)


class Events:
    def __init__(self, api: WebApi) -> None:
        self._api = api
        self._bot_user = ""

    async def read(self, raw: Any) -> Incoming | None:
        """None for what Headrace doesn't use. Raises ChannelError if it must be asked again."""
        try:
            match raw:
                case {"type": "event_callback", "event": {"type": "message" | "app_mention"}}:
                    callback = Callback.model_validate(raw)
                    return _incoming(callback, await self._bot(callback))
                case {"type": "block_actions"}:
                    return _press(BlockActions.model_validate(raw))
        except ValidationError as error:
            logger.warning("ignoring a Slack event that can't be read: %s", explain(error))
        return None

    async def _bot(self, callback: Callback) -> str:
        for authorization in callback.authorizations:
            if authorization.is_bot and authorization.user_id:
                return authorization.user_id
        if not self._bot_user:
            self._bot_user = (await self._api.ask("auth.test", {}, LOOKUP_TIMEOUT_SECONDS))["user_id"]
        return self._bot_user


def as_typed(text: str) -> str:
    """Undo Slack's escaping and link markup."""
    text = _LINK.sub(
        lambda link: f"{link[2]} ({link[1]})" if link[2] and link[2] != link[1] else link[1], text
    )
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _incoming(callback: Callback, bot: str) -> Incoming | None:
    event, team = callback.event, callback.team_id
    message = _spoken(event)
    if message is None or message.bot_id or not message.user or message.user in (bot, "USLACKBOT"):
        return None
    is_direct = event.channel_type in ("im", "app_home") or event.channel.startswith("D")
    mention = re.compile(rf"\s*<@{re.escape(bot)}(\|[^>]*)?>[\s,:]*")
    leading = mention.match(message.text)
    text = as_typed(message.text[leading.end() :] or message.text if leading else message.text)
    attachments = () if message.edited else _attachments(message)
    quote = "\n".join(as_typed(shared.text) for shared in message.attachments if shared.is_share)
    if not (text or attachments or quote):
        return None
    thread = message.thread_ts if is_direct else message.thread_ts or message.ts
    # A mention arrives both as `app_mention` and as `message`, under different event ids.
    key = f"slack:{callback.api_app_id}:{team}:{event.channel}:{message.ts}"
    said = MessageReceived(
        text=text, message_id=message.ts, quote=quote, is_edit=bool(message.edited), attachments=attachments
    )
    return Incoming(
        path=_path(team, event.channel, thread),
        key=f"{key}:{message.edited.ts}" if message.edited else key,
        user_id=message.user,
        scope=f"slack/{team}/{message.user if is_direct else event.channel}",
        payload=utterance(said),
        group_id="" if is_direct else event.channel,
        is_addressed=is_direct
        or event.type == "app_mention"
        or message.parent_user_id == bot
        or bool(mention.search(message.text)),
        is_thread=not is_direct,
    )


def _press(press: BlockActions) -> Incoming | None:
    team, channel, user, message = press.team.id, press.channel.id, press.user.id, press.message
    (action,), is_direct = press.actions, channel.startswith("D")
    if not (command := pressed(action.value, message.ts)):
        return None
    return Incoming(
        # A top-level message names itself as its thread once someone has replied to it.
        path=_path(team, channel, None if message.thread_ts == message.ts else message.thread_ts),
        key=f"slack:{press.api_app_id}:{team}:{channel}:{message.ts}:{user}:{action.action_ts}",
        user_id=user,
        scope=f"slack/{team}/{user if is_direct else channel}",
        payload=command,
        group_id="" if is_direct else channel,
    )


def _path(team: str, channel: str, thread: str | None) -> str:
    return f"/slack/{team}/{channel}" + (f"/{thread}" if thread else "")


def _spoken(event: MessageEvent) -> Message | None:
    if event.subtype != "message_changed":
        return event if event.subtype in _SPOKEN else None
    new, old = event.message, event.previous_message
    # A link preview or a new reply also counts as a change.
    is_edited = new and new.edited and new.subtype in _SPOKEN and not (old and old.text == new.text)
    return new if is_edited else None


def _attachments(message: Message) -> tuple[Attachment, ...]:
    return tuple(
        Attachment(
            source=file.id,
            name=file.name or file.id,
            media_type=file.mimetype or "application/octet-stream",
            is_voice=file.subtype == "slack_audio",
        )
        for file in message.files
    )
