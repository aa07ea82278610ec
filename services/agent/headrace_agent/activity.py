"""Tells the acks service which chats have a turn under way. Best effort."""

from collections.abc import Iterable
from dataclasses import dataclass

from headrace.channels import Channels
from headrace.clock import now_ms
from headrace.events import Event
from headrace.events.delivery import ActivitySignalled
from headrace.kafka.log import Log
from headrace_agent.core.endings import SILENCE
from headrace_agent.core.state import Session
from headrace_agent.runner import Runner

REFRESH_MS = 3000
DRAFT_INTERVAL_MS = 1000
MAX_DRAFT_CHARS = 32_000


@dataclass
class _Shown:
    input_key: str
    message_id: str
    time: int
    draft: str = ""


class Activity:
    """One for each partition."""

    def __init__(self, log: Log, channels: Channels) -> None:
        self._log, self._channels = log, channels
        self._shown: dict[str, _Shown] = {}

    def signal(self, runners: Iterable[Runner]) -> None:
        """Call this often: it refreshes what is about to lapse, and ends what is over."""
        now = now_ms()
        before, self._shown = self._shown, {}
        for runner in runners:
            if not (_is_at_work(runner) and self._channels.has_chat(runner.path)):
                continue
            key, message_id, since = _latest_input(runner.session)
            shown = before.pop(runner.path, _Shown(key, message_id, since or now))
            self._shown[runner.path] = shown
            shown.input_key, shown.message_id = key, message_id
            draft = "".join(runner.draft)[:MAX_DRAFT_CHARS]
            draft = "" if SILENCE.startswith(draft.strip()) else draft
            if now - shown.time >= (DRAFT_INTERVAL_MS if draft != shown.draft else REFRESH_MS):
                shown.time, shown.draft = now, draft
                self._send(runner.path, shown, has_ended=False)
        for path, shown in before.items():
            self._send(path, shown, has_ended=True)

    def _send(self, path: str, shown: _Shown, *, has_ended: bool) -> None:
        signal = ActivitySignalled(
            input_key=shown.input_key,
            message_id=shown.message_id,
            draft="" if has_ended else shown.draft,
            has_ended=has_ended,
        )
        self._log.signal(
            self._log.topics.acks, Event(path=path, time=now_ms(), provenance="agent", payload=signal)
        )


def _is_at_work(runner: Runner) -> bool:
    turn = runner.session.turn
    return bool(turn and (runner.running or any(call.child and not call.result for call in turn.calls)))


def _latest_input(session: Session) -> tuple[str, str, int]:
    if session.unseen:
        return session.unseen[-1].key, session.unseen[-1].message_id, session.unseen[-1].time
    assert session.turn
    return session.turn.keys[-1], session.turn.reply_to, 0
