"""A contributor that takes 10 ms over each message, for `headrace process`."""

import asyncio

from headrace.processors import Append, Event

contributes = True
consumes = ["message.received"]


async def after_append(event: Event, state: None, append: Append) -> None:
    await asyncio.sleep(0.01)
    await append.context("The notes were last changed on Monday.")
