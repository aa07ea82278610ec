from prometheus_client import REGISTRY
from prometheus_client.parser import text_string_to_metric_families

from headrace_agent.late_context.window import Windows
from tests.fakes.model import Call, Fault, Reply, in_order
from tests.support.deployment import free_port, until
from tests.support.journal import milliseconds


async def total(headrace, name, url="/metrics", **labels):
    families = text_string_to_metric_families((await headrace.http.get(url)).text)
    samples = [sample for family in families for sample in family.samples]
    assert all(sample.name.startswith("headrace_") for sample in samples)
    return sum(
        s.value for s in samples if s.name == f"headrace_{name}" and labels.items() <= s.labels.items()
    )


async def test_lag_shows_while_the_agent_is_down_and_its_metrics_agree_with_the_journal(headrace, model):
    model.script = in_order(Fault(500), Reply(calls=[Call("ls", {"path": "."})]), Reply("Done."))
    group = headrace.env["HEADRACE_TOPIC_PREFIX"] + ".agent"
    await headrace.run("ingest")
    await headrace.send("/demo", "Go")
    await headrace.append("/other", "note", {})
    assert await total(headrace, "consumer_lag", group=group) == 2

    port = free_port()
    await headrace.run("agent", HEADRACE_HEALTH_PORT=str(port))
    (ending,) = await headrace.wait_for("/demo", "turn.completed")

    async def has_caught_up():
        text = (await headrace.http.get("/metrics")).text
        return group in text and await total(headrace, "consumer_lag", group=group) == 0

    async def agent(name, **labels):
        return await total(headrace, name, f"http://127.0.0.1:{port}/metrics", **labels)

    await until(has_caught_up)
    (message,) = await headrace.events("/demo", "message.received")
    usages = [event["payload"]["usage"] for event in await headrace.events("/demo", "model.answered")]
    assert await agent("turn_seconds_count", outcome="completed") == 1
    assert round(await agent("turn_seconds_sum") * 1000) == milliseconds(ending["time"]) - milliseconds(
        message["time"]
    )
    assert await agent("inbox_wait_seconds_count") >= 2
    assert await agent("step_seconds_count", kind="model") == 2
    assert await agent("step_seconds_count", kind="tool") == 1
    assert await agent("step_failures_total", kind="unavailable") == 1
    assert await agent("tokens_total", direction="input") == sum(usage["input_tokens"] for usage in usages)
    assert await agent("cost_usd_total") == sum(usage["cost_usd"] for usage in usages) > 0


async def test_a_window_is_a_hit_only_if_every_contributor_answered():
    def counts():
        name = "headrace_late_context_windows_total"
        return [REGISTRY.get_sample_value(name, {"outcome": outcome}) or 0 for outcome in ("hit", "missed")]

    windows, (hits, misses) = Windows(), counts()
    windows.open(1, ["quick"], 1)
    windows.open(2, ["quick", "slow"], 1)
    for offset in (1, 2):
        windows.answered(offset, "quick")
    await windows.closed(2)
    assert counts() == [hits + 1, misses + 1]
