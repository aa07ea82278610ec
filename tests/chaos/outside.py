"""The model and the chat API. Each process has fakes of its own, so it is known who made each call."""

import asyncio
import itertools
import re
import time
from collections import defaultdict
from typing import NamedTuple

from tests.fakes.chat import Refusal
from tests.fakes.model import Call, FakeModel, Fault, Reply
from tests.fakes.telegram import FakeTelegram

MAX_THINKING_SECONDS = 0.1

_ORDER = re.compile(r"order (\d+)")
_REPLY = re.compile(r"order (\d+) (charged|unknown), answer (\d+)")


class Asked(NamedTuple):
    time: float
    by: str
    step: int
    """0 leads to the charge, and 1 to the reply."""


class Told(NamedTuple):
    time: float
    by: str
    chat: int
    is_charged: bool
    answer: int
    """Every answer of the model has a number of its own."""
    connection_broke: bool


class Outside:
    def __init__(self, random):
        self._random, self._answers = random, itertools.count()
        self.asked, self.told = defaultdict(list), defaultdict(list)
        """By order."""
        self.answered = defaultdict(asyncio.Event)
        self.notices, self.fakes = [], []
        self.is_model_down = self.is_chat_down = False
        self._dropped = {}

    def model_for(self, name):
        async def script(request):
            fake.requests.clear()
            order, results = int(_ORDER.search(request.last_user_text)[1]), request.tool_results
            self.asked[order].append(Asked(time.time(), name, len(results)))
            await asyncio.sleep(self._random.uniform(0, MAX_THINKING_SECONDS))
            if self.is_model_down:
                return self._random.choice((Fault(503), Fault(429), Reply("Cut", breaks="reset")))
            answer = next(self._answers)
            if not results:
                return Reply(calls=[Call("charge", {"order": order, "answer": answer})])
            return Reply(
                f"order {order} {'charged' if results == ['charged'] else 'unknown'}, answer {answer}"
            )

        self.fakes.append(fake := FakeModel(script))
        return fake

    def chat_for(self, name):
        outside = self

        class Chat(FakeTelegram):
            async def perform(self, call):
                self.calls.clear()
                result = await super().perform(call)
                if call.method == "sendMessage":
                    outside._tell(name, call)
                return result

        self.fakes.append(fake := Chat())
        fake.fault = self._chat_fault
        return fake

    def _chat_fault(self, call):
        if not (self.is_chat_down and call.method == "sendMessage"):
            return None
        faults = [Refusal("Bad Gateway", 502), Refusal("Too Many Requests", 429, retry_after=1)]
        text = call.chat, call.arguments["text"]
        if text not in self._dropped:  # a reply whose connection keeps breaking is rightly given up
            faults += ["drop before", "drop after"]
        if isinstance(fault := self._random.choice(faults), str):
            self._dropped[text] = call
        return fault

    def _tell(self, name, call):
        if not (reply := _REPLY.fullmatch(call.text)):
            self.notices.append(call.text)
            return
        broke = self._dropped.get((call.chat, call.arguments["text"])) is call
        order, is_charged = int(reply[1]), reply[2] == "charged"
        self.told[order].append(Told(time.time(), name, int(call.chat), is_charged, int(reply[3]), broke))
        self.answered[order].set()
