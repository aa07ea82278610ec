"""Any journal, cut at any point, folds to the live state, builds valid requests, and comes to an end."""

import pickle
from random import Random
from typing import get_args

from hypothesis import given, settings
from hypothesis import strategies as st

from headrace.events.approvals import ApprovalDecided
from headrace.events.codec import Codec
from headrace.events.context import ContextCompacted, SessionConfigured, Steering
from headrace.events.inputs import AgentTriggered, CommandReceived, MessageReceived
from headrace.events.steps import Ending, FailureKind, ModelAnswered, ToolCall, ToolFinished
from headrace_agent.core.approvals import undecided
from headrace_agent.core.fold import fold
from headrace_agent.core.owed import owed
from headrace_agent.core.state import Session
from headrace_agent.core.work import Append, Compact, RunTool, Think, Wait
from tests.core.story import TOOLS, Story, assert_valid

TEXTS = ("", " \n", "hello", "é🙂" * 50, "x" * 3000, "y" * 30_000)
ARGUMENTS = ("{}", "", "[]", '{"a": 1 "b": 2}', '{"text": "%s"}' % ("z" * 9000))
COMMANDS = ("stop", "new", "compact", "status")


def random_input(story, chance):
    return chance.choice(
        [
            MessageReceived(text=chance.choice(TEXTS)),
            MessageReceived(text=chance.choice(TEXTS)),
            AgentTriggered(text=chance.choice(TEXTS)),
            CommandReceived(name=chance.choice(COMMANDS)),
            SessionConfigured(steering=chance.choice(get_args(Steering))),
            ApprovalDecided(
                approval_id=next(iter(undecided(story.session)), ""), approved=chance.random() < 0.5
            ),
        ]
    )


def do(story, work, chance):
    """Journal one outcome of `work`, and nothing else. Without `chance`, a helpful one."""
    match work:
        case Append():
            story.record(work.payload, work.cause)
        case Wait():
            story.now = work.until
        case Think() | Compact() if chance and chance.random() < 0.2:
            story.fail(chance.choice(get_args(FailureKind)), chance.choice((0, 20_000)))
        case Compact():
            story.record(ContextCompacted(summary="the gist", model=work.model), work.cause)
        case Think():
            assert_valid(story.request)
            answer = ModelAnswered(model=work.model, text="Done.")
            if chance:
                calls = [
                    ToolCall(
                        id=chance.choice(("", "same", f"id{chance.random()}")),
                        name=chance.choice((*TOOLS, "", "unknown")),
                        arguments=chance.choice(ARGUMENTS),
                    )
                    for _ in range(chance.randrange(4))
                ]
                text = chance.choice(TEXTS if calls else TEXTS[2:])
                answer = ModelAnswered(
                    model=work.model, text=text, tool_calls=calls, cut_off=chance.random() < 0.1
                )
            story.record(answer, work.cause)
        case RunTool():
            output = chance.choice(TEXTS) if chance else "ok"
            story.record(ToolFinished(index=work.index, call_id="", name="", output=output), work.cause)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.integers(), st.sampled_from([2000, 30_000]), st.integers(1, 120))
def test_g5_g8_every_cut_replays_builds_valid_requests_and_settles_every_input(seed, window, length):
    chance, story = Random(seed), Story(window=window, models=("first", "second"), steps_per_turn=6)
    for _ in range(length):
        work = owed(story.session, story.now, story.rules)
        if not work or chance.random() < 0.25:  # also between two appends, as after a crash
            story.record(random_input(story, chance), provenance="owner")
        else:
            do(story, chance.choice(work), chance)

    replayed, codec = Session(), Codec()
    for event in story.journal:
        fold(replayed, codec.decode(*codec.encode(event)))
    assert replayed == story.session
    story.session = pickle.loads(pickle.dumps(replayed))

    story.record(MessageReceived(text="And now?"), provenance="owner")
    for _ in range(2000):
        if work := owed(story.session, story.now, story.rules):
            do(story, work[0], None)
    assert story.work == []
    asked = (MessageReceived, AgentTriggered, CommandReceived)
    settled = {key for ending in story.payloads(Ending) for key in ending.settles}
    assert {event.idempotency_key for event in story.journal if isinstance(event.payload, asked)} <= settled
