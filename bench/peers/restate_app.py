"""One virtual object for each chat, `ctx.run` for each step, and an idempotent send from the webhook."""

import os
from collections.abc import Awaitable, Callable
from typing import Any

import orjson
import restate
from restate.serde import Serde

from bench.peers.loop import take_turn
from bench.peers.web import Json, post, webhook_app

_INGRESS_URL = os.environ["PEER_INGRESS_URL"]


class FastJson(Serde[Any]):
    """Spares each step the default's inspection of type hints."""

    def deserialize(self, buf: bytes) -> Any:
        return orjson.loads(buf) if buf else None

    def serialize(self, obj: Any) -> bytes:
        return orjson.dumps(obj)


_STEP_OPTIONS = restate.RunOptions(serde=FastJson())
chat_object = restate.VirtualObject("Chat")


@chat_object.handler(input_serde=FastJson())
async def turn(context: restate.ObjectContext, message: Json) -> None:
    def run_step(step: Callable[..., Awaitable[Any]], *arguments: object) -> Awaitable[Any]:
        return context.run_typed(step.__name__, step, _STEP_OPTIONS, *arguments)

    await take_turn(run_step, int(context.key()), message["text"])


async def accept(update_id: str, chat: int, text: str) -> None:
    await post(f"{_INGRESS_URL}/Chat/{chat}/turn/send", {"text": text}, {"idempotency-key": update_id})


app = webhook_app(accept, rest=restate.app([chat_object]))
