"""Sending one part, and sending it differently when Telegram objects to how it was sent."""

import re
from dataclasses import replace
from typing import Any

from headrace.channels.errors import PermanentError, Unreachable
from headrace.channels.interface import Part
from headrace.channels.telegram.api import BotApi, Refused

MAX_UPLOAD_BYTES = 50 * 2**20
MAX_PHOTO_BYTES = 10 * 2**20
GENERAL_TOPIC = 1

_PATH = re.compile(r"/telegram/(-?[0-9]{1,18})(?:/([0-9]{1,18}))?")
_PHOTO_TYPES = ("image/jpeg", "image/png")
# A preview makes Telegram fetch whatever address the model wrote, with whatever it put in it.
_NO_PREVIEW = {"is_disabled": True}


def address(path: str) -> dict[str, Any]:
    if not (match := _PATH.fullmatch(path)):
        raise Unreachable("the session's path is not /telegram/CHAT or /telegram/CHAT/TOPIC")
    chat, topic = int(match[1]), int(match[2] or GENERAL_TOPIC)
    return {"chat_id": chat} if topic == GENERAL_TOPIC else {"chat_id": chat, "message_thread_id": topic}


def is_private(path: str) -> bool:
    return not path.startswith("/telegram/-")


async def send(api: BotApi, path: str, part: Part) -> str:
    place, file = address(path), part.file
    if file and len(file.data) > MAX_UPLOAD_BYTES:
        raise PermanentError(f"Telegram takes files of up to {MAX_UPLOAD_BYTES // 2**20} MB")
    is_photo = file is not None and file.media_type in _PHOTO_TYPES and len(file.data) <= MAX_PHOTO_BYTES
    has_migrated = False
    # Each turn of the loop gives something up, so it ends.
    while True:
        try:
            return str((await _send(api, place, part, is_photo))["message_id"])
        except Refused as error:
            if error.migrated_to and not has_migrated:
                place, part, has_migrated = {"chat_id": error.migrated_to}, replace(part, reply_to=""), True
            elif part.reply_to and error.says("replied", "reply"):
                part = replace(part, reply_to="")
            elif part.markup and error.says("entit", "too long", "url"):
                part = replace(part, markup="")
            elif is_photo:
                is_photo = False
            else:
                raise


async def _send(api: BotApi, place: dict[str, Any], part: Part, is_photo: bool) -> Any:
    arguments, text = dict(place), part.markup or part.text
    if part.markup:
        arguments["parse_mode"] = "HTML"
    if place["chat_id"] < 0 and part.reply_to.isdecimal():
        arguments["reply_parameters"] = {
            "message_id": int(part.reply_to),
            "allow_sending_without_reply": True,
        }
    if part.choices:
        row = [{"text": choice.label, "callback_data": choice.command} for choice in part.choices]
        arguments["reply_markup"] = {"inline_keyboard": [row]}
    if part.file is None:
        return await api.call("sendMessage", arguments | {"text": text, "link_preview_options": _NO_PREVIEW})
    method, field = ("sendPhoto", "photo") if is_photo else ("sendDocument", "document")
    return await api.upload(method, arguments | {"caption": text}, field, part.file)
