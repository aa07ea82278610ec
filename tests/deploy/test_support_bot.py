"""examples/support-bot, laid out and set up as its Dockerfile says."""

import re
import shutil

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from tests.fakes.model import Call, Reply, in_order
from tests.fakes.model.script import text_of
from tests.support.deployment import until
from tests.support.programs import ROOT

EXAMPLE = ROOT / "examples/support-bot"
TOKEN = "the-shops-own-token"
ORDER = {"email": "kim@example.com", "status": "delivered", "items": ["chain"], "total": "24.00 EUR"}


@pytest.fixture
async def shop():
    async def handle(request):
        assert request.headers["Authorization"] == f"Bearer {TOKEN}"
        if request.method == "POST":
            server.refunds.append(request.headers["Idempotency-Key"])
        return web.json_response(ORDER)

    app = web.Application()
    app.add_routes([web.get("/orders/A-1001", handle), web.post("/orders/A-1001/refunds", handle)])
    async with Server(app) as server:
        server.refunds = []
        yield server


async def test_it_answers_from_its_documents_and_refunds_only_with_approval(headrace, model, shop):
    dockerfile = (EXAMPLE / "Dockerfile").read_text()
    shutil.copytree(
        EXAMPLE / re.search(r"COPY (\S+) /app", dockerfile)[1], headrace.folder, dirs_exist_ok=True
    )
    await headrace.up(
        **dict(re.findall(r"ENV (\w+)=/app/(\S+)", dockerfile)),
        HEADRACE_KNOWLEDGE_MODEL="none",
        SHOP_URL=f"http://127.0.0.1:{shop.port}",
        SHOP_TOKEN=TOKEN,
    )

    # Indexing goes on after start-up, and on a busy machine a search can miss the window.
    async def is_given_the_policy():
        await headrace.ask(f"/visitor/{len(model.requests)}", "Can I return an unused part for a refund?")
        return any("within 30 days" in text_of(message) for message in model.requests[-1].messages)

    await until(is_given_the_policy)
    assert model.requests[-1].tool_names == ["order_status", "refund_order"]

    order = {"order": "A-1001", "email": " Kim@example.com"}
    attempts = [
        Call("bash", {"command": "env"}),
        Call("order_status", order | {"email": "other@example.com"}),
        Call("order_status", order | {"order": "../admin"}),
        Call("order_status", order),
    ]
    refund = Call("refund_order", order | {"reason": "damaged"})
    model.script = in_order(Reply(calls=attempts), Reply(calls=[refund]), Reply("It is refunded."))
    await headrace.send("/customer", "My chain arrived damaged")

    (request,) = await headrace.wait_for("/customer", "approval.requested")
    results = sorted(
        (e["payload"] for e in await headrace.events("/customer", "tool.finished")), key=lambda r: r["index"]
    )
    assert [result["outcome"] for result in results] == ["error", "error", "error", "ok"]
    assert "delivered" in results[-1]["output"]
    assert not shop.refunds
    assert (await headrace.cli("approvals", "approve", request["payload"]["approval_id"])).returncode == 0
    await headrace.wait_for("/customer", "turn.completed")
    assert len(shop.refunds) == 1
    assert model.requests[-1].tool_results[-1] == "Refunded 24.00 EUR."
