"""Shared by the tests of the model layer."""

from dataclasses import dataclass, field
from typing import Any

import pytest

from headrace.events.steps import Answer
from headrace_agent.core.request import AssistantMessage, Message, Prompt, Request, ToolMessage, UserMessage
from headrace_agent.models import ModelError, Models
from tests.fakes.model import FakeModel


def tool(name: str) -> dict[str, Any]:
    parameters = {"type": "object", "properties": {"path": {"type": "string"}}, "additionalProperties": False}
    return {"name": name, "description": f"The {name} tool.", "parameters": parameters}


PROMPT = Prompt('Be "brief".', (tool("read"), tool("ls")))
HELLO = UserMessage("Hello")


@dataclass
class Rig:
    """A fake server, and the model layer pointed at it."""

    fake: FakeModel
    models: Models
    streamed: list[str] = field(default_factory=list)

    async def ask(self, *messages: Message, prompt: Prompt = PROMPT, may_call_tools: bool = True) -> Answer:
        request = Request(self.fake.name, prompt, "It is Monday.", messages or (HELLO,), may_call_tools)
        return await self.models.answer(request, self.streamed.append)

    async def failure(self, *messages: Message) -> ModelError:
        with pytest.raises(ModelError) as raised:
            await self.ask(*messages)
        return raised.value


def step(answer: Answer, result: str = "A result.") -> list[Message]:
    """An answer as the core replays it, with a result for each call."""
    results = [ToolMessage(call.id, call.name, result) for call in answer.tool_calls]
    return [AssistantMessage(answer.text, answer.tool_calls, answer.model, answer.reasoning), *results]
