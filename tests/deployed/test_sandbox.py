from contextlib import aclosing

import pytest

from headrace.deployed.sandbox import CodeFailed, Sandbox
from headrace.processors import Event

PING = Event("ping", {"n": 2}, "/a", 7, 1_700_000_000_000, "owner")


@pytest.fixture
async def sandbox():
    async with aclosing(Sandbox()) as sandbox:
        yield sandbox


def handler(*lines):
    return "async def after_append(event, state, append):\n" + "".join(f"    {line}\n" for line in lines)


async def test_reduce_runs_first_and_effects_only_when_asked(sandbox):
    source = "def reduce(state, event): return state + event.payload['n']\n"
    source += handler("await append('pong', {'sum': state, 'at': event.offset}, key='k')")
    handled = await sandbox.handle(source, "1", PING, has_effects=True)
    folded = await sandbox.handle(source, "1", PING, has_effects=False)
    assert [(a.type, a.payload, a.key) for a in handled.appends] == [("pong", {"sum": 3, "at": 7}, "k")]
    assert (handled.state, folded.state, folded.appends) == ("3", "3", [])


async def test_an_event_gives_the_same_appends_every_time(sandbox):
    source = "import random, time\nseen = []\n"
    source += handler("seen.append(1)", "await append('x', [len(seen), time.time(), random.random()])")
    first, second = [await sandbox.handle(source, "null", PING, has_effects=True) for _ in range(2)]
    assert first == second
    assert first.appends[0].payload[:2] == [1, 1_700_000_000]


async def test_source_may_have_a_byte_order_mark_and_windows_line_ends(sandbox):
    source = "\ufeffinitial_state = [1]\r\n" + handler("pass").replace("\n", "\r\n")
    assert (await sandbox.describe(source)).state == "[1]"


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("x = 1\ndef after_append(:", "line 2: SyntaxError"),
        ("x = 1", "define after_append"),
        ("after_append = 3", "define after_append"),
        ("import socket", "line 1: ModuleNotFoundError"),
        ("while True: pass", "TimeoutError"),
        ("consumes = 'ping'\n" + handler("pass"), "consumes is a list"),
        ("contributes = True\n" + handler("pass"), "late context"),
        ("initial_state = {1}\n" + handler("pass"), "JSON"),
    ],
)
async def test_bad_source_is_refused_with_the_cause(sandbox, source, cause):
    with pytest.raises(CodeFailed, match=cause):
        await sandbox.describe(source)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("event.payload['missing']", "line 2: KeyError"),
        ("open(event.path).read()", "PermissionError"),
        ("for _ in range(17): await append('x')", "at most 16"),
        ("await append('x', 'y' * 300_000)", "characters of JSON"),
        ("while True: print('y' * 1000)", "MemoryError"),
        ("await append(5)", "valid string"),
    ],
)
async def test_limits_hold(sandbox, line, cause):
    with pytest.raises(CodeFailed, match=cause):
        await sandbox.handle(handler(line), "null", PING, has_effects=True)
