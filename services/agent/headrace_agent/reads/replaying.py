"""Puts a session's recorded requests to another model, or with another system prompt.

Each request holds the recorded history, tool results included, whatever the step before it answered
this time. So no tool runs, nothing is journalled, and every step can be compared.
"""

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import Any

from aiohttp import web

from headrace.errors import HeadraceError, Unavailable
from headrace.events import Event
from headrace.events.steps import OUTAGE_KINDS, Answer, ModelAnswered
from headrace_agent.backoff import backoff_ms
from headrace_agent.core.comparing import compare
from headrace_agent.core.request import Request, UserMessage
from headrace_agent.core.rules import Rules
from headrace_agent.core.sizes import clip, text_tokens
from headrace_agent.core.state import Session
from headrace_agent.core.thinking import room_tokens
from headrace_agent.models import ModelError, Models, check_model
from headrace_agent.partition import Partition
from headrace_agent.reads.history import answers, request_for, stored_prompt

MAX_ATTEMPTS = 4
MAX_PAUSE_MS = 60_000
MAX_QUESTION_CHARS = 300


async def replay(request: web.Request, partition: Partition) -> web.StreamResponse:
    """Takes one order over a WebSocket. Sends a message for each step, and then `done` or `error`."""
    connection = web.WebSocketResponse(compress=False, max_msg_size=0)
    await connection.prepare(request)
    order = await connection.receive_json()
    # Answers the reader's pings. When it leaves, the handler is cancelled.
    listening = asyncio.create_task(connection.receive())
    try:
        with suppress(Unavailable, ConnectionError):  # the reader goes on with the next owner
            await connection.send_json(await _send_steps(connection, partition, request.query["path"], order))
    finally:
        listening.cancel()
    return connection


async def _send_steps(
    connection: web.WebSocketResponse, partition: Partition, path: str, order: dict[str, Any]
) -> dict[str, Any]:
    """Returns the last message."""
    steps = 0
    try:
        async for session, event, answer in answers(partition, path, order["after"], order["through"]):
            if steps == order["max_steps"]:
                return {"done": True, "has_more": True}
            request = await _changed_request(partition, session, event, answer, order)
            await connection.send_json(await _step(partition.crew.models, request, event, answer))
            steps += 1
    except Unavailable:
        raise
    except HeadraceError as error:
        return {"error": str(error)}
    return {"done": True, "has_more": False}


async def _changed_request(
    partition: Partition, session: Session, event: Event, answer: ModelAnswered, order: dict[str, Any]
) -> Request:
    model = order["model"] or answer.model
    check_model(model)
    if not (stored := await stored_prompt(partition, answer.prompt)):
        raise HeadraceError(f"the prompt of the answer at offset {event.offset} is not stored")
    if order["prompt"] is not None:
        stored = stored.model_copy(update={"system": order["prompt"]})
    rules: Rules = replace(
        partition.crew.rules_of(session.agent_path),
        prompt_tokens=text_tokens(stored.system + stored.tools),
    )
    room = min(answer.room_tokens, room_tokens(session, model, rules))
    return request_for(
        session, event, answer.model_copy(update={"model": model, "room_tokens": room}), stored
    )


async def _step(models: Models, request: Request, event: Event, recorded: Answer) -> dict[str, Any]:
    question = next((m.text for m in reversed(request.messages) if isinstance(m, UserMessage)), "")
    step = {
        "offset": event.offset,
        "question": clip(question, MAX_QUESTION_CHARS),
        "recorded": _shown(recorded),
    }
    try:
        replayed = await _patiently(models, request)
    except ModelError as error:
        if error.kind == "denied":
            raise HeadraceError(
                f"{request.model} refused the API key or the account: {error.message}"
            ) from None
        return step | {"verdict": "failed", "failure": error.message}
    return step | {"verdict": compare(recorded, replayed), "replayed": _shown(replayed)}


async def _patiently(models: Models, request: Request) -> Answer:
    for failures in range(MAX_ATTEMPTS - 1):
        try:
            return await models.answer(request, lambda _: None)
        except ModelError as error:
            pause_ms = backoff_ms(failures, error.retry_after_seconds)
            if error.kind not in OUTAGE_KINDS or pause_ms > MAX_PAUSE_MS:
                raise
        await asyncio.sleep(pause_ms / 1000)
    return await models.answer(request, lambda _: None)


def _shown(answer: Answer) -> dict[str, Any]:
    return answer.model_dump(include={"model", "text", "tool_calls", "usage"})
