"""What the console needs of the API."""

import asyncio

import httpx
import pytest

from headrace import sign_in
from headrace.clock import now_ms
from headrace.events import Custom, Event
from headrace.sign_in import LINK_MINUTES, PASS_SECONDS, SignIn
from headrace_ingest.console.markup import markup
from tests.support.deployment import TOKEN, until


def test_tickets_and_passes_expire_and_stand_in_for_nothing_else(monkeypatch):
    signer = SignIn("token")
    ticket = signer.ticket()
    signed, proof = signer.redeem(ticket)

    assert signer.admits(signed, proof)
    assert not signer.admits(signed, signer.redeem(ticket)[1])
    assert not signer.admits(ticket, proof)
    assert not any(map(signer.redeem, (signed, ticket[:-2], "", "é.é.é")))
    assert not SignIn("another token").admits(signed, proof)
    monkeypatch.setattr(sign_in, "now_ms", lambda: now_ms() + (LINK_MINUTES + 1) * 60_000)
    assert not signer.redeem(ticket)
    assert signer.admits(signed, proof)
    monkeypatch.setattr(sign_in, "now_ms", lambda: now_ms() + (PASS_SECONDS + 60) * 1000)
    assert not signer.admits(signed, proof)


@pytest.mark.parametrize(
    ("source", "children"),
    [
        ("<b>x</b> &amp; \\*", ["<b>x</b> & *"]),
        ("[x](tg://user?id=1)", ["x"]),
        (
            "![](https://a.example/p)",
            [{"tag": "a", "href": "https://a.example/p", "children": ["https://a.example/p"]}],
        ),
        (">" * 100 + " deep", [">" * 100 + " deep"]),
    ],
)
def test_markdown_becomes_harmless_elements(source, children):
    assert markup(source) == [{"tag": "p", "children": children}]


async def test_a_browser_needs_both_its_cookie_and_its_proof(headrace):
    await headrace.run("ingest")
    link = (await headrace.cli("console")).stdout.strip()
    assert link.startswith(f"{headrace.url}/console/#/sign-in/")
    assert TOKEN not in link

    async with httpx.AsyncClient(base_url=headrace.url, trust_env=False) as browser:
        page = await browser.get("/", follow_redirects=True)
        assert "default-src 'none'" in page.headers["content-security-policy"]
        refused = await browser.post("/console/sign-in", json={"ticket": TOKEN, "is_https": False})
        assert (refused.status_code, len(browser.cookies)) == (401, 0)
        offer = {"ticket": link.rpartition("/")[2], "is_https": False}
        granted = await browser.post("/console/sign-in", json=offer)
        assert {"HttpOnly", "SameSite=strict"} <= set(granted.headers["set-cookie"].split("; "))
        proof = {"Headrace-Console": granted.json()["proof"]}

        assert (await browser.post("/streams/demo", data={"text": "Hi"}, headers=proof)).status_code == 202
        assert (await browser.post("/streams/demo", data={"text": "Hi"})).status_code == 401
        for route in ("/lag", "/search?q=a", "/export", "/requests/demo?at=1"):
            assert (await browser.get(route)).status_code == 401
        lag = (await browser.get("/lag", headers=proof)).json()["lag"]
        assert sum(part["records"] for part in lag if part["group"].endswith(".agent")) == 1
        browser.cookies.clear()
        assert (await browser.get("/lag", headers=proof)).status_code == 401
        over_https = await browser.post("/console/sign-in", json=offer | {"is_https": True})
        assert "Secure" in over_https.headers["set-cookie"]


async def test_search_finds_phrases_in_any_case_page_by_page_and_nothing_erased(headrace):
    await headrace.up()
    await headrace.ask("/a", "The ÉCLAIR\nrecipe, please")
    await headrace.ask("/b", "A recipe for an éclair")
    await headrace.append("/c", "report", {"text": "x" * 1_000_000 + " éclair recipe"}, wait="commit")
    async with headrace.log() as log:
        note = Custom(type="note", body='"common words"')
        events = (
            Event(path=f"/n/{n % 7}", time=now_ms(), provenance="owner", payload=note) for n in range(700)
        )
        await asyncio.gather(*(log.publish(log.topics.inbox, event) for event in events))

    async def found(q, **query):
        hits = []
        while True:
            page = (await headrace.http.get("/search", params={"q": q, **query})).raise_for_status().json()
            hits += [(hit["path"], hit["offset"]) for hit in page["hits"]]
            if not page["next"]:
                return sorted(hits)
            query["after"] = page["next"]

    async def paths(q, **query):
        return {path for path, _ in await found(q, **query)}

    async def has_every_note():
        return await found("common") == [(f"/n/{n}", offset) for n in range(7) for offset in range(1, 101)]

    await until(has_every_note)
    assert await paths('"éclair recipe"') == await paths("“Éclair recipe”") == {"/a", "/c"}
    assert await paths("éclair recipe") == {"/a", "/b", "/c"}
    assert await paths("éclair", prefix="/b") == {"/b"}
    assert await paths(".*") == await paths("message.received") == set()
    await headrace.http.delete("/streams/a")
    assert await paths('"éclair recipe"') == {"/c"}
    for query in ({"q": '" "'}, {"q": "a", "after": "1"}):
        assert (await headrace.http.get("/search", params=query)).status_code == 422
