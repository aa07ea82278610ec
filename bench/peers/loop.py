"""The bare agent loop. Each engine supplies only the way to make a step durable."""

import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import orjson

from bench.peers.model import call_model
from bench.peers.web import Json, post

RunStep = Callable[..., Awaitable[Any]]
"""Takes an async function and its arguments, and records the result before returning it."""

_WORKSPACE = Path(os.environ["PEER_WORKSPACE"])
_SEND_MESSAGE_URL = os.environ["PEER_BOT_URL"] + "/sendMessage"


async def take_turn(run_step: RunStep, chat: int, text: str) -> None:
    messages: list[Json] = [{"role": "user", "content": text}]
    while calls := (answer := await run_step(call_model, messages)).get("tool_calls"):
        messages.append(answer)
        for call in calls:
            result = await run_step(read, call["function"]["arguments"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    await run_step(send_message, chat, answer["content"])


async def read(arguments: str) -> str:
    # A small cached file is read faster than a thread can be woken.
    return Path(_WORKSPACE, orjson.loads(arguments)["path"]).read_text()  # noqa: ASYNC240


async def send_message(chat: int, text: str) -> None:
    await post(_SEND_MESSAGE_URL, {"chat_id": chat, "text": text})
