"""Chat commands. Each names its next event, until the last one answers it."""

from collections.abc import Callable

from headrace.events import Event
from headrace.events.context import ContextCleared, SessionConfigured
from headrace.events.inputs import CommandReceived
from headrace.events.steps import CommandAnswered, Usage
from headrace_agent.core import endings
from headrace_agent.core.approvals import decide, undecided
from headrace_agent.core.children import stop_child
from headrace_agent.core.rules import Rules
from headrace_agent.core.state import Attempts, Command, Session
from headrace_agent.core.thinking import candidates, choose_model, compaction, room_tokens
from headrace_agent.core.transitions import on
from headrace_agent.core.work import Append, Work

HELP = """\
/new: start a fresh conversation
/stop: stop what I am doing
/status: what I am doing, and how full my context is
/model: show the model; `/model NAME` changes it, `/model default` undoes that
/usage: tokens and cost
/compact: summarise the conversation to make room
/approve ID, /deny ID: decide on a call that waits for permission
/help: this list"""


@on(CommandReceived)
def _command_received(session: Session, event: Event, command: CommandReceived) -> None:
    session.named_scope = command.scope or session.named_scope
    session.commands.append(Command(event.offset, event.idempotency_key or "", command))


@on(SessionConfigured)
def _session_configured(session: Session, _: Event, choice: SessionConfigured) -> None:
    session.steering = choice.steering or session.steering
    if choice.model is not None:
        session.model = choice.model


@on(CommandAnswered)
def _command_answered(session: Session, event: Event, _: CommandAnswered) -> None:
    session.commands = [command for command in session.commands if command.offset != event.cause]
    if not session.turn:
        session.attempts = Attempts()


def owed_for_commands(session: Session, now: int, rules: Rules) -> Work | None:
    # `/compact` takes a model call, and the others must not wait for it.
    command = min(session.commands, key=lambda command: command.request.name == "compact")
    if command.request.name == "compact":
        outcome = _compact(session, command, now, rules)
    else:
        outcome = _COMMANDS.get(command.request.name, _help)(session, command, rules)
    if not isinstance(outcome, str):
        return outcome
    answer = CommandAnswered(text=outcome, settles=(command.key,), reply_to=command.request.message_id)
    return Append(answer, command.offset)


def _stop(session: Session, command: Command, _: Rules) -> Append | str:
    if stop := stop_child(session, background_too=True, cause=command.offset):
        return stop
    if not session.turn:
        return "Stopped." if command.is_done else "Nothing is running."
    return endings.cancel(session, session.turn, "Stopped.", command.offset, (command.key,))


def _new(session: Session, command: Command, _: Rules) -> Append | str:
    if session.turn and (session.turn.steps or session.unseen[0].offset < command.offset):
        return endings.cancel(session, session.turn, "", command.offset)
    if session.transcript.exchanges:
        return Append(ContextCleared(), command.offset)
    return "Started a new conversation."


def _status(session: Session, _: Command, rules: Rules) -> str:
    model = candidates(session, rules)[0]
    tokens = max(session.transcript.measured_tokens, session.transcript.tokens + rules.prompt_tokens)
    context = f"about {tokens:,} of {rules.window_tokens(model):,} tokens"
    return f"{activity(session)}\nModel: {model}\nContext: {context}"


def activity(session: Session) -> str:
    if not session.turn:
        return "Idle."
    if waiting := undecided(session):
        return f"Waiting for approval: {', '.join(waiting)}."
    if running := [call.request.name for call in session.turn.calls if not call.result]:
        return f"Running {running[0]}, at step {session.turn.steps}."
    return "Waiting for the model to come back." if session.attempts.troubles else "Thinking."


def _model(session: Session, command: Command, rules: Rules) -> Append | str:
    name = command.request.argument
    wanted = "" if name.lower() == "default" else name
    if not name or wanted == session.model:
        return f"Model: {candidates(session, rules)[0]}"
    if wanted and wanted not in (offered := dict.fromkeys(rules.models + rules.other_models)):
        # The owner pays, so others choose among the models that the owner set up.
        if not command.request.has_owners_rights:
            return f"You can choose from: {', '.join(offered)}"
        if fault := rules.model_fault(wanted):
            return fault
    return Append(SessionConfigured(model=wanted), command.offset)


def _usage(session: Session, *_: object) -> str:
    lines = [f"This session: {_spent(session.usage)}"]
    if session.turn:
        lines.append(f"This turn: {_spent(session.turn.usage)}")
    return "\n".join(lines)


def _spent(usage: Usage) -> str:
    return (
        f"{usage.input_tokens:,} tokens in ({usage.cached_tokens:,} cached), "
        f"{usage.output_tokens:,} out, ${usage.cost_usd:.4f}"
    )


def _compact(session: Session, command: Command, now: int, rules: Rules) -> Work | str | None:
    if command.is_done:
        return f"Summarised. The conversation now takes about {session.transcript.tokens:,} tokens."
    if session.turn and (session.turn.calls or session.turn.answer is not None):
        return None
    model = choose_model(session, now, rules)
    if not isinstance(model, str) or session.attempts.failed_summaries:
        return "I couldn't write a summary, so the conversation stays as it is."
    room = room_tokens(session, model, rules)
    return compaction(session, model, room, is_asked_for=True) or "There is nothing to summarise yet."


def _help(*_: object) -> str:
    return HELP


_COMMANDS: dict[str, Callable[[Session, Command, Rules], Append | str]] = {
    "stop": _stop,
    "new": _new,
    "status": _status,
    "model": _model,
    "usage": _usage,
    "approve": decide,
    "deny": decide,
}
