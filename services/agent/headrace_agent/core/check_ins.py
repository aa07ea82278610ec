"""The heartbeat's check-ins: turns of one reserved session, whose answers go to the owner's latest chat."""

from headrace.events import Event
from headrace.events.between import SpendingRecorded
from headrace.events.inputs import OWNER_SCOPE, MessageReceived
from headrace.events.memory import CheckInReported, CheckInStarted
from headrace.events.steps import Ending, TurnCancelled, TurnCompleted, TurnFailed
from headrace.paths import RESERVED, parent_of
from headrace_agent.core.endings import SILENCE
from headrace_agent.core.messages import is_from_webhook
from headrace_agent.core.revocations import is_shut_out
from headrace_agent.core.rules import Rules
from headrace_agent.core.sizes import clip
from headrace_agent.core.state import CheckIns, Session, Visit
from headrace_agent.core.transcript import Transcript
from headrace_agent.core.transitions import MAX_ASIDE_CHARS, add_aside, await_answer, on

MAX_FAILED_CHECK_INS = 3

_INSTRUCTIONS = (
    "[A periodic check-in, not a message from the user. Go through their checklist below. Your answer is "
    f"sent to them, so if nothing needs their attention now, answer exactly {SILENCE}.]"
)
_PAUSED = (
    f"I paused the HEARTBEAT.md check-in, because it failed {MAX_FAILED_CHECK_INS} times in a row. It starts "
    "again when you write to me or change the file. The last failure: "
)


@on(MessageReceived)
def _person_spoke(session: Session, event: Event, _: MessageReceived) -> None:
    is_person = event.cause is None and not is_from_webhook(event)
    if is_person and not (event.path.startswith(RESERVED) or parent_of(event.path)):
        session.visit = Visit(event.path, event.time, event.provenance.startswith("channel:"))


@on(SpendingRecorded)
def _visit_reported(session: Session, event: Event, spending: SpendingRecorded) -> None:
    if spending.to != event.path:
        session.visit = None if spending.spoke_at else session.visit
    elif spending.spoke_at:
        session.spoke_at = max(session.spoke_at, spending.spoke_at)
        visit = Visit(event.provenance.removeprefix("session:"), spending.spoke_at, spending.is_channel)
        # Only a channel can get the owner's attention, so a session of the API is the second choice.
        chat = session.latest_chat or visit
        session.latest_chat = max(visit, chat, key=lambda visit: (visit.is_channel, visit.time))


@on(CheckInStarted)
def _check_in_started(session: Session, event: Event, started: CheckInStarted) -> None:
    session.check_ins = check_ins = session.check_ins or CheckIns()
    check_ins.latest, check_ins.is_running = started, True
    session.transcript, session.started_at = Transcript(), 0
    parts = [_INSTRUCTIONS, started.checklist]
    if check_ins.last_said:
        minutes = (event.time - check_ins.last_said_at) // 60_000
        parts.append(f"[{minutes} minutes ago you told them this. Repeat it only if the checklist asks:]")
        parts.append(check_ins.last_said)
    await_answer(session, event, "\n\n".join(parts))


@on(TurnCompleted, TurnFailed, TurnCancelled)
def _check_in_ended(session: Session, event: Event, ending: Ending) -> None:
    if not (check_ins := session.check_ins) or not check_ins.is_running or not check_ins.latest:
        return
    check_ins.is_running, check_ins.ended_at, text = False, event.time, ""
    if isinstance(ending, TurnFailed):
        check_ins.failures += 1
        text = _PAUSED + ending.text if check_ins.failures == MAX_FAILED_CHECK_INS else ""
    elif isinstance(ending, TurnCompleted):
        check_ins.failures = 0
        if text := ending.text:
            check_ins.last_said, check_ins.last_said_at = clip(text, MAX_ASIDE_CHARS), event.time
    if text and check_ins.latest.chat:
        check_ins.report = CheckInReported(to=check_ins.latest.chat, text=text)


@on(CheckInReported)
def _check_in_reported(session: Session, event: Event, report: CheckInReported) -> None:
    if report.to == event.path:
        aside = f"[After a periodic check-in, you told the user:\n{clip(report.text, MAX_ASIDE_CHARS)}]"
        add_aside(session, aside)
    elif session.check_ins:
        session.check_ins.report = None


def may_start(session: Session, checklist: str, owner_spoke_at: int) -> bool:
    """Check-ins never pile up, and failing ones wait for a sign that something has changed."""
    if session.turn:
        return False
    check_ins = session.check_ins
    if not check_ins or not check_ins.latest or check_ins.failures < MAX_FAILED_CHECK_INS:
        return True
    return checklist != check_ins.latest.checklist or owner_spoke_at > check_ins.ended_at


def is_misaddressed(session: Session, rules: Rules) -> bool:
    """A report may draw on the owner's memory, so a chat that is no longer theirs must not get it (G10)."""
    return session.own_scope != OWNER_SCOPE or is_shut_out(session, rules.revocations)
