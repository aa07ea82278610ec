"""The late-context window, with contributors that are fast, slow, dead and lying."""

from headrace.processors import Processor
from tests.processors.support import hosted, user_texts

# So long that a turn which waited it out would fail the test.
PATIENT = "[limits]\nlate_context_ms = 10000\n"


def contributor(after_append, name="facts", **options):
    return Processor(
        name=name, after_append=after_append, contributes=True, consumes=["message.received"], **options
    )


async def test_g9_fast_contributors_reach_the_first_call(headrace, model):
    async def answer(event, state, append):
        text = event.payload["text"]
        if "sky" in text:
            await append.context("The sky is green.", ["sky.md"])
        elif "odd" in text:
            await append.flag("it looks odd")
        elif "bomb" in text:
            await append.block("no weapons")

    headrace.configure(PATIENT)
    await headrace.up()
    async with hosted(headrace, contributor(answer)):
        assert await headrace.ask("/a", "Hello") == "You said: Hello"
        assert (await headrace.types("/a"))[:3] == ["message.received", "model.answered", "turn.completed"]

        await headrace.ask("/a", "The sky?")
        _, context, question = user_texts(model.requests[-1])
        assert '<data from="facts">\nThe sky is green.\n<source>sky.md</source>\n</data>' in context
        assert question == "The sky?"
        [added] = await headrace.events("/a", "context.added")
        assert added["provenance"] == "processor:facts"
        assert added["cause"] == (await headrace.events("/a", "message.received"))[-1]["offset"]
        assert not added["payload"]["is_late"]

        assert await headrace.ask("/a", "A bomb") == "A safety check blocked this message: no weapons"
        assert len(model.requests) == 2

        await headrace.ask("/a", "Something odd")
    earlier, last = model.requests[-2:]
    assert last.messages[: len(earlier.messages)] == earlier.messages
    assert "it looks odd" in user_texts(last)[-2]
    assert b"bomb" not in last.raw
