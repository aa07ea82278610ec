"""Calls that wait for a person. Waiting is only a due time in the journal, so it costs nothing."""

import hashlib
import re
from collections.abc import Iterable

from headrace.events import Event
from headrace.events.approvals import ApprovalDecided, ApprovalRequested, QuestionAsked
from headrace.events.delivery import ReplyRequested
from headrace.events.inputs import CommandReceived
from headrace.legible import legible
from headrace.paths import parent_of
from headrace_agent.core.messages import may_answer
from headrace_agent.core.results import finish
from headrace_agent.core.rules import Rules
from headrace_agent.core.state import Call, Command, Session, Turn
from headrace_agent.core.transitions import current_turn, on
from headrace_agent.core.work import Append, Wait

# Nobody can judge what they are not shown, so longer arguments are refused.
MAX_SHOWN_CHARS = 20_000


@on(ApprovalRequested)
def _approval_requested(session: Session, event: Event, request: ApprovalRequested) -> None:
    call = current_turn(session).calls[request.index]
    call.approval, call.asked_at = request, event.offset


@on(ApprovalDecided)
def _approval_decided(session: Session, event: Event, decision: ApprovalDecided) -> None:
    call = undecided(session).get(decision.approval_id)
    if call and call.approval and event.time < call.approval.expires_at:
        call.is_approved = decision.approved
    for child in session.children.values():
        child.approvals.pop(decision.approval_id, None)
    for command in session.commands:
        command.is_done |= command.offset == event.cause


@on(ReplyRequested)
def _child_asked(session: Session, event: Event, reply: ReplyRequested) -> None:
    if reply.choices and (child := session.children.get(event.provenance.removeprefix("session:"))):
        child.approvals[approval_in(choice.command for choice in reply.choices)] = reply.choices[0].expires_at


@on(CommandReceived)
def _childrens_requests_expired(session: Session, event: Event, _: CommandReceived) -> None:
    for child in session.children.values():
        child.approvals = {asked: until for asked, until in child.approvals.items() if event.time < until}


@on(QuestionAsked)
def _question_asked(session: Session, event: Event, question: QuestionAsked) -> None:
    turn = current_turn(session)
    turn.calls[question.index].question, turn.calls[question.index].asked_at = question, event.offset
    turn.has_asked = True


def undecided(session: Session) -> dict[str, Call]:
    calls = session.turn.calls if session.turn else []
    return {c.approval.approval_id: c for c in calls if c.approval and c.is_approved is None and not c.result}


def is_waiting_on(session: Session, approval_id: str) -> bool:
    return approval_id in undecided(session) or any(
        approval_id in child.approvals and not child.ended_at for child in session.children.values()
    )


def approval_in(commands: Iterable[str]) -> str:
    """The id that these buttons decide on, or nothing."""
    return next((text.removeprefix("/approve ") for text in commands if text.startswith("/approve ")), "")


def owed_for_approval(session: Session, turn: Turn, index: int, now: int, rules: Rules) -> Append | Wait:
    """For a call that needs approval and doesn't have it."""
    call = turn.calls[index]
    arguments = call.request.arguments
    if not call.approval and len(legible(arguments[: MAX_SHOWN_CHARS + 1])) > MAX_SHOWN_CHARS:
        return finish(
            turn,
            index,
            f"Error: not run. A call that needs approval has at most {MAX_SHOWN_CHARS} characters.",
        )
    if not call.approval:
        return Append(
            _request(session, turn, index, now + rules.limits.approval_seconds * 1000), turn.answered_at
        )
    if call.is_approved is False:
        return finish(turn, index, "Not run: permission was refused. Don't try to get around that.")
    if now >= call.approval.expires_at:
        return finish(turn, index, "Not run: nobody approved it in time.")
    if session.steering != "queue" and _has_spoken_since(session, call, turn.caller):
        return finish(turn, index, "Not run: the user wrote again instead of approving it.")
    return Wait(call.approval.expires_at)


def owed_for_question(
    session: Session, turn: Turn, index: int, question: QuestionAsked, now: int
) -> Append | Wait:
    if _has_spoken_since(session, turn.calls[index], None):
        return finish(turn, index, "The user answered. Their message follows.", "ok")
    if now >= question.expires_at:
        return finish(turn, index, "The user did not answer in time.")
    return Wait(question.expires_at)


def decide(session: Session, command: Command, rules: Rules) -> Append | str:
    """`/approve ID` and `/deny ID`, which the buttons send too."""
    request = command.request
    approval_id, approved = request.argument.lower(), request.name == "approve"
    if command.is_done:
        return "Approved." if approved else "Denied."
    if not (request.has_owners_rights or request.sender in rules.limits.approvers):
        return "Only the owner, or someone whom the owner named, can decide that."
    if not is_waiting_on(session, approval_id):
        return "Nothing is waiting under that id. It may have been decided, or have expired."
    return Append(
        ApprovalDecided(approval_id=approval_id, approved=approved, by=request.sender), command.offset
    )


def addressee(approval_id: str) -> str:
    """The name of the child that asked, or nothing. A child's request is shown in its parent's chat."""
    child = re.fullmatch(r"([0-9]{1,9}(?:@[0-9]{1,9})?)-[0-9a-f]+", approval_id)
    return child[1] if child else ""


def _has_spoken_since(session: Session, call: Call, sender: str | None) -> bool:
    return any(
        may_answer(session, m) and m.offset > call.asked_at and sender in (None, m.sender)
        for m in session.unseen
    )


def _request(session: Session, turn: Turn, index: int, expires_at: int) -> ApprovalRequested:
    call = turn.calls[index].request
    subject = f"{session.path}#{session.incarnation}#{turn.answered_at}#{index}#{call.name}#{call.arguments}"
    approval_id = hashlib.sha256(subject.encode()).hexdigest()[:10]
    if parent_of(session.path):
        approval_id = f"{session.path.rpartition('/')[2]}-{approval_id}"
    return ApprovalRequested(
        text=f"May I run `{call.name}` with this?\n```\n{legible(call.arguments)}\n```\n"
        f"`/approve {approval_id}` or `/deny {approval_id}`",
        settles=tuple(turn.keys),
        reply_to=turn.reply_to,
        approval_id=approval_id,
        index=index,
        name=call.name,
        arguments=call.arguments,
        expires_at=expires_at,
    )
