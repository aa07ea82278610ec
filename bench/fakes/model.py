"""A model that follows each turn's script, and goes on only when shown the last step's real result."""

import asyncio
import re
from functools import partial

import orjson

from bench.errors import BenchError
from bench.fakes import anthropic, openai
from bench.fakes.server import EVENT_STREAM, JSON, Connection
from bench.fakes.wire import BYTES_PER_TOKEN, Answer, Format, Heard, Json
from bench.turns import Ledger, Turn
from bench.workload import SYSTEM_PROMPT, TOOL_NAMES

_FORMATS: dict[bytes, Format] = {b"/v1/chat/completions": openai, b"/v1/messages": anthropic}
_QUESTION = re.compile(r"answer question (\d+)")
_SUMMARY = Answer("The user asked many questions, and the assistant read a report to answer each of them.")


class FakeModel:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.first_request: Json | None = None
        self.writes_summaries = False
        """Otherwise a request without tools is a fault."""
        self.summaries = 0
        self.tool_names = TOOL_NAMES

    def handle(self, connection: Connection, path: bytes, body: bytes) -> None:
        try:
            self._answer(connection, _FORMATS[path], orjson.loads(body), len(body) // BYTES_PER_TOKEN)
        except (BenchError, LookupError, ValueError) as error:
            self._ledger.note_fault(f"a bad request to {path.decode()}: {error!r}")
            connection.respond(orjson.dumps({"error": {"message": str(error)}}), status=400)

    def _answer(self, connection: Connection, wire: Format, request: Json, input_tokens: int) -> None:
        encode, content_type = (wire.streamed, EVENT_STREAM) if request.get("stream") else (wire.whole, JSON)
        tools = wire.tool_names(request)
        if self.writes_summaries and not tools:
            self.summaries += 1
            connection.respond(encode(_SUMMARY, input_tokens), content_type)
            return
        if tools != self.tool_names or not wire.system_prompt(request).startswith(SYSTEM_PROMPT):
            raise BenchError(f"it lacks the benchmark's prompt or tools; its tools are {sorted(tools)}")
        self.first_request = self.first_request or request
        turn, step = self._place(list(wire.heard(request)))
        respond = partial(connection.respond, encode(_move(turn, step), input_tokens), content_type)
        script, is_repeat = turn.script, step in turn.steps_asked
        turn.steps_asked.append(step)
        if script.hold and script.hold.step == step and not is_repeat:
            script.hold.released.add_done_callback(lambda _: respond())
            script.hold.arrive()
        elif script.model_seconds:
            asyncio.get_running_loop().call_later(script.model_seconds, respond)
        else:
            respond()

    def _place(self, heard: list[Heard]) -> tuple[Turn, int]:
        """Which turn and step a request belongs to."""
        for text, call_id in reversed(heard):
            if call_id:
                _, number, index = call_id.split("_")
                turn, step = self._ledger.turns[int(number)], int(index) + 1
                _check_results(turn, step, [result.text for result in heard if result.call_id])
                return turn, step
            if question := _QUESTION.search(text):
                return self._ledger.turns[int(question[1])], 0
        raise BenchError("it holds neither a question nor a tool's result")


def _check_results(turn: Turn, step: int, results: list[str]) -> None:
    # In a long chat, all but the latest result may have been pruned.
    calls = turn.script.calls[0 if turn.is_first_in_chat else step - 1 : step]
    for call, result in zip(calls, results[-len(calls) :], strict=True):
        if call.proof not in result:
            raise BenchError(f"{call.name} returned {result[:200]!r} in turn {turn.number}")


def _move(turn: Turn, step: int) -> Answer:
    if step == len(turn.script.calls):
        return Answer(turn.answer)
    call = turn.script.calls[step]
    return Answer(orjson.dumps(call.arguments).decode(), call.name, f"call_{turn.number}_{step}")
