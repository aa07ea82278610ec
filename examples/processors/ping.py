"""Answers each `ping` with a numbered `pong`. Run it: headrace process examples/processors/ping.py"""

initial_state = 0


def reduce(pings, event):
    return pings + (event.type == "ping")


async def after_append(event, pings, append):
    if event.type == "ping":
        await append("pong", {"number": pings})
