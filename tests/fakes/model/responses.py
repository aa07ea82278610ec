"""OpenAI's Responses API, which its reasoning models need for tool calls."""

import json
import secrets
from collections.abc import Iterator
from typing import Any

from tests.fakes.model.openai import OpenAI
from tests.fakes.model.script import Json, ModelRequest, Reply, text_of
from tests.fakes.model.wire import Frame, arguments_of, check_image, output_tokens, pieces, require, sse


class Responses(OpenAI):
    route = "/v1/responses"
    default_model = "openai/responses/gpt-6.2-sol"

    def read(self, body: Json) -> tuple[list[Json], list[str]]:
        require("max_tokens" not in body and "messages" not in body, "Unsupported parameter")
        messages = [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
        unanswered: list[str] = []
        for item in body["input"]:
            kind = item.get("type", "message")
            if kind == "reasoning":
                require(
                    item.get("encrypted_content") == self.sign(item["id"]), "The encrypted content is invalid"
                )
            elif kind == "function_call":
                require(isinstance(json.loads(item["arguments"]), dict), "arguments must be a JSON object")
                unanswered.append(item["call_id"])
                if messages[-1]["role"] != "assistant":
                    messages.append({"role": "assistant", "content": ""})
                function = {"name": item["name"], "arguments": item["arguments"]}
                call = {"id": item["call_id"], "type": "function", "function": function}
                messages[-1].setdefault("tool_calls", []).append(call)
            elif kind == "function_call_output":
                require(item["call_id"] in unanswered, "No tool call found for function call output")
                unanswered.remove(item["call_id"])
                text = text_of({"content": item["output"]})
                messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": text})
            else:
                for part in item["content"] if isinstance(item["content"], list) else ():
                    check_image(part.get("image_url", ""))
                messages.append({"role": item["role"], "content": text_of(item)})
        require(not unanswered, f"No tool output found for function calls {unanswered}")
        return messages, [tool["name"] for tool in body.get("tools", [])]

    def frames(self, request: ModelRequest, reply: Reply) -> Iterator[Frame]:
        response = {"id": "resp_1", "object": "response", "created_at": 1, "model": request.body["model"]}
        yield Frame(_event("created", response=response | {"status": "in_progress", "output": []}))
        output = []
        for index, (item, delta_event, text) in enumerate(self._items(request, reply)):
            opening = item | {name: type(item[name])() for name in ("arguments", "content") if name in item}
            yield Frame(_event("output_item.added", output_index=index, item=opening))
            place = {"item_id": item["id"], "output_index": index, "content_index": 0, "summary_index": 0}
            for piece in pieces(text, reply.piece_chars):
                yield Frame(_event(delta_event, delta=piece, **place), has_text=item["type"] == "message")
            yield Frame(_event("output_item.done", output_index=index, item=item))
            output.append(item)
        response["status"] = "incomplete" if reply.cut_off else "completed"
        response["incomplete_details"] = {"reason": "max_output_tokens"} if reply.cut_off else None
        response["usage"] = {
            "input_tokens": request.tokens,
            "input_tokens_details": {"cached_tokens": reply.cached_tokens},
            "output_tokens": output_tokens(reply),
            "total_tokens": request.tokens + output_tokens(reply),
        }
        yield Frame(_event(response["status"], response=response | {"output": output}), is_ending=True)

    def _items(self, request: ModelRequest, reply: Reply) -> Iterator[tuple[Json, str, str]]:
        if reply.reasoning:
            item = {"type": "reasoning", "id": f"rs_{secrets.token_hex(8)}"}
            item["summary"] = [{"type": "summary_text", "text": reply.reasoning}]
            if "reasoning.encrypted_content" in request.body.get("include", ()):
                item["encrypted_content"] = self.sign(item["id"])
            yield item, "reasoning_summary_text.delta", reply.reasoning
        if reply.text:
            content = [{"type": "output_text", "text": reply.text, "annotations": []}]
            item = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
            yield item | {"content": content}, "output_text.delta", reply.text
        for call in reply.calls:
            item = {"type": "function_call", "id": f"fc_{secrets.token_hex(8)}", "name": call.name}
            item |= {"call_id": call.id or f"call_{secrets.token_hex(12)}", "arguments": arguments_of(call)}
            yield item, "function_call_arguments.delta", item["arguments"]

    def error_frame(self) -> bytes:
        return sse({"type": "error", "sequence_number": 0} | self.error(503, "Overloaded"), "error")


def _event(kind: str, **fields: Any) -> bytes:
    return sse({"type": f"response.{kind}", "sequence_number": 0, **fields}, f"response.{kind}")
