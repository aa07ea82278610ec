"""The SDK, with no broker."""

import asyncio
import itertools

import pytest

from headrace.errors import HeadraceError, Unavailable
from headrace.processors import Event, Forbidden, Processor, engine, load_processor
from headrace.processors.engine import CannotGoOn, Engine
from headrace.processors.over_http import Progress
from headrace.processors.testing import Harness
from tests.processors.support import EXAMPLES


async def test_the_examples_run_in_the_harness():
    ping = Harness(EXAMPLES / "processors" / "ping.py")
    await ping.append("ping")
    ping.restart()
    [pong] = await ping.append("ping")
    assert (pong.type, pong.payload, pong.cause, pong.provenance) == (
        "pong",
        {"number": 2},
        3,
        "processor:ping",
    )

    guard = Harness(EXAMPLES / "processors" / "card_guard.py")
    assert (await guard.message("It is 4111 1111 1111 1111")).verdict == "block"
    assert (await guard.message("Hello")).verdict == "pass"


async def test_the_harness_catches_an_impure_reduce_and_a_loop():
    ticks = itertools.count()
    impure = Harness(Processor(name="impure", reduce=lambda state, event: next(ticks)))
    await impure.append("a")
    with pytest.raises(AssertionError, match="replay gave"):
        impure.restart()

    async def echo(event, state, append):
        await append("echo")

    with pytest.raises(AssertionError, match="its own events"):
        await Harness(Processor(name="loop", after_append=echo)).append("a")


async def test_a_key_of_ones_own_counts_once_in_the_session():
    async def greet(event, state, append):
        await append("greeted", key="once")

    harness = Harness(Processor(name="greeter", after_append=greet))
    assert [len(await harness.append("a")) for _ in range(2)] == [1, 0]


@pytest.mark.parametrize(
    ("event_type", "payload"),
    [
        ("message.received", {"text": "Hi"}),
        ("turn.completed", {"text": "Hi"}),
        ("agent.triggered", {"scope": "owner"}),
    ],
)
async def test_the_harness_refuses_what_the_server_would(event_type, payload):
    async def forge(event, state, append):
        await append(event_type, payload)

    with pytest.raises(Forbidden):
        await Harness(Processor(name="forger", after_append=forge)).append("a")


@pytest.mark.parametrize(
    ("source", "fault"),
    [
        ("x = 1", "needs `reduce`, `after_append` or both"),
        ("def after_append(event, state, append): ...", "must be an `async def`"),
        ("def reduce(event): ...", r"must be a function of \(state, event\)"),
        ("def reduce(s, e): ...\nname = 'My Name'", "lower-case"),
        ("def reduce(s, e): ...\nprefixes = '/a'", "lists of strings"),
        ("x = 1\n1 / 0", "line 2: ZeroDivisionError"),
        ("def (", "SyntaxError"),
    ],
)
def test_a_bad_file_gets_one_line_that_names_the_fault(tmp_path, source, fault):
    (tmp_path / "p.py").write_text(source)
    with pytest.raises(HeadraceError, match=fault):
        load_processor(tmp_path / "p.py")


def test_a_file_saved_on_windows_loads(tmp_path):
    (tmp_path / "Counter.py").write_bytes(b"\xef\xbb\xbfdef reduce(state, event):\r\n    return 1\r\n")
    assert load_processor(tmp_path / "Counter.py").name == "counter"


class FlakyOutlet:
    def __init__(self, *faults):
        self.faults, self.keys = list(faults), []

    async def append(self, cause, payload, key):
        if self.faults:
            raise self.faults.pop(0)
        self.keys.append((cause.path, key))


def at(path, offset, incarnation=0):
    return Event("a", {}, path, offset, 0, "owner", incarnation)


async def test_g7_a_stuck_session_holds_up_no_other_and_state_is_per_session():
    seen, release, other_done = [], asyncio.Event(), asyncio.Event()

    def reduce(offsets, event):
        offsets.append(event.offset)
        return offsets

    async def note(event, state, append):
        if event.path == "/stuck":
            await release.wait()
        seen.append((event.path, list(state)))

    async with Engine(
        Processor(name="p", initial_state=[], reduce=reduce, after_append=note), None
    ) as running:
        for event in (at("/stuck", 1), at("/stuck", 2), at("/stuck", 1, incarnation=1)):
            running.submit(event, lambda: None)
        running.submit(at("/other", 1), other_done.set)
        await other_done.wait()
        release.set()
        await running.settled()
    assert seen == [("/other", [1]), ("/stuck", [1]), ("/stuck", [1, 2]), ("/stuck", [1])]


async def test_a_failure_is_retried_with_the_same_keys_and_then_skipped(monkeypatch):
    monkeypatch.setattr(engine, "RETRY_PAUSES_SECONDS", (0,))
    outlet, done = FlakyOutlet(Unavailable("down")), []

    async def fail(event, state, append):
        await append("b")
        raise RuntimeError("a bug")

    async with Engine(Processor(name="p", after_append=fail), outlet) as running:
        running.submit(at("/a", 1), lambda: done.append(1))
        await running.settled()
    assert (outlet.keys, done) == ([("/a", "1:b:1")] * 2, [1])


async def test_a_refused_token_stops_the_processor_and_skips_nothing():
    done = []

    async def react(event, state, append):
        await append("b")

    async def run():
        async with Engine(
            Processor(name="p", after_append=react), FlakyOutlet(CannotGoOn("refused"))
        ) as running:
            running.submit(at("/a", 1), lambda: done.append(1))
            await asyncio.Future()

    with pytest.raises(CannotGoOn):
        await asyncio.create_task(run())
    assert not done


def test_the_saved_cursor_never_passes_an_unfinished_event(tmp_path):
    progress, finishers = Progress(tmp_path / "cursor"), []
    progress.received = "0"
    for cursor in "123":
        finishers.append(progress.begin(1))
        progress.received = cursor
    for finished, saved in ((1, "0"), (0, "2"), (2, "3")):
        finishers[finished]()
        progress.save()
        assert Progress(tmp_path / "cursor").received == saved
