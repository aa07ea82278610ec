"""`headrace process`, with the same file over both transports and only a processor's rights."""

import pytest

from tests.processors.support import PATIENT, broker_login, issue, user_texts

SOURCE = """
contributes = True
prefixes = ["/team"]
initial_state = 0

def reduce(pings, event):
    return pings + (event.type == "ping")

async def after_append(event, pings, append):
    if event.type == "ping":
        print("handled", event.payload["id"], flush=True)
        await append("pong", {"number": pings, "chars": len(event.payload["text"])})
    elif event.type == "message.received":
        await append.context(f"{pings} pings so far")
"""


@pytest.mark.parametrize("transport", ["kafka", "http"])
async def test_a_processor_neither_repeats_nor_skips_across_downtime(headrace, model, kafka, transport):
    async def ping(name, text="a\u2028b", path="/team/a"):
        await headrace.append(path, "ping", {"id": name, "text": text}, wait="commit")

    async def pongs(count):
        return [tuple(e["payload"].values()) for e in await headrace.wait_for("/team/a", "pong", count)]

    def start():
        return headrace.launch("process", "counter.py", "--over", transport, **env).ready()

    def handled(process):
        return [line.split()[1] for line in process.output.splitlines() if line.startswith("handled")]

    (headrace.folder / "counter.py").write_text(SOURCE)
    headrace.configure(PATIENT)
    await headrace.up()
    token = await issue(headrace, "counter", ["/team"], ["*"], ["pong", "context.contributed"])
    env = {"HEADRACE_TOKEN": token, **await broker_login(headrace, kafka)}
    await ping("before-its-time")

    # Killed before it has seen anything, it must still know where it began.
    (await start()).kill()
    await ping("missed")
    second = await start()
    await ping("outside", path="/teammate")
    await ping("large", "x" * 2_000_000)
    assert await pongs(2) == [(2, 3), (3, 2_000_000)]
    await headrace.ask("/team/a", "How many?")
    assert "3 pings so far" in user_texts(model.requests[-1])[0]
    assert await second.stop() == 0
    assert handled(second) == ["missed", "large"]

    await ping("missed-again")
    third = await start()
    assert (await pongs(3))[2:] == [(4, 3)]
    assert handled(third) == ["missed-again"]
    assert {event["provenance"] for event in await headrace.events("/team/a", "pong")} == {
        "processor:counter"
    }

    await headrace.http.delete("/streams/team/a")
    await ping("afresh")
    assert await pongs(1) == [(1, 3)]

    await headrace.http.delete("/tokens/counter")
    await ping("revoked")
    assert await third.exit_status() == 1
    assert "refused HEADRACE_TOKEN" in third.output
