"""Telling a person that their message was refused or unreadable, or that their session broke (G5).

The notice is journalled like any reply if the session can still take an event. If not, it goes
straight to the chat, once and without retries.
"""

import asyncio
import logging
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from cachetools import LRUCache

from headrace.channels import Channels, Part
from headrace.clock import now_ms
from headrace.errors import Unavailable
from headrace.events import Event
from headrace.events.delivery import ReplyRequested
from headrace.events.inputs import Utterance
from headrace_agent.core.revocations import is_shut_out
from headrace_agent.sessions import Sessions

MAX_WAITING_NOTICES = 100
MAX_REMEMBERED_NOTICES = 1000
SEND_TIMEOUT_SECONDS = 5
UNREADABLE_NOTICE_INTERVAL_MS = 3_600_000

REFUSED = "Sorry, I couldn't take that message; it is kept as a dead letter, which my owner can retry."
UNREADABLE = "Sorry, I couldn't read something that was sent here; if I missed your message, send it again."
BROKEN = "Sorry, this conversation has hit an internal error and I can't go on; my owner's log has the cause."

logger = logging.getLogger(__name__)


class Apologies:
    """One for each partition."""

    def __init__(self, sessions: Sessions, channels: Channels) -> None:
        self._sessions, self._channels = sessions, channels
        self._waiting: asyncio.Queue[tuple[str, str]] = asyncio.Queue(MAX_WAITING_NOTICES)
        self._told: LRUCache[tuple[str, str], bool] = LRUCache(MAX_REMEMBERED_NOTICES)

    async def for_input(self, event: Event) -> None:
        said, key = event.payload, f"refused:{event.idempotency_key}"
        # Answering a program's reaction could feed the loop that got it refused.
        if not isinstance(said, Utterance) or event.cause is not None or event.transfer:
            return
        with _failing_quietly(event.path):
            runner = await self._sessions.runner(event.path)
            if not runner.session.transfer:
                if not self._sessions.has_key(event.path, key):
                    notice = ReplyRequested(text=REFUSED, reply_to=said.message_id)
                    runner.append(notice, runner.session.offset or None, key)
                return
        self._send_once(event.path, key, REFUSED)

    async def for_unreadable(self, path: str) -> None:
        """For a session that exists. A program may have sent the record, and may send many more."""
        key = f"unreadable:{now_ms() // UNREADABLE_NOTICE_INTERVAL_MS}"
        with _failing_quietly(path):
            runner = await self._sessions.runner(path)
            session = runner.session
            has_reader = session.speaker and not is_shut_out(session, runner.rules.revocations)
            if has_reader and not (session.transfer or self._sessions.has_key(path, key)):
                runner.append(ReplyRequested(text=UNREADABLE), session.offset, key)

    def for_session(self, path: str) -> None:
        """It owes work, and can't journal so much as an ending."""
        self._send_once(path, "", BROKEN)

    async def run(self) -> None:
        while True:
            path, text = await self._waiting.get()
            try:
                if channel := self._channels.serving(path):
                    await asyncio.wait_for(channel.send(path, Part(text)), SEND_TIMEOUT_SECONDS)
            except Exception as error:
                logger.warning("the user was not told of the failure: %r", error, extra={"path": path})

    def _send_once(self, path: str, key: str, text: str) -> None:
        if self._channels.has_chat(path) and (path, key) not in self._told and not self._waiting.full():
            self._told[path, key] = True
            self._waiting.put_nowait((path, text))


@contextmanager
def _failing_quietly(path: str) -> Iterator[None]:
    """A session that is too broken for a notice must not stop its partition."""
    try:
        yield
    except (Unavailable, sqlite3.Error):
        raise
    except Exception as error:
        logger.warning("can't journal a failure notice: %r", error, extra={"path": path})
