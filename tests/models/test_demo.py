import pytest

from headrace_agent.core.request import Prompt, Request, UserMessage
from headrace_agent.models import Models, ModelSettings, demo
from tests.models.support import step, tool


@pytest.fixture
async def turn(monkeypatch):
    """Plays one turn of a conversation, and gives the tools called and the reply."""
    monkeypatch.setattr(demo, "WORD_PAUSE_SECONDS", 0)
    history = []

    async def turn(text, tools=(), may_call_tools=True):
        history.append(UserMessage(text))
        prompt, called = Prompt("", tuple(map(tool, tools))), []
        while True:
            streamed = []
            request = Request("demo", prompt, "", tuple(history), may_call_tools)
            answer = await models.answer(request, streamed.append)
            assert "".join(streamed) == answer.text != streamed[0]
            assert "script" in answer.text
            history.extend(step(answer, "What the tool gave."))
            called += [call.name for call in answer.tool_calls]
            if not answer.tool_calls:
                return called, answer.text

    async with Models(ModelSettings(), ["demo"]) as models:
        yield turn


@pytest.mark.parametrize(
    ("tools", "expected"),
    [
        (["bash", "ls", "read", "write"], ["write", "read"]),
        (["ls", "write"], ["write", "ls"]),
        (["ls", "read"], ["ls"]),
        (["bash"], []),
        ([], []),
    ],
)
async def test_it_uses_only_tools_that_it_was_offered(turn, tools, expected):
    called, reply = await turn("Hi", tools)
    assert called == expected
    assert reply.count("What the tool gave.") == len(expected)
    assert "ANTHROPIC_API_KEY" in reply


async def test_it_calls_nothing_when_it_may_not(turn):
    assert (await turn("Hi", ["write"], may_call_tools=False))[0] == []


async def test_it_shows_that_it_remembers(turn):
    for text in ("[Monday 2027-01-04 09:30 UTC]\nFirst", "Second", "Third"):
        _, reply = await turn(text, ["write", "read"])
    assert all(text in reply for text in ("message 3", '"First"', '"Second"', '"Third"'))


async def test_its_answer_to_a_long_text_is_short_enough_for_a_summary(turn):
    assert len((await turn("word " * 100_000))[1]) < 500
