"""The ways in which a turn ends (G5)."""

from headrace.events import Event
from headrace.events.steps import Ending, TurnCancelled, TurnCompleted, TurnFailed, TurnResumed
from headrace_agent.core.children import result_of_delegation, stop_child
from headrace_agent.core.messages import show_messages
from headrace_agent.core.results import finish
from headrace_agent.core.state import Attempts, Session, Turn
from headrace_agent.core.transcript import Exchange
from headrace_agent.core.transitions import current_turn, joining, on
from headrace_agent.core.work import Append

MAX_KEPT_OUTCOME_CHARS = 4000

SILENCE = "NO_REPLY"
"""The whole of an answer that the user is not to get."""

_NO_ANSWER = "I ran out of steps before I had an answer. Send another message and I'll carry on."
_CUT_OFF = "\n\n(The answer reached the model's length limit.)"


@on(TurnResumed)
def _turn_resumed(session: Session, *_: object) -> None:
    current_turn(session).resumptions += 1


@on(TurnCompleted, TurnFailed, TurnCancelled)
def _turn_ended(session: Session, event: Event, ending: Ending) -> None:
    # Messages that a failed or stopped turn never answered stay in the conversation.
    if not isinstance(ending, TurnCompleted) and (unanswered := show_messages(session, event.cause or 0)):
        session.transcript.exchanges.append(Exchange(event.offset, [*unanswered]))
    session.commands = [command for command in session.commands if command.key not in ending.settles]
    started_at = session.turn.started_at if session.turn else 0
    session.last_turn_ms = max(0, event.time - (started_at or event.time))
    session.turn = Turn(session.unseen[0].scope) if session.unseen else None
    session.attempts = Attempts()


def complete(turn: Turn, answer: str) -> Append:
    text = "" if answer.strip() == SILENCE else (answer or _NO_ANSWER) + _CUT_OFF * turn.was_cut_off
    return Append(
        TurnCompleted(text=text, settles=tuple(turn.keys), reply_to=turn.reply_to), turn.answered_at
    )


def fail(session: Session, turn: Turn, text: str) -> Append:
    # Another scope has its own budget, so its messages still get their turn.
    waiting = session.unseen[len(list(joining(session))) :]
    return _abandon(session, turn, TurnFailed, text, waiting[0].offset - 1 if waiting else session.offset, ())


def cancel(
    session: Session, turn: Turn, text: str, through: int, also_settles: tuple[str, ...] = ()
) -> Append:
    return _abandon(session, turn, TurnCancelled, text, through, also_settles)


def interrupt_call(session: Session, turn: Turn) -> Append | None:
    """The next event on the way to giving every open call a result."""
    if stop := stop_child(session, background_too=False):
        return stop
    for index, call in enumerate(turn.calls):
        if call.result:
            continue
        if call.child in session.children:
            return result_of_delegation(session, turn, index, MAX_KEPT_OUTCOME_CHARS)
        has_acted = call.has_started or call.child
        output = "Interrupted, perhaps after taking some effect." if has_acted else "Interrupted."
        return finish(turn, index, output, "interrupted")
    return None


def _abandon(
    session: Session,
    turn: Turn,
    kind: type[TurnFailed | TurnCancelled],
    text: str,
    through: int,
    also_settles: tuple[str, ...],
) -> Append:
    """Give each open call its result, and then end the turn with every message up to `through`."""
    if interrupted := interrupt_call(session, turn):
        return interrupted
    unseen = [message for message in session.unseen if message.offset <= through]
    settles = (*turn.keys, *(message.key for message in unseen), *also_settles)
    reply_to = unseen[-1].message_id if unseen else turn.reply_to
    return Append(kind(text=text, settles=settles, reply_to=reply_to), through)
