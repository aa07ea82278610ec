"""Anthropic's Messages API."""

import json
import re
import secrets
from collections.abc import Iterator, Mapping
from typing import Any

from tests.fakes.model.script import Json, ModelRequest, Reply
from tests.fakes.model.wire import Frame, Wire, arguments_of, check_image, output_tokens, pieces, require, sse

MAX_CACHE_MARKS = 4

_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    500: "api_error",
    503: "overloaded_error",
    529: "overloaded_error",
}


class Anthropic(Wire):
    route = "/v1/messages"
    default_model = "anthropic/claude-sonnet-5-5"

    def env(self, url: str) -> dict[str, str]:
        return {"ANTHROPIC_API_BASE": url, "ANTHROPIC_API_KEY": self.key}

    def accepts_key(self, headers: Mapping[str, str]) -> bool:
        return headers.get("x-api-key") == self.key

    def read(self, body: Json) -> tuple[list[Json], list[str]]:
        require(body.get("max_tokens"), "max_tokens: Field required")
        require("stream_options" not in body, "stream_options: Extra inputs are not permitted")
        require(
            json.dumps(body).count('"cache_control":') <= MAX_CACHE_MARKS, "Too many cache_control blocks"
        )
        require(body["messages"][0]["role"] == "user", "The first message must use the user role")
        require(body["messages"][-1]["role"] == "user", "This model does not support assistant prefill")
        messages = [{"role": "system", "content": _text(body["system"], "\n\n")}] if "system" in body else []
        used_ids: list[str] = []
        unanswered: list[str] = []
        for message in body["messages"]:
            blocks = _blocks(message["content"])
            require(blocks, "All messages must have non-empty content")
            results = [block["tool_use_id"] for block in blocks[: len(unanswered)] if "tool_use_id" in block]
            require(
                sorted(results) == sorted(unanswered), "tool_use ids without tool_result blocks right after"
            )
            require(
                not _of_type(blocks[len(results) :], "tool_result"), "Unexpected tool_use_id in a tool_result"
            )
            unanswered = [block["id"] for block in _of_type(blocks, "tool_use")]
            used_ids += unanswered
            messages += [self._read_answer(blocks)] if message["role"] == "assistant" else _read_user(blocks)
        require(len(set(used_ids)) == len(used_ids), "tool_use ids must be unique")
        require(body.get("tools") or not used_ids, "Requests with tool_use blocks must define tools")
        names = [tool["name"] for tool in body.get("tools", []) if tool["input_schema"]["type"] == "object"]
        return messages, [] if body.get("tool_choice", {}).get("type") == "none" else names

    def _read_answer(self, blocks: list[Json]) -> Json:
        for block in _of_type(blocks, "thinking"):
            require(
                block["signature"] == self.sign(block["thinking"]), "Invalid `signature` in `thinking` block"
            )
            require(blocks[0]["type"] == "thinking", "A message with a thinking block must start with it")
        calls = []
        for block in _of_type(blocks, "tool_use"):
            require(re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]), "tool_use.id: String should match pattern")
            require(isinstance(block["input"], dict), "tool_use.input: Input should be a valid dictionary")
            function = {"name": block["name"], "arguments": json.dumps(block["input"])}
            calls.append({"id": block["id"], "type": "function", "function": function})
        return {"role": "assistant", "content": _text(blocks)} | ({"tool_calls": calls} if calls else {})

    def frames(self, request: ModelRequest, reply: Reply) -> Iterator[Frame]:
        usage = {
            "input_tokens": request.tokens - reply.cached_tokens - reply.cache_write_tokens,
            "cache_read_input_tokens": reply.cached_tokens,
            "cache_creation_input_tokens": reply.cache_write_tokens,
            "output_tokens": 1,
        }
        message = {"id": "msg_1", "type": "message", "role": "assistant", "content": [], "usage": usage}
        yield Frame(_event("message_start", message=message | {"model": request.body["model"]}))
        yield Frame(_event("ping"))
        for index, (block, deltas) in enumerate(self._answer_blocks(reply)):
            yield Frame(_event("content_block_start", index=index, content_block=block))
            for delta in deltas:
                yield Frame(_event("content_block_delta", index=index, delta=delta), has_text="text" in delta)
            yield Frame(_event("content_block_stop", index=index))
        ending = {"stop_reason": "max_tokens" if reply.cut_off else "tool_use" if reply.calls else "end_turn"}
        usage = {"output_tokens": output_tokens(reply)}
        yield Frame(_event("message_delta", delta=ending, usage=usage), is_ending=True)
        yield Frame(_event("message_stop"))

    def _answer_blocks(self, reply: Reply) -> Iterator[tuple[Json, list[Json]]]:
        def deltas(kind: str, field: str, text: str) -> list[Json]:
            return [{"type": kind, field: piece} for piece in pieces(text, reply.piece_chars)]

        if reply.reasoning:
            thoughts = deltas("thinking_delta", "thinking", reply.reasoning)
            thoughts.append({"type": "signature_delta", "signature": self.sign(reply.reasoning)})
            yield {"type": "thinking", "thinking": "", "signature": ""}, thoughts
        if reply.text:
            yield {"type": "text", "text": ""}, deltas("text_delta", "text", reply.text)
        for call in reply.calls:
            block = {"type": "tool_use", "id": call.id or f"toolu_{secrets.token_hex(12)}", "name": call.name}
            yield block | {"input": {}}, deltas("input_json_delta", "partial_json", arguments_of(call))

    def error(self, status: int, message: str) -> Json:
        kind = _ERROR_TYPES.get(status, "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": message}}

    def error_frame(self) -> bytes:
        return sse(self.error(529, "Overloaded"), "error")

    def overflow_message(self, tokens: int, window_tokens: int) -> str:
        return f"prompt is too long: {tokens} tokens > {window_tokens} maximum"


def _event(kind: str, **fields: Any) -> bytes:
    return sse({"type": kind, **fields}, kind)


def _blocks(content: str | list[Json]) -> list[Json]:
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    for block in blocks:
        if block["type"] == "text":
            require(block["text"].strip(), "text content blocks must contain non-whitespace text")
        elif block["type"] == "image":
            check_image(block["source"]["data"])
    return blocks


def _of_type(blocks: list[Json], kind: str) -> list[Json]:
    return [block for block in blocks if block["type"] == kind]


def _text(content: str | list[Json], separator: str = "") -> str:
    return separator.join(block["text"] for block in _of_type(_blocks(content), "text"))


def _read_user(blocks: list[Json]) -> Iterator[Json]:
    for block in blocks:
        if block["type"] == "tool_result":
            yield {"role": "tool", "tool_call_id": block["tool_use_id"], "content": _text(block["content"])}
        elif block["type"] == "text":
            yield {"role": "user", "content": block["text"]}
