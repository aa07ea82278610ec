"""Telegram's updates as what people said."""

import logging
import re
from dataclasses import dataclass, field, replace

from cachetools import LRUCache
from pydantic import ValidationError

from headrace.channels.errors import ChannelError
from headrace.channels.interface import Incoming, Intake, pressed, utterance
from headrace.channels.telegram.api import BotApi
from headrace.channels.telegram.wire import CallbackQuery, Message, Place, Update, User
from headrace.errors import explain
from headrace.events.inputs import Attachment, CommandReceived, MessageReceived

ALBUM_HOLD_MS = 1500
MAX_ALBUM_ITEMS = 10
MAX_REMEMBERED_ALBUMS = 256
MAX_REMEMBERED_TEXTS = 10_000
USERNAME_TIMEOUT_SECONDS = 5
ANSWER_TIMEOUT_SECONDS = 2

_UNUSABLE = "This button no longer works. Type the command instead."
_NOT_ALLOWED = "I don't know you, so nothing was done."

_COMMAND_TARGET = re.compile(r"(\s*/\w+)@(\w+)")
_START = re.compile(r"/start(\s|$)")

logger = logging.getLogger(__name__)


@dataclass
class _Album:
    is_addressed: bool = False
    overheard: dict[str, Incoming] = field(default_factory=dict)


class Updates:
    def __init__(self, api: BotApi) -> None:
        self._api = api
        self._albums: LRUCache[tuple[str, str], _Album] = LRUCache(MAX_REMEMBERED_ALBUMS)
        self._texts: LRUCache[tuple[int, int], tuple[int, int]] = LRUCache(MAX_REMEMBERED_TEXTS)

    async def store(self, intake: Intake, raw: object) -> None:
        """Ignores the kinds that Headrace doesn't use. Raises ChannelError if it must be asked again."""
        try:
            update = Update.model_validate(raw)
        except ValidationError as error:
            logger.warning("ignoring a Telegram update that can't be read: %s", explain(error))
            return
        # Update ids start afresh after a quiet week, so they are keys and never a high-water mark.
        key = f"telegram:{self._api.bot_id}:{update.update_id}"
        if update.callback_query:
            await self._press(intake, update.callback_query, key)
        for incoming in await self._read(update, key):
            await intake.accept(incoming)

    async def _press(self, intake: Intake, query: CallbackQuery, key: str) -> None:
        incoming = _read_press(query, key)
        toast = _UNUSABLE if incoming is None else "" if await intake.accept(incoming) else _NOT_ALLOWED
        try:
            answer = {"callback_query_id": query.id, "text": toast}
            await self._api.call("answerCallbackQuery", answer, ANSWER_TIMEOUT_SECONDS)
        except ChannelError as error:  # it only stops a spinner, and is refused for a late or repeated press
            logger.info("can't acknowledge a button press: %s", error)

    async def _read(self, update: Update, key: str) -> list[Incoming]:
        if stop := update.stopped_message_generation:
            path, user = _path(stop, is_topic=True), str(stop.chat.id)
            return [Incoming(path, key, user, f"telegram/{user}", CommandReceived(name="stop"))]
        message = update.message or update.edited_message
        if message is None or self._is_unchanged(update, message):
            return []
        incoming = await self._read_message(message, key, is_edit=update.message is None)
        if incoming and incoming.group_id and message.media_group_id:
            return self._with_album(incoming, message.media_group_id)
        return [incoming] if incoming else []

    async def _read_message(self, message: Message, key: str, *, is_edit: bool) -> Incoming | None:
        chat, is_group = message.chat, message.chat.type != "private"
        author = _author(message)
        text, attachments = _text(message, is_edit), () if is_edit else _attachments(message)
        if author is None or not (text or attachments):
            return None
        is_addressed, target = True, ""
        if targeted := _COMMAND_TARGET.match(text):
            text, target = targeted[1] + text[targeted.end() :], targeted[2]
        if is_group:
            username = await self._api.username(USERNAME_TIMEOUT_SECONDS)
            if target and target.lower() != username.lower():
                return None
            mention = re.compile(rf"(?<![\w/])@{re.escape(username)}\b", re.IGNORECASE)
            is_addressed = bool(target or mention.search(text)) or self._points_at_bot(message)
            if leading := mention.match(text):
                text = text[leading.end() :].lstrip(" ,:") or text
        replied = _replied(message)
        payload = utterance(
            MessageReceived(
                text="/help" if _START.match(text) else text,
                message_id=str(message.message_id or ""),
                speaker=author[1] if is_group else "",
                quote=message.quote.text if message.quote else _text(replied, False) if replied else "",
                is_edit=is_edit,
                attachments=attachments,
                hold_ms=ALBUM_HOLD_MS if message.media_group_id else 0,
            )
        )
        return Incoming(
            path=_path(message, message.is_topic_message),
            key=key,
            user_id=author[0],
            user_name=author[1],
            scope=f"telegram/{chat.id}",
            payload=payload,
            group_id=str(chat.id) if is_group else "",
            is_addressed=is_addressed or isinstance(payload, CommandReceived),
        )

    def _points_at_bot(self, message: Message) -> bool:
        replied = _replied(message)
        users = [entity.user for entity in (*message.entities, *message.caption_entities)]
        users.append(replied.sender if replied else None)
        return any(user and str(user.id) == self._api.bot_id for user in users)

    def _is_unchanged(self, update: Update, message: Message) -> bool:
        """Telegram also reports edits that a bot can't see, such as a new reaction."""
        place, content = (message.chat.id, message.message_id), hash(message.text or message.caption)
        if update.edited_message and (known := self._texts.get(place)) and known[0] == content:
            return known[1] != update.update_id  # a redelivery may not have been stored yet
        self._texts[place] = content, update.update_id
        return False

    def _with_album(self, incoming: Incoming, album_id: str) -> list[Incoming]:
        """In a group, a mention in one caption addresses the whole album."""
        album = self._albums.setdefault((incoming.path, album_id), _Album())
        if incoming.is_addressed:
            album.is_addressed = True
            return [*album.overheard.values(), incoming]
        addressed = replace(incoming, is_addressed=True)
        if album.is_addressed:
            return [addressed]
        if len(album.overheard) < MAX_ALBUM_ITEMS:
            album.overheard[incoming.key] = addressed
        return []


def _read_press(query: CallbackQuery, key: str) -> Incoming | None:
    message, user = query.message, query.sender
    # Of a message that the bot can no longer see (date 0), Telegram leaves out the topic.
    if message is None or user.is_bot or (message.date == 0 and message.chat.is_forum):
        return None
    if not (command := pressed(query.data, str(message.message_id))):
        return None
    return Incoming(
        path=_path(message, message.is_topic_message),
        key=key,
        user_id=str(user.id),
        user_name=_name(user),
        scope=f"telegram/{message.chat.id}",
        payload=command,
        group_id="" if message.chat.type == "private" else str(message.chat.id),
    )


def _path(place: Place, is_topic: bool) -> str:
    # Plain reply chains have a thread id too, and they are no sessions.
    topic = f"/{place.message_thread_id}" if is_topic and place.message_thread_id else ""
    return f"/telegram/{place.chat.id}{topic}"


def _author(message: Message) -> tuple[str, str] | None:
    """The id and name of a person. An anonymous admin goes by the group's."""
    if chat := message.sender_chat:
        return (str(chat.id), chat.title) if chat.id == message.chat.id else None
    if (user := message.sender) is None or user.is_bot:
        return None
    return str(user.id), _name(user)


def _name(user: User) -> str:
    return f"{user.first_name} {user.last_name}".strip() or user.username or str(user.id)


def _replied(message: Message) -> Message | None:
    """In a topic, a message that replies to nothing is reported as replying to the topic's creation."""
    replied = message.reply_to_message
    return replied if replied and replied.forum_topic_created is None else None


def _text(message: Message, is_edit: bool) -> str:
    if message.sticker:
        return f"[sticker] {message.sticker.emoji}".strip()
    if message.location and not is_edit:  # a live location is edited every few seconds
        return f"[location] {message.location.latitude}, {message.location.longitude}"
    hidden_links = [entity.url for entity in (*message.entities, *message.caption_entities) if entity.url]
    return "\n".join([message.text or message.caption, *(f"[link] {url}" for url in hidden_links)])


def _attachments(message: Message) -> tuple[Attachment, ...]:
    largest_photo = max(message.photo, key=lambda size: size.width, default=None)
    for media, stem, suffix, media_type in (
        (largest_photo, "photo", ".jpg", "image/jpeg"),
        (message.voice, "voice", ".ogg", "audio/ogg"),
        (message.document, "document", "", "application/octet-stream"),
        (message.audio, "audio", ".mp3", "audio/mpeg"),
        (message.video or message.video_note, "video", ".mp4", "video/mp4"),
    ):
        if media:
            attachment = Attachment(
                source=media.file_id,
                name=media.file_name or f"{stem}-{message.message_id}{suffix}",
                media_type=media.mime_type or media_type,
                is_voice=media is message.voice,
            )
            return (attachment,)
    return ()
