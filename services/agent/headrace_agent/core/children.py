"""Sub-agents, from both sides. The first outcome that a parent journals for a child is the only one."""

from headrace.events import Event
from headrace.events.between import TaskDelegated, TaskFinished, TaskStopped
from headrace.events.delivery import ReplyRequested
from headrace.events.inputs import CommandReceived
from headrace.events.steps import Ending, TurnCancelled, TurnCompleted, TurnFailed
from headrace.paths import parent_of
from headrace_agent.core.results import finish
from headrace_agent.core.sizes import clip
from headrace_agent.core.state import Child, Command, Session, Turn, total
from headrace_agent.core.transitions import MAX_ASIDE_CHARS, add_aside, await_answer, current_turn, on
from headrace_agent.core.work import Append, Wait, Work

MAX_REMEMBERED_DELEGATORS = 100

_INSTRUCTIONS = "[Another agent gave you this task. Do it, and answer with all that it needs to know.]"


@on(TaskDelegated)
def _task_delegated(session: Session, event: Event, task: TaskDelegated) -> None:
    if task.to != event.path:
        session.children_started += 1
        turn = current_turn(session)
        session.children[task.to] = Child(task.deadline, task.background, turn.author)
        session.delegators[task.to] = turn.author
        if len(session.delegators) > MAX_REMEMBERED_DELEGATORS:
            del session.delegators[next(iter(session.delegators))]
        turn.calls[task.index].child = task.to
        if task.background:
            turn.set_aside = turn.set_aside.plus(task.max_tokens, task.max_cost_usd)
        return
    session.task = task.model_copy(update={"context": ""})
    session.named_scope, session.model, session.forked_from = task.scope, task.model, task.forked_from
    context = f"<conversation so far>\n{task.context}\n</conversation so far>\n" if task.context else ""
    await_answer(session, event, f"{context}{_INSTRUCTIONS}\n{task.text}").sender = task.caller


@on(TurnCompleted, TurnFailed, TurnCancelled)
def _task_turn_ended(session: Session, _: Event, ending: Ending) -> None:
    if session.task and (parent := parent_of(session.path)):
        session.report = TaskFinished(
            to=parent[0],
            to_incarnation=parent[1],
            child=session.path,
            text=ending.text,
            succeeded=isinstance(ending, TurnCompleted),
            usage=session.usage,
        )
    session.task = None


@on(TaskFinished)
def _task_finished(session: Session, event: Event, report: TaskFinished) -> None:
    if report.to != event.path:
        session.report = None
    elif (child := session.children.get(report.child)) and not child.ended_at:
        child.ended_at, child.succeeded = event.offset, report.succeeded
        child.outcome = report.text if report.succeeded else f"The sub-agent failed: {report.text}"
        session.usage = total(session.usage, report.usage)
        if session.turn and not child.is_background:
            session.turn.usage = total(session.turn.usage, report.usage)


@on(TaskStopped)
def _task_stopped(session: Session, event: Event, stop: TaskStopped) -> None:
    if stop.to == event.path:
        session.task = None
        session.commands.append(
            Command(event.offset, event.idempotency_key or "", CommandReceived(name="stop"))
        )
    elif stop.reason == "timeout":
        child = session.children[stop.to]
        child.ended_at, child.outcome = event.offset, "The sub-agent ran out of time, and was stopped."
    else:
        del session.children[stop.to]
        for command in session.commands:
            command.is_done |= command.offset == event.cause


@on(ReplyRequested)
def _outcome_became_reply(session: Session, event: Event, _: ReplyRequested) -> None:
    for path, child in list(session.children.items()):
        if child.is_background and child.ended_at == event.cause and event.provenance == "agent":
            del session.children[path]
            outcome = clip(child.outcome, MAX_ASIDE_CHARS)
            aside = f"[The background task {path} ended, and the user was told:\n{outcome}]"
            add_aside(session, aside)


def owed_for_children(session: Session, now: int) -> list[Work]:
    if session.report:
        return [Append(session.report)]
    waits: list[Work] = []
    for path, child in session.children.items():
        if child.ended_at:
            if child.is_background:
                return [Append(ReplyRequested(text=child.outcome), child.ended_at)]
        elif now >= child.deadline:
            return [Append(TaskStopped(to=path, reason="timeout"))]
        else:
            waits.append(Wait(child.deadline))
    return waits


def result_of_delegation(session: Session, turn: Turn, index: int, max_chars: int) -> Append | None:
    path = turn.calls[index].child
    child = session.children.get(path)
    if not child or child.is_background:
        started = f"Started {path} in the background. It will answer the user by itself; don't wait for it."
        return finish(turn, index, started, "ok")
    if not child.ended_at:
        return None
    return finish(turn, index, clip(child.outcome, max_chars), "ok" if child.succeeded else "error")


def stop_child(session: Session, *, background_too: bool, cause: int | None = None) -> Append | None:
    for path, child in session.children.items():
        if background_too or not (child.is_background or child.ended_at):
            return Append(TaskStopped(to=path, reason="stopped"), cause)
    return None
