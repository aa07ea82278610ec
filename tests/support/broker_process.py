"""Holds an embedded broker until it is signalled or its stdin closes. usage: PROPERTIES_AS_JSON"""

import asyncio
import json
import signal
import sys

from headrace.broker import broker_environment, embedded_broker
from headrace.errors import HeadraceError
from headrace.settings import Settings, load


async def hold(properties: dict[str, str]) -> None:
    settings, stopped, loop = load(Settings), asyncio.Event(), asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGTERM, stopped.set)
    loop.add_reader(sys.stdin, stopped.set)
    async with embedded_broker(settings, properties) as broker:
        print(json.dumps({"pid": broker.pid, "env": broker_environment(settings)}), flush=True)
        ends = [asyncio.create_task(stopped.wait()), asyncio.create_task(broker.exited())]
        await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        loop.remove_reader(sys.stdin)


if __name__ == "__main__":
    try:
        asyncio.run(hold(json.loads(sys.argv[1])))
    except HeadraceError as error:
        print(json.dumps({"error": str(error)}))
