"""Messages and triggers. Each waits as unseen until a model call, or an ending, takes it into the turn.

A turn has one scope, so that no text is acted on with the memory and files of a later sender (G10).
"""

from headrace.events import Event
from headrace.events.inputs import AgentTriggered, MessageReceived
from headrace.events.steps import AttachmentSaved
from headrace.rights import is_from_processor, processor_scope
from headrace_agent.core.prompting import new_messages
from headrace_agent.core.request import UserMessage
from headrace_agent.core.sizes import clip
from headrace_agent.core.state import Author, Session, Speaker, Unseen
from headrace_agent.core.transitions import await_answer, current_turn, on

# A quote may be a thread's earlier messages.
MAX_QUOTE_CHARS = 40_000


@on(MessageReceived)
def _message_received(session: Session, event: Event, message: MessageReceived) -> None:
    text = message.text
    if message.speaker:
        text = f"{message.speaker}: {text}"
    if message.is_edit:
        text = f"[edited an earlier message]\n{text}"
    if message.quote:
        text = f"[in reply to: {clip(message.quote, MAX_QUOTE_CHARS)}]\n{text}"
    webhook_scope = message.scope if is_from_webhook(event) else ""
    if message.scope and not (webhook_scope and session.named_scope):
        session.named_scope = message.scope
    unseen = await_answer(session, event, text, Author(message.sender, event.time, webhook_scope))
    if event.provenance.startswith("channel:"):
        session.speaker = Speaker(message.sender, event.time, message.scope)
    unseen.is_from_person = True
    unseen.sender, unseen.message_id = message.sender, message.message_id
    unseen.ready_at = event.time + message.hold_ms if message.hold_ms else 0
    unseen.unfetched = dict(enumerate(message.attachments))


@on(AgentTriggered)
def _agent_triggered(session: Session, event: Event, trigger: AgentTriggered) -> None:
    # A session is the owner's by default, and a processor must not get the owner's files by starting one.
    if is_from_processor(event) and not session.has_had_turn:
        session.named_scope = processor_scope(event)
    session.named_scope = trigger.scope or session.named_scope
    await_answer(session, event, f"[an automatic event, not from the user]\n{trigger.text}")


@on(AttachmentSaved)
def _attachment_saved(session: Session, event: Event, saved: AttachmentSaved) -> None:
    unseen = next(unseen for unseen in session.unseen if unseen.offset == event.cause)
    del unseen.unfetched[saved.index]
    unseen.fetched[saved.index] = saved.description, saved.images


def is_from_webhook(event: Event) -> bool:
    return event.provenance.startswith("webhook:")


def may_answer(session: Session, unseen: Unseen) -> bool:
    """Whether it settles a question. A webhook doesn't answer for a person."""
    return unseen.is_from_person and unseen.author.webhook_scope in ("", session.own_scope)


def show_messages(session: Session, through: int) -> list[UserMessage]:
    """Move unseen messages into the turn."""
    turn = current_turn(session)
    messages, session.time_told_at = new_messages(session, through)
    shown = [unseen for unseen in session.unseen if unseen.offset <= through]
    for unseen in shown:
        turn.inputs.add(unseen.offset)
        turn.started_at = turn.started_at or unseen.time
        turn.keys.append(unseen.key)
        turn.last_input, turn.caller, turn.reply_to = unseen.offset, unseen.sender, unseen.message_id
        # This pins the scope. A turn of 0.1.0 may have mixed several, and goes on in the webhook's.
        turn.author, turn.scope = unseen.author, unseen.author.webhook_scope or session.scope
    del session.unseen[: len(shown)]
    turn.requests += messages
    return messages
