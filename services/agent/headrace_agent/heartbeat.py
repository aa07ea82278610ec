"""Starts the owner's HEARTBEAT.md check-in on each tick.

Every worker runs this, and only the one that holds the check-ins' session acts. The tick is the event's
idempotency key, so a takeover can't repeat one, and downtime is followed by one check-in.
"""

import asyncio
import logging
import re
from collections.abc import Mapping
from pathlib import Path

from headrace.clock import now_ms
from headrace.errors import Unavailable
from headrace.events.inputs import OWNER_SCOPE
from headrace.events.memory import CheckInStarted
from headrace.kafka.topics import Topics
from headrace.paths import HEARTBEAT_PATH
from headrace_agent.core.check_ins import may_start
from headrace_agent.identity.folders import HEARTBEAT, Folders
from headrace_agent.partition import Partition
from headrace_agent.scopes import Scopes
from headrace_agent.threads import in_thread

POLL_SECONDS = 0.5

_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_SAYS_NOTHING = re.compile(r"#+(?:\s.*)?|[-*+_\s]*(?:\[[ xX]?\])?")

logger = logging.getLogger(__name__)


class Ticker:
    def __init__(
        self,
        partitions: Mapping[int, Partition],
        topics: Topics,
        scopes: Scopes,
        shared_folder: Path,
        workspace: Path,
    ) -> None:
        self._partitions, self._number = partitions, topics.partition_of(HEARTBEAT_PATH)
        self._scopes = scopes
        self._places = (Folders(is_confined=False), shared_folder), (Folders(is_confined=True), workspace)

    async def run(self, every_seconds: int) -> None:
        settled = 0
        while every_seconds:
            await asyncio.sleep(POLL_SECONDS)
            tick = now_ms() // 1000 // every_seconds * every_seconds
            partition = self._partitions.get(self._number)
            if tick != settled and partition and partition.is_open and not partition.sessions.is_draining:
                try:
                    await self._check_in(partition, f"heartbeat:{tick}")
                except Unavailable:
                    continue
                except Exception:
                    logger.exception("can't start the check-in")
                settled = tick

    async def _check_in(self, partition: Partition, key: str) -> None:
        """Raises Unavailable, to be tried again within the same tick."""
        if not (checklist := await in_thread(self._checklist)):
            return
        view = await self._scopes.view(OWNER_SCOPE)
        if view is None or view.memory_tag is None:
            raise Unavailable("the owner's latest chat is unknown")
        runner = await partition.sessions.runner(HEARTBEAT_PATH)
        is_new = not partition.sessions.has_key(HEARTBEAT_PATH, key)
        if is_new and may_start(runner.session, checklist, view.spoke_at):
            runner.append(CheckInStarted(checklist=checklist, chat=view.latest_chat), key=key)

    def _checklist(self) -> str:
        texts = []
        for folders, folder in self._places:
            try:
                texts.append(_COMMENT.sub("", folders.document(folder, HEARTBEAT)).strip())
            except ValueError as error:
                logger.warning("in %s, skipped %s", folder, error)
        return "\n\n".join(text for text in texts if _asks_something(text))


def _asks_something(text: str) -> bool:
    """A template of headings and empty list items doesn't."""
    return not all(_SAYS_NOTHING.fullmatch(line.strip()) for line in text.splitlines())
