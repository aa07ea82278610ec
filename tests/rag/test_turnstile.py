import asyncio

from headrace_rag.turnstile import MAX_PROMPT_WAIT_MS, Turnstile


async def test_those_still_in_time_go_first_and_one_who_leaves_holds_nobody_up():
    now, order = 0, []
    turnstile = Turnstile(lambda: now)

    async def search(name):
        async with turnstile.passing():
            order.append(name)

    tasks = {}
    async with turnstile.passing():
        for name in ("late", "gone", "first", "second"):
            now = 0 if name == "late" else MAX_PROMPT_WAIT_MS + 1
            tasks[name] = asyncio.create_task(search(name))
            await asyncio.sleep(0)
    tasks["gone"].cancel()
    await asyncio.wait(tasks.values())
    assert order == ["first", "second", "late"]
