"""A real model through the whole product. Opt in as docs/models.md describes."""

import os
from contextlib import aclosing

import pytest

from tests.support.deployment import Deployment

SERVER_URL = os.environ.get("HEADRACE_TEST_MODEL_URL")
MODEL_NAME = os.environ.get("HEADRACE_TEST_MODEL_NAME", "HuggingFaceTB/SmolLM2-135M-Instruct")
AGENT = """
[agents.default]
parameters = { temperature = 0, max_tokens = 60 }
"""
ENDINGS = ("turn.completed", "turn.failed")

pytestmark = pytest.mark.skipif(not SERVER_URL, reason="HEADRACE_TEST_MODEL_URL names no model server")


@pytest.mark.parametrize("always_litellm", ["false", "true"])
async def test_a_real_model_streams_its_answer_and_the_conversation_continues(tmp_path, always_litellm):
    env = {
        "OPENAI_BASE_URL": SERVER_URL,
        "HEADRACE_MODEL": f"openai/{MODEL_NAME}",
        "HEADRACE_ALWAYS_LITELLM": always_litellm,
    }
    async with Deployment(tmp_path, env) as headrace:
        headrace.configure(AGENT)
        up = await headrace.up()
        tokens = []
        async with headrace.follow("/real") as messages, aclosing(messages):
            await headrace.send("/real", "What is the capital of France?")
            async for _, event in messages:
                if event["type"] == "token":
                    tokens.append(event["text"])
                elif event["type"] in ENDINGS:
                    break
        assert event["type"] == "turn.completed", event
        assert "Paris" in event["payload"]["text"]
        assert "Paris" in "".join(tokens)
        assert len(tokens) > 1

        assert await headrace.ask("/real", "And the capital of Italy?")
        first, *_, last = [e["payload"]["usage"] for e in await headrace.events("/real", "model.answered")]
        assert last["input_tokens"] > first["input_tokens"] > 0
        assert first["output_tokens"] > 0
        assert await up.stop() == 0
