"""What is measured. Each system takes Telegram's webhook, and answers through its Bot API."""

from bench.systems.dbos import Dbos
from bench.systems.headrace import Headrace
from bench.systems.restate import Restate
from bench.systems.system import System

SYSTEMS: dict[str, type[System]] = {kind.NAME: kind for kind in (Headrace, Restate, Dbos)}
