"""The tool with a side effect. The agents load this file."""

import asyncio
import time
from pathlib import Path

CHARGES = "charges.txt"
# The effect lies in the middle, so that a fault can strike on either side of it.
HALF_SECONDS = 0.05


async def charge(order: int, answer: int) -> str:
    """Charge for an order."""
    await asyncio.sleep(HALF_SECONDS)
    with Path(CHARGES).open("a") as file:
        file.write(f"{order} {answer} {time.time()}\n")
    await asyncio.sleep(HALF_SECONDS)
    return "charged"
