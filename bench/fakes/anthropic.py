"""Anthropic's Messages API."""

from collections.abc import Iterator

import orjson

from bench.fakes.wire import OUTPUT_TOKENS, Answer, Heard, Json, text_of


def system_prompt(request: Json) -> str:
    return text_of(request.get("system", ""))


def tool_names(request: Json) -> set[str]:
    return {tool["name"] for tool in request.get("tools", ())}


def heard(request: Json) -> Iterator[Heard]:
    for content in (message["content"] for message in request["messages"] if message["role"] == "user"):
        for block in [{"text": content}] if isinstance(content, str) else content:
            yield Heard(text_of(block.get("content") or block.get("text", "")), block.get("tool_use_id", ""))


def whole(answer: Answer, input_tokens: int) -> bytes:
    content = [_block(answer, is_filled=True)]
    return orjson.dumps(_message(input_tokens) | {"content": content, "stop_reason": _stop_reason(answer)})


def streamed(answer: Answer, input_tokens: int) -> bytes:
    kind, field = ("input_json_delta", "partial_json") if answer.tool else ("text_delta", "text")
    ending = {"stop_reason": _stop_reason(answer), "stop_sequence": None}
    events = [
        _event("message_start", message=_message(input_tokens)),
        _event("content_block_start", index=0, content_block=_block(answer, is_filled=False)),
        *(_event("content_block_delta", index=0, delta={"type": kind, field: c}) for c in answer.chunks()),
        _event("content_block_stop", index=0),
        _event("message_delta", delta=ending, usage={"output_tokens": OUTPUT_TOKENS}),
        _event("message_stop"),
    ]
    return b"".join(events)


def _message(input_tokens: int) -> Json:
    return {
        "id": "msg_bench",
        "type": "message",
        "role": "assistant",
        "model": "bench",
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        "usage": {"input_tokens": input_tokens, "output_tokens": OUTPUT_TOKENS},
    }


def _block(answer: Answer, *, is_filled: bool) -> Json:
    if not answer.tool:
        return {"type": "text", "text": answer.text if is_filled else ""}
    arguments = orjson.loads(answer.text) if is_filled else {}
    return {"type": "tool_use", "id": answer.call_id, "name": answer.tool, "input": arguments}


def _stop_reason(answer: Answer) -> str:
    return "tool_use" if answer.tool else "end_turn"


def _event(kind: str, **fields: object) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (kind.encode(), orjson.dumps({"type": kind, **fields}))
