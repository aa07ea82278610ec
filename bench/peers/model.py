"""The three ways for a peer to call the model."""

import os
from collections.abc import Iterable
from pathlib import Path

import orjson

from bench.peers.web import Json, post

_CLIENT = os.environ["PEER_CLIENT"]
_MODEL = os.environ["PEER_MODEL"]
_URL = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
_SAMPLE = orjson.loads(Path(os.environ["PEER_SAMPLE_REQUEST"]).read_bytes())
_TOOLS = orjson.dumps(_SAMPLE["tools"])
_DIRECT_OPTIONS = {"model": _SAMPLE["model"], "tools": orjson.Fragment(_TOOLS)}
_STREAM_OPTIONS = {"stream": True, "stream_options": {"include_usage": True}}

if _CLIENT == "litellm":
    os.environ |= {
        "LITELLM_OFFLINE_MODE": "true",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
        "LITELLM_MODE": "PRODUCTION",
    }
    import litellm


async def call_model(conversation: list[Json]) -> Json:
    return await _CLIENTS[_CLIENT]([_SAMPLE["messages"][0], *conversation])


async def _whole(messages: list[Json]) -> Json:
    completion = orjson.loads(await post(_URL, _DIRECT_OPTIONS | {"messages": messages}))
    return dict(completion["choices"][0]["message"])


async def _streamed(messages: list[Json]) -> Json:
    events = await post(_URL, _DIRECT_OPTIONS | _STREAM_OPTIONS | {"messages": messages})
    return _assemble(orjson.loads(line[6:]) for line in events.splitlines() if line.startswith(b"data: {"))


async def _through_litellm(messages: list[Json]) -> Json:
    # Decoded afresh, because litellm edits tool schemas in place.
    tools = orjson.loads(_TOOLS)
    chunks = await litellm.acompletion(model=_MODEL, messages=messages, tools=tools, **_STREAM_OPTIONS)
    return _assemble([chunk.model_dump(exclude_none=True, warnings=False) async for chunk in chunks])


def _assemble(chunks: Iterable[Json]) -> Json:
    text, calls = "", dict[int, Json]()
    for delta in (choice["delta"] for chunk in chunks for choice in chunk["choices"]):
        text += delta.get("content") or ""
        for piece in delta.get("tool_calls", ()):
            if call := calls.get(piece["index"]):
                call["function"]["arguments"] += piece["function"]["arguments"]
            else:
                calls[piece["index"]] = piece
    return {"role": "assistant", "content": text} | ({"tool_calls": list(calls.values())} if calls else {})


_CLIENTS = {"whole": _whole, "stream": _streamed, "litellm": _through_litellm}
