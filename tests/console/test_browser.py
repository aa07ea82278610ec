"""The console in headless Chromium, against real processes."""

import asyncio
import re

from playwright.async_api import expect

from headrace.clock import now_ms
from headrace.events import Custom, Event
from headrace.events.steps import TurnCompleted
from tests.fakes.model import Call, Fault, Reply, in_order
from tests.support.deployment import TOKEN
from tests.support.journal import Gate

HOSTILE = '<img src=x onerror="document.title=1"><script>document.title=1</script><b>bold</b>'


async def sign_in(page, process):
    await page.goto(re.search(r"http\S+/sign-in/\S+", process.output)[0])
    await expect(page.get_by_role("heading", name="Sessions")).to_be_visible()


async def say(page, text):
    await page.get_by_role("textbox", name="Message").fill(text)
    await page.keyboard.press("Enter")


async def test_sign_in_chat_approve_inspect_fork_stop_and_sign_out(headrace, model, page):
    headrace.configure('[tools.policy]\nwrite = "ask"')
    rest, never = asyncio.Event(), Gate()
    write = Call("write", {"path": "a.txt", "content": "hello"})
    answer = Reply("**Saved** it to `a.txt`, as you asked.", hold=rest)
    model.script = in_order(Fault(503), Reply(calls=[write]), answer)
    up = await headrace.up()
    await page.goto(headrace.url)
    await expect(page.get_by_role("heading", name="Sign in to Headrace")).to_be_visible()
    await sign_in(page, up)
    assert TOKEN not in up.output
    assert "sign-in" not in page.url

    await page.get_by_role("button", name="Start a chat").click()
    await say(page, "Save a greeting")
    await expect(page.locator(".status")).to_have_text("Needs approval")
    await expect(page.get_by_role("link", name="Approvals")).to_contain_text("1")
    assert not (headrace.workspace / "a.txt").exists()
    await page.get_by_role("button", name="Approve").click()
    await expect(page.locator(".draft strong")).to_have_text("Saved")
    await expect(page.locator(".from-agent")).to_have_count(0)
    rest.set()
    await expect(page.locator(".from-agent code")).to_have_text("a.txt")
    await expect(page.locator(".draft")).to_be_empty()
    assert (headrace.workspace / "a.txt").read_text() == "hello"
    await expect(page.locator(".waterfall summary")).to_contain_text(re.compile(r"4 steps.*1 retry.*tokens"))
    await expect(page.locator(".step")).to_contain_text(
        ["503", "→ write", "approved", "a.txt hello", "answer"]
    )

    await page.locator(".step").last.click()
    await expect(page.locator(".said .role")).to_have_text(["system", "user", "assistant", "tool"])
    async with page.expect_download() as download:
        await page.get_by_role("button", name="Download the exact request").click()
    assert (await (await download.value).path()).read_bytes() == model.requests[-1].raw

    model.script = in_order(Reply("Another ending."))
    await page.locator(".step", has_text="a.txt hello").click()
    await page.get_by_role("button", name="Fork from here").click()
    await expect(page.locator(".notice")).to_contain_text("Forked from /web/")
    await expect(page.locator(".from-agent .markdown")).to_have_text(["Another ending."])
    await expect(page.locator(".tree [aria-current]")).to_have_attribute("title", re.compile("^/forks/web/"))

    model.script = lambda _: never(Reply("Too late."))
    await say(page, "Think for ever")
    await expect(page.locator(".tree").get_by_role("img", name="working")).to_be_visible()
    await page.get_by_role("button", name="Stop", exact=True).click()
    await expect(page.locator(".notice").last).to_have_text("Stopped")

    await page.goto(f"{headrace.url}/console/#/session/a/../../export")
    await expect(page.locator(".empty")).to_contain_text("no '.' or '..' segment")

    await page.get_by_role("button", name="Sign out").click()
    await expect(page.get_by_role("heading", name="Sign in to Headrace")).to_be_visible()
    assert await page.context.cookies() == []


async def test_html_stays_text_on_every_page_and_the_lists_work_on_a_phone(headrace, model, page):
    headrace.configure('[tools.policy]\nwrite = "ask"')
    (headrace.workspace / "page.html").write_text(HOSTILE)
    links = "[a](javascript:alert(1)) ![picture](https://example.com/a.png)"
    model.script = in_order(
        Reply(calls=[Call("read", {"path": "page.html"})]),
        Reply(f"{HOSTILE}\n\n{links}"),
        Reply(calls=[Call("write", {"path": "b", "content": "<b>bold</b>"})]),
        Reply("Not written."),
    )
    up = await headrace.up()
    await headrace.ask("/demo", HOSTILE)
    await headrace.append("/demo", "schedule.created", {"task": HOSTILE, "cron": "0 0 1 1 *"})
    await headrace.append("/demo", "odd.event", None)
    await headrace.ask("/other", "Write")
    async with headrace.log() as log:
        refused = Event(path=HOSTILE, time=now_ms(), provenance="owner", payload=TurnCompleted(text=""))
        await log.publish(log.topics.inbox, refused)
    await sign_in(page, up)
    await page.set_viewport_size({"width": 375, "height": 700})

    async def shows_as_text(selector, text=HOSTILE):
        await expect(page.locator(selector).first).to_contain_text(text)
        await expect(page.locator("main :is(img, script, b)")).to_have_count(0)
        assert await page.evaluate("() => document.documentElement.scrollWidth") == 375

    async def go_to(name):
        await page.get_by_role("button", name="Sessions and pages").click()
        await page.locator(".sidebar").get_by_role("link", name=name).click()

    await go_to("demo")
    await expect(page.locator(".markdown a")).to_have_text(["picture"])
    await shows_as_text(".bubble")
    await shows_as_text(".from-agent")
    await page.locator(".step.tool").click()
    await shows_as_text(".inspector pre")
    await page.get_by_role("button", name="Close").click()
    await page.get_by_role("tab", name="Events").click()
    await shows_as_text(".event:has-text('message.received')")

    await go_to("Schedules")
    await shows_as_text(".list")
    page.once("dialog", lambda dialog: dialog.accept())
    await page.get_by_role("button", name="Cancel").click()
    await expect(page.get_by_text("Nothing is scheduled")).to_be_visible()

    await go_to("Approvals")
    await shows_as_text(".approval", "<b>bold</b>")
    await page.get_by_role("button", name="Deny").click()
    await expect(page.get_by_text("Nothing to approve")).to_be_visible()

    await go_to("Health")
    await shows_as_text(".list:has-text('only the agent may write')")
    await expect(page.locator(".list").first).to_contain_text(".inbox")
    await page.get_by_role("button", name="Send again").click()
    await expect(page.locator(".toast")).to_contain_text("doesn't take turn.completed")

    await page.get_by_role("button", name="Sessions and pages").click()
    await page.get_by_role("searchbox").fill('"<B>bold" script')
    await page.keyboard.press("Enter")
    await expect(page.locator(".hit mark")).to_have_text(["<b>bold"] * 3)
    await shows_as_text(".hit")
    await page.locator(".hit").last.click()
    await expect(page.locator(".inspector h2")).to_contain_text("message.received")


async def test_a_long_session_opens_at_its_end_and_reconnects_with_nothing_lost_or_doubled(
    headrace, model, page
):
    up = await headrace.up(HEADRACE_SESSION_TIMEOUT_SECONDS="2")
    async with headrace.log() as log:
        notes = (Custom(type="note", body=f'"note {number}"') for number in range(1, 10_001))
        events = (Event(path="/long", time=now_ms(), provenance="owner", payload=note) for note in notes)
        await asyncio.gather(*(log.publish(log.topics.inbox, event) for event in events))
    await headrace.ask("/long", "First")
    await sign_in(page, up)
    await expect(page.locator(".from-agent .markdown")).to_have_text(["You said: First"])

    model.script = in_order(Reply("A draft that the crash will cut", hold=asyncio.Event()), Reply("Whole."))
    await say(page, "Second")
    await expect(page.locator(".draft")).to_contain_text("A draft")
    up.kill()
    await expect(page.locator(".status")).to_have_text("Reconnecting")
    await say(page, "Kept")
    await expect(page.locator(".toast")).to_contain_text("can't be reached")
    await expect(page.get_by_role("textbox", name="Message")).to_have_value("Kept")
    await headrace.up()

    await expect(page.locator(".from-agent .markdown")).to_have_text(["You said: First", "Whole."])
    await expect(page.locator(".bubble")).to_have_text(["First", "Second"])
    await expect(page.locator(".status")).to_have_text("Idle")
    await page.get_by_role("tab", name="Events").click()
    assert await page.locator(".event").count() < 400
    await page.get_by_role("button", name="Show earlier").click()
    await expect(page.locator(".event").nth(599)).to_be_attached()
    offsets = list(map(int, await page.locator(".event .offset").all_text_contents()))
    assert offsets == list(range(offsets[0], offsets[-1] + 1))

    await page.goto(f"{headrace.url}/console/#/session/long?at=5000")
    await expect(page.locator(".inspector")).to_contain_text("note 5000")
    await page.get_by_role("button", name="Jump to the latest").click()
    await expect(page.locator(".bubble")).to_have_text(["First", "Second"])
    await headrace.http.delete("/streams/long")
    await expect(page.locator(".chat")).to_have_text("The history was erased")
