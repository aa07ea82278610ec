"""Follows the revoked pairings in `control`. What they end is in `core.revocations`."""

from headrace.events import Payload
from headrace.events.access import PairingRevoked
from headrace.kafka.control import Control


class Revocations:
    def __init__(self, control: Control) -> None:
        self._control = control
        self.times = {entry.sender: entry.at for _, entry in control.entries(PairingRevoked)}
        """By sender. Every session's rules hold this very dictionary."""
        control.watchers.append(self._notice)

    async def beyond(self, known: dict[str, int]) -> dict[str, int]:
        """Wait for some that are not among these."""
        while not (news := dict(self.times.items() - known.items())):
            await self._control.changed()
        return news

    def _notice(self, _: str, entry: Payload | None) -> None:
        if isinstance(entry, PairingRevoked):
            self.times[entry.sender] = entry.at
