"""Telegram's side of a conversation: the updates that it posts, and the Bot API that it serves."""

import time

import orjson

from bench.fakes.server import Connection
from bench.turns import Ledger, Turn

_RESULT = orjson.dumps({"ok": True, "result": {"message_id": 1, "username": "bench_bot"}})


def update_for(turn: Turn) -> bytes:
    message = {
        "message_id": turn.number,
        "date": int(time.time()),
        "chat": {"id": turn.chat, "type": "private"},
        "from": {"id": turn.chat, "is_bot": False, "first_name": "Ada"},
        "text": turn.question,
    }
    return orjson.dumps({"update_id": turn.number, "message": message})


class FakeTelegram:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def handle(self, connection: Connection, path: bytes, body: bytes) -> None:
        if path.endswith(b"/sendMessage"):
            arrived_at, message = time.perf_counter(), orjson.loads(body)
            self._ledger.note_reply(message["chat_id"], message["text"], arrived_at)
        connection.respond(_RESULT)
