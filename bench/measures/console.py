"""Loading the web console in Chromium, until a long session's last reply is on the page."""

import shutil
from collections.abc import AsyncIterator

from bench.errors import NotInstalled
from bench.figures import Figure
from bench.growth import at_two_sizes
from bench.stage import Stage
from bench.systems.headrace import Headrace

USUAL_EVENTS = 1000
CHAT = 1_000_000
PATH = f"/telegram/{CHAT}"


async def measure(stage: Stage) -> AsyncIterator[Figure]:
    from playwright.async_api import async_playwright

    if not (chromium := shutil.which("chromium")):
        raise NotInstalled("the console's measure needs `chromium` on PATH")
    async with stage.running(Headrace) as running, async_playwright() as playwright:
        headrace, users = running.system, running.users
        running.model.writes_summaries = True
        page = await (await playwright.chromium.launch(executable_path=chromium)).new_page()
        await page.goto((await headrace.cli("console")).split()[-1])
        await page.get_by_role("heading", name="Sessions").wait_for()

        async def grow(added: range) -> None:
            while True:
                await users.ask(running.standard, CHAT)
                (session,) = (await headrace.get("/streams", prefix=PATH))["sessions"]
                if session["offset"] >= added.stop:
                    return

        async def open_session() -> None:
            await page.goto("about:blank")
            await page.goto(f"{headrace.url}/console/#/session{PATH}")
            await page.get_by_text(running.ledger.turns[len(running.ledger.turns)].answer).wait_for()

        probes = {"console: opening a session": open_session}
        async for figure in at_two_sizes(stage.sized(USUAL_EVENTS), "events", grow, probes):
            yield figure
