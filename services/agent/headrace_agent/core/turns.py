"""What the events of a turn do to its session."""

import hashlib

import orjson

from headrace.events import Event
from headrace.events.context import (
    AgentAdvised,
    ContextCleared,
    ContextCompacted,
    ContextPruned,
    SessionBriefed,
    SessionConfigured,
)
from headrace.events.delivery import ReplyRequested
from headrace.events.inputs import AgentTriggered, CommandReceived, MessageReceived
from headrace.events.steps import (
    OUTAGE_KINDS,
    AttachmentSaved,
    CommandAnswered,
    Ending,
    ModelAnswered,
    ModelFailed,
    ToolCall,
    ToolFailed,
    ToolFinished,
    ToolStarted,
    TurnCancelled,
    TurnCompleted,
    TurnFailed,
    TurnResumed,
    Usage,
)
from headrace.rights import is_from_processor, processor_scope
from headrace_agent.core.prompting import new_messages
from headrace_agent.core.request import AssistantMessage, ToolMessage, UserMessage
from headrace_agent.core.sizes import clip
from headrace_agent.core.state import Attempts, Call, Command, Session, Trouble, Turn, total
from headrace_agent.core.transcript import Exchange, Transcript, without_images, without_reasoning
from headrace_agent.core.transitions import await_answer, current_turn, on

MAX_QUOTE_CHARS = 2000
MAX_UNUSABLE_ANSWERS = 3
MAX_OVERFLOWS = 5
MIN_ROOM_TOKENS = 256


# Inputs


@on(MessageReceived)
def _message_received(session: Session, event: Event, message: MessageReceived) -> None:
    text = message.text
    if message.speaker:
        text = f"{message.speaker}: {text}"
    if message.is_edit:
        text = f"[edited an earlier message]\n{text}"
    if message.quote:
        text = f"[in reply to: {clip(message.quote, MAX_QUOTE_CHARS)}]\n{text}"
    session.scope = message.scope or session.scope
    unseen = await_answer(session, event, text)
    unseen.is_from_person = True
    unseen.sender, unseen.message_id = message.sender, message.message_id
    unseen.ready_at = event.time + message.hold_ms if message.hold_ms else 0
    unseen.unfetched = dict(enumerate(message.attachments))


@on(AgentTriggered)
def _agent_triggered(session: Session, event: Event, trigger: AgentTriggered) -> None:
    # A session is the owner's by default, and a processor must not get the owner's files by starting one.
    if is_from_processor(event) and not session.has_had_turn:
        session.scope = processor_scope(event)
    session.scope = trigger.scope or session.scope
    await_answer(session, event, f"[an automatic event, not from the user]\n{trigger.text}")


@on(AttachmentSaved)
def _attachment_saved(session: Session, event: Event, saved: AttachmentSaved) -> None:
    unseen = next(unseen for unseen in session.unseen if unseen.offset == event.cause)
    del unseen.unfetched[saved.index]
    unseen.fetched[saved.index] = saved.description, saved.images


@on(CommandReceived)
def _command_received(session: Session, event: Event, command: CommandReceived) -> None:
    session.scope = command.scope or session.scope
    session.commands.append(Command(event.offset, event.idempotency_key or "", command))


@on(SessionConfigured)
def _session_configured(session: Session, _: Event, choice: SessionConfigured) -> None:
    session.steering = choice.steering or session.steering
    if choice.model is not None:
        session.model = choice.model


# Model calls


@on(ModelAnswered)
def _model_answered(session: Session, event: Event, answer: ModelAnswered) -> None:
    turn = current_turn(session)
    seen = _show_messages(session, event.cause or 0)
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
    _model_worked(session, answer.model, answer.usage)


def _show_messages(session: Session, through: int) -> list[UserMessage]:
    """Move unseen messages into the turn."""
    turn = current_turn(session)
    messages, session.time_told_at = new_messages(session, through)
    shown = [unseen for unseen in session.unseen if unseen.offset <= through]
    for unseen in shown:
        turn.inputs.add(unseen.offset)
        turn.started_at = turn.started_at or unseen.time
        turn.keys.append(unseen.key)
        turn.last_input, turn.caller, turn.reply_to = unseen.offset, unseen.sender, unseen.message_id
    del session.unseen[: len(shown)]
    turn.requests += messages
    return messages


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


def _model_worked(session: Session, model: str, usage: Usage) -> None:
    session.attempts.troubles.pop(model, None)
    _count_usage(session, usage)


def _count_usage(session: Session, usage: Usage) -> None:
    session.usage = total(session.usage, usage)
    session.unreported = session.unreported.plus(usage.input_tokens + usage.output_tokens, usage.cost_usd)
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
        _count_usage(session, failure.usage)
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
def _reply_requested(session: Session, event: Event, _: ReplyRequested) -> None:
    if event.provenance == "agent" and event.cause is None:
        session.attempts.user_was_told = True


# Tool calls


@on(ToolStarted)
def _tool_started(session: Session, _: Event, started: ToolStarted) -> None:
    current_turn(session).calls[started.index].has_started = True


@on(ToolFailed)
def _tool_failed(session: Session, _: Event, failure: ToolFailed) -> None:
    call = current_turn(session).calls[failure.index]
    call.has_started, call.retry_at = False, failure.retry_at
    call.failures += 1


@on(ToolFinished)
def _tool_finished(session: Session, _: Event, finished: ToolFinished) -> None:
    turn = current_turn(session)
    call = turn.calls[finished.index]
    output = finished.output if finished.output.strip() else "[no output]"
    call.result = ToolMessage(call.replayed_id, call.request.name, output, finished.images)
    turn.unknown_outcomes += finished.outcome == "unknown"
    turn.resumptions = 0
    if call.child in session.children and not session.children[call.child].is_background:
        del session.children[call.child]
    results = [call.result for call in turn.calls if call.result]
    if len(results) == len(turn.calls):
        digests = {_digest(call.request, result) for call, result in zip(turn.calls, results, strict=True)}
        turn.steps_without_progress = turn.steps_without_progress + 1 if digests <= turn.results_seen else 0
        turn.results_seen |= digests
        session.transcript.extend_last([*results, *turn.late_context])
        turn.calls, turn.late_context = [], []


def _digest(call: ToolCall, result: ToolMessage) -> bytes:
    return hashlib.sha256(f"{call.name}\0{call.arguments}\0{result.text}".encode()).digest()


# Context


@on(SessionBriefed)
def _session_briefed(session: Session, _: Event, briefing: SessionBriefed) -> None:
    session.briefing, session.timezone = briefing.text, briefing.timezone
    session.briefed_scope = briefing.scope
    if session.turn:
        session.turn.is_briefed = True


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
    _model_worked(session, compacted.model, compacted.usage)
    for command in session.commands:
        command.is_done |= command.request.name == "compact"


@on(ContextCleared)
def _context_cleared(session: Session, *_: object) -> None:
    session.transcript, session.asides = Transcript(), []
    session.started_at = session.time_told_at = session.unseen[0].time if session.unseen else 0


# Endings


@on(TurnResumed)
def _turn_resumed(session: Session, *_: object) -> None:
    current_turn(session).resumptions += 1


@on(TurnCompleted, TurnFailed, TurnCancelled)
def _turn_ended(session: Session, event: Event, ending: Ending) -> None:
    # Messages that a failed or stopped turn never answered stay in the conversation.
    if not isinstance(ending, TurnCompleted) and (unanswered := _show_messages(session, event.cause or 0)):
        session.transcript.exchanges.append(Exchange(event.offset, [*unanswered]))
    session.commands = [command for command in session.commands if command.key not in ending.settles]
    started_at = session.turn.started_at if session.turn else 0
    session.last_turn_ms = max(0, event.time - (started_at or event.time))
    session.turn = Turn() if session.unseen else None
    session.attempts = Attempts()


@on(CommandAnswered)
def _command_answered(session: Session, event: Event, _: CommandAnswered) -> None:
    session.commands = [command for command in session.commands if command.offset != event.cause]
    if not session.turn:
        session.attempts = Attempts()
