"""Pairing: a stranger gets a code, and the owner approves it.

Strangers can make no more than a fixed amount of work, and never delay a webhook's answer.
"""

import asyncio
import logging
import secrets
from contextlib import suppress

from cachetools import TTLCache

from headrace.channels import Channels, Part
from headrace.clock import now_ms
from headrace.errors import Unavailable
from headrace.events.access import PairingApproved, PairingRequested, PairingRevoked
from headrace.kafka.control import Control
from headrace_ingest import PROVENANCE

CODE_LENGTH = 8
CODE_ALPHABET = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"  # nothing that looks like something else
CODE_LIFETIME_MS = 24 * 3_600_000
MAX_PENDING = 100
MAX_NAME_CHARS = 64
GREETING_INTERVAL_SECONDS = 60
GREETING_TIMEOUT_SECONDS = 5

GREETING = "I don't know you yet. To let you in, my owner can run:\n\nheadrace pair approve {code}"
WELCOME = "You are paired. Send your message again, and I'll answer."

logger = logging.getLogger(__name__)


class Pairings:
    def __init__(self, control: Control, channels: Channels) -> None:
        self._control, self._channels = control, channels
        self._strangers: asyncio.Queue[tuple[str, str, str]] = asyncio.Queue(MAX_PENDING)
        self._greeted: TTLCache[str, bool] = TTLCache(MAX_PENDING, GREETING_INTERVAL_SECONDS)

    def approved(self, sender: str) -> PairingApproved | None:
        return self._control.get(_approval_key(sender), PairingApproved)

    def all_approved(self) -> list[PairingApproved]:
        return [approval for _, approval in self._control.entries(PairingApproved)]

    def all_pending(self) -> list[PairingRequested]:
        return [
            request for _, request in self._control.entries(PairingRequested) if request.expires_at > now_ms()
        ]

    def meet(self, sender: str, name: str, path: str) -> None:
        if sender not in self._greeted and len(self._greeted) < MAX_PENDING and not self._strangers.full():
            self._greeted[sender] = True
            self._strangers.put_nowait(
                (sender, "".join(filter(str.isprintable, name))[:MAX_NAME_CHARS], path)
            )

    async def greet_strangers(self) -> None:
        while True:
            sender, name, path = await self._strangers.get()
            with suppress(Unavailable):
                await self._tell(path, GREETING.format(code=await self._code_for(sender, name, path)))

    async def approve(self, code: str, is_owner: bool) -> PairingApproved | None:
        """None if no such code is pending."""
        request = next(
            (request for request in self.all_pending() if request.code == code.strip().upper()), None
        )
        if request is None:
            return None
        approval = PairingApproved(sender=request.sender, name=request.name, is_owner=is_owner)
        await self._control.put(_approval_key(request.sender), approval, "owner")
        await self._control.put(_request_key(request.sender), None, "owner")
        self._greeted.pop(request.sender, None)
        await self._tell(request.path, WELCOME)
        return approval

    async def revoke(self, sender: str) -> bool:
        """False if the sender was not paired."""
        if not (pairing := self.approved(sender)):
            return False
        # Once before, so that a failure can be retried, and once after, for what they said meanwhile.
        await self._end_work_of(pairing)
        await self._control.put(_approval_key(sender), None, "owner")
        await self._end_work_of(pairing)
        return True

    async def _end_work_of(self, pairing: PairingApproved) -> None:
        """Unless their channel's settings give them all that the pairing did."""
        name, _, user_id = pairing.sender.partition(":")
        if channel := self._channels.serving(f"/{name}"):
            audience = channel.audience
            if user_id in audience.owner or (audience.admits(user_id) and not pairing.is_owner):
                return
        revoked = PairingRevoked(sender=pairing.sender, at=now_ms())
        await self._control.put(f"pairing-revoked/{pairing.sender}", revoked, "owner")

    async def _code_for(self, sender: str, name: str, path: str) -> str:
        known = self._control.get(_request_key(sender), PairingRequested)
        if known and known.expires_at > now_ms():
            return known.code
        # Requests have a key apart from approvals, so dropping one can never undo an approval.
        oldest_first = sorted(self._control.entries(PairingRequested), key=lambda entry: entry[1].expires_at)
        for key, _ in oldest_first[: 1 - MAX_PENDING]:
            await self._control.put(key, None, PROVENANCE)
        code = "".join(secrets.choice(CODE_ALPHABET) for _ in range(CODE_LENGTH))
        request = PairingRequested(
            sender=sender, name=name, path=path, code=code, expires_at=now_ms() + CODE_LIFETIME_MS
        )
        await self._control.put(_request_key(sender), request, PROVENANCE)
        logger.info("%s (%s) asks to pair; see `headrace pair list`", sender, name)
        return code

    async def _tell(self, path: str, text: str) -> None:
        """Straight to the platform: a stranger has no session to carry a reply."""
        try:
            if channel := self._channels.serving(path):
                await asyncio.wait_for(channel.send(path, Part(text)), GREETING_TIMEOUT_SECONDS)
        except Exception as error:
            logger.warning("can't send a pairing message to %s: %r", path, error)


def _approval_key(sender: str) -> str:
    return f"pairing/{sender}"


def _request_key(sender: str) -> str:
    return f"pairing-request/{sender}"
