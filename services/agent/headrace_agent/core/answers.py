"""What a model's answer, or its failure to give one, does to the turn."""

import orjson

from headrace.events import Event
from headrace.events.delivery import ReplyRequested
from headrace.events.steps import OUTAGE_KINDS, ModelAnswered, ModelFailed, ToolCall, Usage
from headrace_agent.core.budgets import count_spending
from headrace_agent.core.messages import show_messages
from headrace_agent.core.request import AssistantMessage, ToolMessage
from headrace_agent.core.sizes import MIN_ROOM_TOKENS
from headrace_agent.core.state import Call, Session, Trouble, total
from headrace_agent.core.transcript import Exchange, without_images, without_reasoning
from headrace_agent.core.transitions import current_turn, on

MAX_UNUSABLE_ANSWERS = 3
MAX_OVERFLOWS = 5


@on(ModelAnswered)
def _model_answered(session: Session, event: Event, answer: ModelAnswered) -> None:
    turn = current_turn(session)
    seen = show_messages(session, event.cause or 0)
    if seen:
        turn.steps = turn.advised_at_step = turn.steps_without_progress = 0
        turn.is_out_of_steps = False
    turn.has_asked = False
    turn.steps += 1
    turn.answered_at, turn.was_cut_off, turn.resumptions = event.offset, answer.cut_off, 0
    calls = () if turn.is_out_of_steps else _replayable(session, event.offset, answer.tool_calls)
    turn.calls = [Call(raw, replayed.id) for raw, replayed in zip(answer.tool_calls, calls, strict=False)]
    text = answer.text if answer.text.strip() else ""
    turn.answer = None if calls else text
    said = [AssistantMessage(text, calls, answer.model, answer.reasoning)] if text or calls else []
    session.transcript.exchanges.append(Exchange(event.offset, [*seen, *said]))
    session.transcript.measured_tokens = answer.usage.input_tokens + answer.usage.output_tokens
    session.attempts.overflows = 0
    model_worked(session, event, answer.model, answer.usage)


def _replayable(session: Session, offset: int, calls: tuple[ToolCall, ...]) -> tuple[ToolCall, ...]:
    """The calls as every provider accepts them back: with unique ids, and objects for arguments."""
    if not calls:
        return ()
    taken = {
        message.call_id
        for exchange in session.transcript.exchanges
        for message in exchange.messages
        if isinstance(message, ToolMessage)
    }
    replayable = []
    for index, call in enumerate(calls):
        repairs = {}
        if not call.id or call.id in taken:
            repairs["id"] = f"call_{offset}_{index}"
        if not _is_object(call.arguments):
            repairs["arguments"] = "{}"
        if not call.name.strip():
            repairs["name"] = "unnamed"
        replayable.append(call.model_copy(update=repairs) if repairs else call)
        taken.add(replayable[-1].id)
    return tuple(replayable)


def _is_object(text: str) -> bool:
    try:
        return isinstance(orjson.loads(text), dict)
    except orjson.JSONDecodeError:
        return False


def model_worked(session: Session, event: Event, model: str, usage: Usage) -> None:
    session.attempts.troubles.pop(model, None)
    _count_usage(session, event, usage)


def _count_usage(session: Session, event: Event, usage: Usage) -> None:
    session.usage = total(session.usage, usage)
    count_spending(session, event.time, usage)
    if session.turn:
        session.turn.usage = total(session.turn.usage, usage)


@on(ModelFailed)
def _model_failed(session: Session, event: Event, failure: ModelFailed) -> None:
    attempts = session.attempts
    if failure.kind == "overflow":
        attempts.room_tokens = max(MIN_ROOM_TOKENS, failure.message_tokens * 2 // 3)
    if failure.compacting:
        # The turn can go on without a summary, so this counts against no model.
        attempts.failed_summaries += 1
        _count_usage(session, event, failure.usage)
        if failure.kind not in OUTAGE_KINDS:
            return
    trouble = attempts.troubles.setdefault(failure.model, Trouble(event.time, failure))
    previous, trouble.last = trouble.last, failure
    trouble.count += 1
    match failure.kind:
        case "overflow":
            attempts.overflows += 1
            is_repeat = trouble.count > 1 and previous.kind == "overflow"
            is_no_smaller = is_repeat and 0 < previous.message_tokens <= failure.message_tokens
            trouble.is_hopeless = is_no_smaller or attempts.overflows >= MAX_OVERFLOWS
        case "unusable":
            trouble.is_hopeless = trouble.count >= MAX_UNUSABLE_ANSWERS
        case "bad_reasoning":
            trouble.is_hopeless = not session.transcript.repair(without_reasoning)
        case "rejected":
            trouble.is_hopeless = not session.transcript.repair(without_images)
        case "denied":
            trouble.is_hopeless = True


@on(ReplyRequested)
def _user_told_of_outage(session: Session, event: Event, _: ReplyRequested) -> None:
    if event.provenance == "agent" and event.cause is None:
        session.attempts.user_was_told = True
