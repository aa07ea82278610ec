"""OpenAI chat completions, with the `reasoning_content` that DeepSeek and others add."""

import json
import re
import secrets
from collections.abc import Iterator, Mapping
from typing import Any

from tests.fakes.model.script import Json, ModelRequest, Reply, text_of
from tests.fakes.model.wire import Frame, Wire, arguments_of, check_image, output_tokens, pieces, require, sse

MAX_CALL_ID_CHARS = 40

_ARGUMENTS = {
    *("model", "messages", "tools", "tool_choice", "parallel_tool_calls", "stream", "stream_options", "stop"),
    *("temperature", "top_p", "max_tokens", "max_completion_tokens", "reasoning_effort", "seed", "user"),
}
_FIELDS = {
    "system": {"role", "content"},
    "user": {"role", "content"},
    "assistant": {"role", "content", "tool_calls", "reasoning_content"},
    "tool": {"role", "content", "tool_call_id", "name"},
}


class OpenAI(Wire):
    route = "/v1/chat/completions"
    default_model = "openai/gpt-4o"

    def __init__(self, key: str) -> None:
        super().__init__(key)
        self._reasoning_by_call: dict[str, str] = {}

    def env(self, url: str) -> dict[str, str]:
        return {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": self.key}

    def accepts_key(self, headers: Mapping[str, str]) -> bool:
        return headers.get("Authorization") == f"Bearer {self.key}"

    def read(self, body: Json) -> tuple[list[Json], list[str]]:
        require(not body.keys() - _ARGUMENTS, f"Unrecognized request arguments: {body.keys() - _ARGUMENTS}")
        require(body.get("model") and body.get("messages"), "model and messages are required")
        require(body.get("tools") != [], "Invalid 'tools': empty array")
        require("tools" in body or "tool_choice" not in body, "'tool_choice' is only allowed with 'tools'")
        names = [tool["function"]["name"] for tool in body.get("tools", [])]
        for name in names:
            require(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII), f"Invalid function name {name!r}")
        unanswered: list[str] = []
        for message in body["messages"]:
            role = message["role"]
            require(not message.keys() - _FIELDS[role], f"Unknown fields in a message: {sorted(message)}")
            self._check_content(message)
            if role == "tool":
                require(
                    message["tool_call_id"] in unanswered, "A 'tool' message must answer a preceding call"
                )
                unanswered.remove(message["tool_call_id"])
                continue
            require(not unanswered, f"These tool_call_ids did not have response messages: {unanswered}")
            require(message.get("tool_calls") != [], "Invalid 'tool_calls': empty array")
            unanswered = [self._check_call(call, message) for call in message.get("tool_calls", [])]
            require(len(set(unanswered)) == len(unanswered), "Duplicate tool call id")
        require(not unanswered, f"These tool_call_ids did not have response messages: {unanswered}")
        return body["messages"], [] if body.get("tool_choice") == "none" else names

    def _check_content(self, message: Json) -> None:
        content = message.get("content")
        if not isinstance(content, list):
            require(
                text_of(message).strip() or message.get("tool_calls"), "Message content must not be blank"
            )
            return
        for part in content:
            require(
                part.keys() == {"type", part["type"]}, f"Unknown fields in a content part: {sorted(part)}"
            )
            if part["type"] == "text":
                require(part["text"].strip(), "Text parts must not be blank")
            else:
                require(
                    message["role"] == "user", "Image URLs are only allowed for messages with role 'user'"
                )
                check_image(part["image_url"]["url"].partition(";base64,")[2])

    def _check_call(self, call: Json, message: Json) -> str:
        require(call.keys() == {"id", "type", "function"}, f"Unknown fields in a tool call: {sorted(call)}")
        require(0 < len(call["id"]) <= MAX_CALL_ID_CHARS, "Invalid tool call id: empty or too long")
        require(
            re.fullmatch(r"[\w-]+", call["function"]["name"], re.ASCII), "Invalid function name in a call"
        )
        require(
            isinstance(json.loads(call["function"]["arguments"]), dict), "arguments must be a JSON object"
        )
        require(
            message.get("reasoning_content") == self._reasoning_by_call.get(call["id"]),
            "The `reasoning_content` in the thinking mode must be passed back to the API.",
        )
        return call["id"]

    def frames(self, request: ModelRequest, reply: Reply) -> Iterator[Frame]:
        head = {
            "id": "chatcmpl-1",
            "object": "chat.completion.chunk",
            "created": 1,
            "model": request.body["model"],
        }

        def chunk(finish_reason: str | None = None, **delta: Any) -> bytes:
            return sse(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})

        yield Frame(chunk(role="assistant", content=""))
        for piece in pieces(reply.reasoning, reply.piece_chars):
            yield Frame(chunk(reasoning_content=piece))
        for piece in pieces(reply.text, reply.piece_chars):
            yield Frame(chunk(content=piece), has_text=True)
        for index, call in enumerate(reply.calls):
            call_id = f"call_{secrets.token_hex(12)}" if call.id is None else call.id
            if reply.reasoning:
                self._reasoning_by_call[call_id] = reply.reasoning
            function = {"name": call.name, "arguments": ""}
            yield Frame(
                chunk(tool_calls=[{"index": index, "id": call_id, "type": "function", "function": function}])
            )
            for piece in pieces(arguments_of(call), reply.piece_chars):
                yield Frame(chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}]))
        yield Frame(
            chunk("length" if reply.cut_off else "tool_calls" if reply.calls else "stop"), is_ending=True
        )
        if request.body.get("stream_options", {}).get("include_usage"):
            usage = {
                "prompt_tokens": request.tokens,
                "completion_tokens": output_tokens(reply),
                "total_tokens": request.tokens + output_tokens(reply),
                "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
            }
            yield Frame(sse(head | {"choices": [], "usage": usage}))
        yield Frame(b"data: [DONE]\n\n")

    def error(self, status: int, message: str) -> Json:
        kind = "server_error" if status >= 500 else "requests" if status == 429 else "invalid_request_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": None}}

    def overflow_message(self, tokens: int, window_tokens: int) -> str:
        return (
            f"This model's maximum context length is {window_tokens} tokens. "
            f"However, your messages resulted in {tokens} tokens."
        )
