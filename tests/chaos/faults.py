"""The faults. Each strikes while turns are under way, lasts a while, and is then healed."""

import asyncio
import itertools
import math
import time
from dataclasses import dataclass

SESSION_TIMEOUT_SECONDS = 4

# In turn, so that a short run has the most telling ones and a long run has each several times.
ROTATION = (
    ("kill -9", "agent"),
    ("kill -9", "broker"),
    ("freeze", "agent"),
    ("kill -9", "reply"),
    ("outage", "model"),
    ("lost store", "agent"),
    ("kill -9", "ingest"),
    ("outage", "chat"),
    ("freeze", "reply"),
    ("rolling restart", "agent"),
    ("freeze", "broker"),
    ("kill -9", "acks"),
    ("freeze", "agent"),
    ("freeze", "ingest"),
    ("rolling restart", "reply"),
    ("kill -9", "agent"),
    ("rolling restart", "ingest"),
    ("freeze", "acks"),
    ("rolling restart", "broker"),
    ("rolling restart", "acks"),
)


@dataclass
class Strike:
    what: str
    kind: str
    victim: str
    began: float
    ended: float = math.inf


class Faults:
    def __init__(self, random, processes, outside):
        self._random, self._processes, self._outside = random, processes, outside
        self._rotation = itertools.cycle(ROTATION)
        self.strikes = []

    async def strike(self):
        what, kind = next(self._rotation)
        candidates = [process for process in self._processes if process.kind == kind]
        victim = self._random.choice(candidates) if candidates else None
        strike = Strike(
            what, kind, victim.name if victim and what != "rolling restart" else kind, time.time()
        )
        self.strikes.append(strike)
        print(f"fault {len(self.strikes)}: {what} of {strike.victim}", flush=True)
        if what == "outage":
            await self._outage(f"is_{kind}_down")
        elif what == "freeze":
            await self._freeze(victim)
        elif what == "rolling restart":
            for process in candidates:
                await process.stop()
                await _revive(process)
        else:
            await victim.kill()
            if what == "lost store":
                victim.lose_store()
            await asyncio.sleep(self._random.uniform(0, 1.5 * SESSION_TIMEOUT_SECONDS))
            await _revive(victim)
        strike.ended = time.time()

    async def _outage(self, flag):
        setattr(self._outside, flag, True)
        await asyncio.sleep(self._random.uniform(1, 4))
        setattr(self._outside, flag, False)

    async def _freeze(self, victim):
        """For long enough that its work is taken over, so that it wakes as a zombie."""
        victim.freeze()
        try:
            await asyncio.sleep(self._random.uniform(1.5, 2.5) * SESSION_TIMEOUT_SECONDS)
        finally:
            victim.thaw()


async def _revive(process):
    await process.start()
    await process.ready()
