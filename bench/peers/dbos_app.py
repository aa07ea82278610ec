"""One workflow for each turn, started straight from the webhook, since a queue would add its polling."""

import os

from dbos import DBOS, SetWorkflowID

from bench.peers.loop import read, send_message, take_turn
from bench.peers.model import call_model
from bench.peers.web import webhook_app

DBOS(config={"name": "bench", "system_database_url": os.environ["PEER_DATABASE_URL"], "log_level": "WARNING"})

_DURABLE = {step: DBOS.step()(step) for step in (call_model, read, send_message)}


@DBOS.workflow()
async def turn(chat: int, text: str) -> None:
    await take_turn(lambda step, *arguments: _DURABLE[step](*arguments), chat, text)


async def accept(update_id: str, chat: int, text: str) -> None:
    with SetWorkflowID(update_id):
        await DBOS.start_workflow_async(turn, chat, text)


app = webhook_app(accept, on_start=DBOS.launch)
