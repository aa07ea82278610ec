"""Plays a session on the pure core alone, with a clock that the test moves."""

import orjson

from headrace.events import Event
from headrace.events.inputs import CommandReceived, MessageReceived, parse_command
from headrace.events.steps import ModelAnswered, ModelFailed, ToolCall, ToolFinished, Usage
from headrace_agent.core.fold import fold
from headrace_agent.core.owed import owed
from headrace_agent.core.prompting import thinking_request
from headrace_agent.core.request import AssistantMessage, Prompt, ToolMessage, UserMessage
from headrace_agent.core.rules import Limits, Rules, ToolRule
from headrace_agent.core.sizes import tokens_of
from headrace_agent.core.state import Session
from headrace_agent.core.work import Append, Compact, Think

START = 1_900_000_000_000
TOOLS = {
    "read": ToolRule(read_only=True, rerunnable=True),
    "write": ToolRule(),
    "deploy": ToolRule(policy="ask"),
    "delegate_task": ToolRule(read_only=True, rerunnable=True),
}


class Story:
    def __init__(self, *, path="/demo", window=100_000, models=("first",), **limits):
        self.path, self.session, self.journal, self.now = path, Session(), [], START
        self.rules = Rules(
            models=models,
            tools=TOOLS,
            window_tokens=lambda _: window,
            model_fault=lambda name: None if name == "other" else "no such model",
            limits=Limits(**limits),
        )

    def record(self, payload, cause=None, provenance="agent"):
        offset = len(self.journal) + 1
        key = None if provenance == "agent" else f"key{offset}"
        event = Event(
            path=self.path,
            incarnation=0,
            offset=offset,
            time=self.now,
            idempotency_key=key,
            cause=cause,
            provenance=provenance,
            payload=payload,
        )
        self.journal.append(event)
        fold(self.session, event)

    @property
    def work(self):
        """What is owed, once all that can be journalled at once has been."""
        for _ in range(1000):
            work = owed(self.session, self.now, self.rules)
            if not (work and isinstance(work[0], Append)):
                return work
            self.record(work[0].payload, work[0].cause)
        raise AssertionError(f"it never stops appending {work}")

    def receive(self, payload, cause=None):
        self.record(payload, cause, "owner")
        return self.work

    def say(self, text, **fields):
        if command := parse_command(text):
            return self.receive(CommandReceived(name=command[0], argument=command[1], **fields))
        return self.receive(MessageReceived(text=text, **fields))

    def step(self, kind):
        (step,) = (item for item in self.work if isinstance(item, kind))
        return step

    @property
    def request(self):
        return thinking_request(self.session, Prompt(""), self.step(Think))

    @property
    def texts(self):
        return [message.text for message in self.request.messages]

    def answer(self, text="", *tools, arguments="{}", tokens=0, **fields):
        think = self.step(Think)
        assert_valid(self.request)
        calls = tuple(ToolCall(id="call", name=name, arguments=arguments) for name in tools)
        usage = Usage(input_tokens=tokens)
        self.record(
            ModelAnswered(model=think.model, text=text, tool_calls=calls, usage=usage, **fields), think.cause
        )
        return self.work

    def fail(self, kind, pause_ms=0):
        step = self.step(Think | Compact)
        is_summary = isinstance(step, Compact)
        failure = ModelFailed(
            model=step.model,
            kind=kind,
            message="no",
            retry_at=self.now + pause_ms,
            compacting=is_summary,
            message_tokens=self.session.transcript.tokens if is_summary else tokens_of(self.request.messages),
        )
        self.record(failure, step.cause)
        return self.work

    def finish(self, index=0, output="ok", **fields):
        turn = self.session.turn
        name = turn.calls[index].request.name
        self.record(
            ToolFinished(index=index, call_id="call", name=name, output=output, **fields), turn.answered_at
        )
        return self.work

    def payloads(self, kind):
        return [event.payload for event in self.journal if isinstance(event.payload, kind)]


def assert_valid(request):
    """What every provider demands of a conversation."""
    assert isinstance(request.messages[0], UserMessage)
    assert not isinstance(request.messages[-1], AssistantMessage)
    unanswered, ids = [], set()
    for message in request.messages:
        if isinstance(message, ToolMessage):
            assert message.call_id == unanswered.pop(0)
        else:
            assert not unanswered
        calls = message.tool_calls if isinstance(message, AssistantMessage) else ()
        assert message.text.strip() or (calls and not message.text)
        for call in calls:
            assert call.id
            assert call.id not in ids
            assert isinstance(orjson.loads(call.arguments), dict)
            ids.add(call.id)
            unanswered.append(call.id)
    assert not unanswered
