"""Changes to what the model sees: its briefing, advice, and a conversation that is cut down."""

from headrace.events import Event
from headrace.events.context import (
    AgentAdvised,
    ContextCleared,
    ContextCompacted,
    ContextPruned,
    SessionBriefed,
)
from headrace_agent.core.answers import model_worked
from headrace_agent.core.state import Session
from headrace_agent.core.transcript import Transcript
from headrace_agent.core.transitions import current_turn, on


@on(SessionBriefed)
def _session_briefed(session: Session, _: Event, briefing: SessionBriefed) -> None:
    session.briefing, session.timezone = briefing.text, briefing.timezone
    session.briefed_scope, session.named_scope = briefing.scope, session.named_scope or briefing.scope
    if turn := session.turn:
        turn.is_briefed = True
        if not turn.scope:
            turn.scope = briefing.scope
            for unseen in session.unseen:
                unseen.scope = unseen.scope or briefing.scope


@on(AgentAdvised)
def _agent_advised(session: Session, _: Event, advice: AgentAdvised) -> None:
    turn = current_turn(session)
    turn.advised_at_step, turn.is_out_of_steps = turn.steps, advice.is_final
    session.transcript.annotate_last(advice.text)


@on(ContextPruned)
def _context_pruned(session: Session, _: Event, pruned: ContextPruned) -> None:
    session.transcript.prune(pruned.through, pruned.cleared)


@on(ContextCompacted)
def _context_compacted(session: Session, event: Event, compacted: ContextCompacted) -> None:
    session.transcript.compact(
        event.cause or 0, compacted.summary, session.turn.requests if session.turn else ()
    )
    session.attempts.failed_summaries = 0
    model_worked(session, event, compacted.model, compacted.usage)
    for command in session.commands:
        command.is_done |= command.request.name == "compact"


@on(ContextCleared)
def _context_cleared(session: Session, *_: object) -> None:
    session.transcript, session.asides = Transcript(), []
    session.started_at = session.time_told_at = session.unseen[0].time if session.unseen else 0
