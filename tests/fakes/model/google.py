"""Google's Gemini API."""

import base64
import json
from collections.abc import Iterator, Mapping

from tests.fakes.model.script import Json, ModelRequest, Reply
from tests.fakes.model.wire import Frame, Wire, arguments_of, check_image, output_tokens, pieces, require, sse

# Google accepts this in place of a signature on a call that another model made.
UNSIGNED = base64.b64encode(b"skip_thought_signature_validator").decode()

_STATUSES = {403: "PERMISSION_DENIED", 429: "RESOURCE_EXHAUSTED", 500: "INTERNAL", 503: "UNAVAILABLE"}


class Google(Wire):
    route = "/v1beta/models/{model}:streamGenerateContent"
    default_model = "gemini/gemini-3.8-flash"
    bad_key_status = 400

    def env(self, url: str) -> dict[str, str]:
        return {"GEMINI_API_BASE": f"{url}/v1beta", "GEMINI_API_KEY": self.key}

    def accepts_key(self, headers: Mapping[str, str]) -> bool:
        return headers.get("x-goog-api-key") == self.key

    def read(self, body: Json) -> tuple[list[Json], list[str]]:
        messages: list[Json] = []
        if system := _field(body, "systemInstruction", "system_instruction"):
            messages.append({"role": "system", "content": "".join(part["text"] for part in system["parts"])})
        require(
            body["contents"][0].get("role") != "model", "A function call turn must come after a user turn"
        )
        unanswered: list[str] = []
        for content in body["contents"]:
            parts = content["parts"]
            require(parts, "contents.parts must not be empty")
            require(all(part.get("text") != "" or _signature(part) for part in parts), "Empty text parameter")
            results = [
                found for part in parts if (found := _field(part, "functionResponse", "function_response"))
            ]
            require(
                [result["name"] for result in results] == unanswered,
                "The number of function response parts must equal the number of function call parts",
            )
            if content.get("role") == "model":
                messages.append(self._read_answer(parts))
                unanswered = [call["function"]["name"] for call in messages[-1].get("tool_calls", [])]
                continue
            unanswered = []
            for result in results:
                text = result["response"].get("content", json.dumps(result["response"]))
                messages.append({"role": "tool", "tool_call_id": result.get("id", ""), "content": text})
            for part in parts:
                if "text" in part:
                    messages.append({"role": "user", "content": part["text"]})
                elif image := _field(part, "inlineData", "inline_data"):
                    check_image(image["data"])
        require(not unanswered, "A function call turn must be followed by a function response turn")
        declared = [
            _field(tool, "functionDeclarations", "function_declarations") for tool in body.get("tools", [])
        ]
        return messages, [function["name"] for functions in declared for function in functions]

    def _read_answer(self, parts: list[Json]) -> Json:
        calls: list[Json] = []
        for part in parts:
            if not (call := _field(part, "functionCall", "function_call")):
                continue
            require(isinstance(call.get("args", {}), dict), "function_call.args must be an object")
            require(calls or _signature(part), "Function call is missing a thought_signature")
            require(
                _signature(part) in (None, UNSIGNED, self.sign(call["name"])), "Corrupted thought signature."
            )
            function = {"name": call["name"], "arguments": json.dumps(call.get("args", {}))}
            calls.append({"id": call.get("id", ""), "type": "function", "function": function})
        text = "".join(part.get("text", "") for part in parts if not part.get("thought"))
        return {"role": "assistant", "content": text} | ({"tool_calls": calls} if calls else {})

    def frames(self, request: ModelRequest, reply: Reply) -> Iterator[Frame]:
        def chunk(part: Json) -> bytes:
            return sse({"candidates": [{"content": {"role": "model", "parts": [part]}, "index": 0}]})

        for piece in pieces(reply.reasoning, reply.piece_chars):
            yield Frame(chunk({"text": piece, "thought": True}))
        for piece in pieces(reply.text, reply.piece_chars):
            yield Frame(chunk({"text": piece}), has_text=True)
        for index, call in enumerate(reply.calls):
            part = {"functionCall": {"name": call.name, "args": json.loads(arguments_of(call) or "{}")}}
            # Of parallel calls, Gemini signs only the first.
            yield Frame(chunk(part if index else part | {"thoughtSignature": self.sign(call.name)}))
        usage = {
            "promptTokenCount": request.tokens,
            "cachedContentTokenCount": reply.cached_tokens,
            "candidatesTokenCount": output_tokens(reply),
            "totalTokenCount": request.tokens + output_tokens(reply),
        }
        ending = {"content": {"role": "model", "parts": [{"text": ""}]}, "index": 0}
        ending["finishReason"] = "MAX_TOKENS" if reply.cut_off else "STOP"
        yield Frame(sse({"candidates": [ending], "usageMetadata": usage}), is_ending=True)

    def error(self, status: int, message: str) -> Json:
        return {
            "error": {"code": status, "message": message, "status": _STATUSES.get(status, "INVALID_ARGUMENT")}
        }

    def overflow_message(self, tokens: int, window_tokens: int) -> str:
        return f"The input token count ({tokens}) exceeds the maximum number allowed ({window_tokens})."


def _field(fields: Json, *spellings: str) -> Json | None:
    return next((fields[name] for name in spellings if name in fields), None)


def _signature(part: Json) -> str | None:
    return part.get("thoughtSignature") or part.get("thought_signature")
