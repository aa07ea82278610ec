"""Following a replay, which the session's owner runs."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import aiohttp
import orjson
from pydantic import BaseModel, ConfigDict, Field

from headrace.owners import PATIENCE_SECONDS, RETRY_PAUSE_SECONDS, Owners

DEFAULT_STEPS = 100
MAX_STEPS = 100_000
MAX_PROMPT_CHARS = 200_000


class ReplayOrder(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: str | None = Field(default=None, description="Default: the one that gave each answer.")
    prompt: str | None = Field(default=None, max_length=MAX_PROMPT_CHARS, description="The system prompt.")
    after: int = Field(default=0, ge=0, lt=2**62, description="Only answers after this offset.")
    through: int | None = Field(default=None, ge=1, lt=2**62)
    max_steps: int = Field(default=DEFAULT_STEPS, ge=1, le=MAX_STEPS, description="Each is one model call.")


async def replay(owners: Owners, path: str, order: ReplayOrder) -> AsyncIterator[dict[str, Any]]:
    """Each step, and then `done` or `error`. After a failover, the next owner does the rest."""
    loop = asyncio.get_running_loop()
    deadline = loop.time() + owners.patience_seconds
    while loop.time() < deadline:
        with suppress(aiohttp.ClientError, ConnectionError, TimeoutError):
            async with owners.connect(path, "replay") as connection:
                await connection.send_json(order.model_dump())
                started, steps_left = loop.time(), order.max_steps
                async for message in connection:
                    if message.type is not aiohttp.WSMsgType.TEXT:
                        break
                    yield (step := orjson.loads(message.data))
                    if "offset" not in step:
                        return
                    order = order.model_copy(
                        update={"after": step["offset"], "max_steps": order.max_steps - 1}
                    )
                # An owner that hangs up at once, again and again, earns no more patience.
                if order.max_steps < steps_left or loop.time() - started > PATIENCE_SECONDS:
                    deadline = loop.time() + owners.patience_seconds
        await asyncio.sleep(RETRY_PAUSE_SECONDS)
    yield {"error": f"the agent service went away; the replay got as far as offset {order.after}"}
