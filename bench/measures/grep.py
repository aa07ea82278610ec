"""A turn whose one tool call greps the whole workspace for a single line."""

import secrets
from collections.abc import AsyncIterator

from bench.figures import Figure
from bench.growth import at_two_sizes
from bench.stage import Stage
from bench.systems.headrace import Headrace
from bench.turns import Script
from bench.workload import ToolCall, random_text

USUAL_FILES = 1000
FILES_PER_FOLDER = 50
FILE_BYTES = 8 * 1024


async def measure(stage: Stage) -> AsyncIterator[Figure]:
    async with stage.running(Headrace) as running:
        workspace, text = running.system.surroundings.workspace, random_text(FILE_BYTES)
        needle = f"needle {secrets.token_hex()}"
        (workspace / "needle.txt").write_text(needle)
        script = Script([ToolCall("grep", {"pattern": r"needle \w+"}, proof=needle)])

        async def grow(added: range) -> None:
            for number in added:
                folder = workspace / f"folder-{number // FILES_PER_FOLDER}"
                folder.mkdir(exist_ok=True)
                (folder / f"{number}.txt").write_text(text)

        probes = {"a turn that greps": lambda: running.users.ask(script)}
        async for figure in at_two_sizes(stage.sized(USUAL_FILES), "files", grow, probes):
            yield figure
