"""A turn whose one tool call recalls a single note from a user's memory."""

import json
import secrets
from collections.abc import AsyncIterator

from bench.figures import Figure
from bench.growth import at_two_sizes
from bench.stage import Stage
from bench.systems.headrace import Headrace
from bench.systems.system import Surroundings
from bench.turns import Script
from bench.workload import SYSTEM_PROMPT, ToolCall, random_text

USUAL_NOTES = 200
NOTE_BYTES = 200
CHAT = 1_000_000


class Remembering(Headrace):
    """One chat has the `recall` tool."""

    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__(surroundings)
        with (surroundings.folder / "headrace.toml").open("a") as config:
            agent = f'paths = ["/telegram/{CHAT}"]\ntools = ["recall"]\nprompt = {json.dumps(SYSTEM_PROMPT)}'
            print(f"[agents.remembering]\n{agent}", file=config)


async def measure(stage: Stage) -> AsyncIterator[Figure]:
    async with stage.running(Remembering) as running:
        running.model.tool_names = frozenset({"recall"})

        async def remember(text: str) -> None:
            url = f"/memory/notes?scope=telegram/{CHAT}"
            await running.system.post(url, json.dumps({"text": text}).encode())

        async def grow(added: range) -> None:
            for _ in added:
                await remember(random_text(NOTE_BYTES))

        await remember(needle := f"The needle is {secrets.token_hex()}")
        script = Script([ToolCall("recall", {"query": "needle"}, proof=needle)])
        probes = {"a turn that recalls": lambda: running.users.ask(script, CHAT)}
        async for figure in at_two_sizes(stage.sized(USUAL_NOTES), "notes", grow, probes):
            yield figure
