"""Long polling. Asking for later updates confirms the earlier ones, so they are stored first (G1)."""

import logging
from collections.abc import Awaitable, Callable

from headrace.channels.telegram.api import BotApi, Refused
from headrace.channels.telegram.wire import UPDATE_KINDS

MAX_GRACE_SECONDS = 10

logger = logging.getLogger(__name__)


class Poller:
    def __init__(self, api: BotApi, wait_seconds: int, store: Callable[[object], Awaitable[None]]) -> None:
        self._api, self._wait_seconds, self._store = api, wait_seconds, store
        self._offset = 0
        self._has_removed_webhook = False

    async def poll(self) -> None:
        arguments = {"offset": self._offset, "timeout": self._wait_seconds, "allowed_updates": UPDATE_KINDS}
        deadline_seconds = self._wait_seconds + min(self._wait_seconds, MAX_GRACE_SECONDS)
        try:
            updates = await self._api.call("getUpdates", arguments, deadline_seconds)
        except Refused as error:
            # Only once: a webhook that comes back belongs to a deployment that is still running.
            if self._has_removed_webhook or not error.says("webhook is active"):
                raise
            logger.warning("removing the bot's webhook, because HEADRACE_TELEGRAM_WEBHOOK_SECRET is not set")
            await self._api.call("deleteWebhook", {})
            self._has_removed_webhook = True
            return
        # Ids start afresh after a quiet week, and a stale offset would confirm the new ones unseen.
        self._offset = 0
        for update in updates:
            await self._store(update)
            self._offset = update["update_id"] + 1
