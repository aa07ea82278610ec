"""OpenAI's chat completions."""

from collections.abc import Iterator

import orjson

from bench.fakes.wire import OUTPUT_TOKENS, Answer, Heard, Json, text_of

_HEAD = {"id": "chatcmpl-bench", "created": 1, "model": "bench"}


def system_prompt(request: Json) -> str:
    return text_of(request["messages"][0]["content"])


def tool_names(request: Json) -> set[str]:
    return {tool["function"]["name"] for tool in request.get("tools", ())}


def heard(request: Json) -> Iterator[Heard]:
    for message in request["messages"]:
        if message["role"] in ("user", "tool"):
            yield Heard(text_of(message["content"]), message.get("tool_call_id", ""))


def whole(answer: Answer, input_tokens: int) -> bytes:
    choice = {"index": 0, "message": _message(answer, answer.text), "finish_reason": _finish_reason(answer)}
    return orjson.dumps(
        _HEAD | {"object": "chat.completion", "choices": [choice], "usage": _usage(input_tokens)}
    )


def streamed(answer: Answer, input_tokens: int) -> bytes:
    deltas = [_message(answer, "")] + [
        {"tool_calls": [{"index": 0, "function": {"arguments": chunk}}]}
        if answer.tool
        else {"content": chunk}
        for chunk in answer.chunks()
    ]
    events = [_event(choices=[{"index": 0, "delta": delta, "finish_reason": None}]) for delta in deltas]
    events.append(_event(choices=[{"index": 0, "delta": {}, "finish_reason": _finish_reason(answer)}]))
    events.append(_event(choices=[], usage=_usage(input_tokens)))
    return b"".join(events) + b"data: [DONE]\n\n"


def _message(answer: Answer, text: str) -> Json:
    if not answer.tool:
        return {"role": "assistant", "content": text}
    function = {"name": answer.tool, "arguments": text}
    call = {"index": 0, "id": answer.call_id, "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def _finish_reason(answer: Answer) -> str:
    return "tool_calls" if answer.tool else "stop"


def _usage(input_tokens: int) -> Json:
    total = input_tokens + OUTPUT_TOKENS
    return {"prompt_tokens": input_tokens, "completion_tokens": OUTPUT_TOKENS, "total_tokens": total}


def _event(**fields: object) -> bytes:
    return b"data: %b\n\n" % orjson.dumps({**_HEAD, "object": "chat.completion.chunk", **fields})
