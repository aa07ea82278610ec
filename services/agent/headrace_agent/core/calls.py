"""The latest answer's tool calls: how far each has got, and what is owed until all have results."""

import hashlib

from headrace.events import Event
from headrace.events.steps import ToolCall, ToolFailed, ToolFinished, ToolStarted
from headrace_agent.core import copies
from headrace_agent.core.approvals import owed_for_approval, owed_for_question
from headrace_agent.core.children import result_of_delegation
from headrace_agent.core.request import ToolMessage
from headrace_agent.core.results import finish
from headrace_agent.core.rules import Rules
from headrace_agent.core.sizes import BYTES_PER_TOKEN
from headrace_agent.core.state import Session, Turn
from headrace_agent.core.thinking import candidates
from headrace_agent.core.transitions import current_turn, on
from headrace_agent.core.work import RunTool, Wait, Work

MAX_CALLS_PER_ANSWER = 64
MAX_OUTPUT_CHARS = 64_000
MIN_OUTPUT_CHARS = 500
WINDOW_SHARE_PER_STEP = 0.5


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


def owed_for_calls(session: Session, turn: Turn, now: int, rules: Rules) -> list[Work]:
    """Neighbouring read-only calls run together. Any other runs alone, in its place."""
    step_chars = rules.window_tokens(candidates(session, rules)[0]) * BYTES_PER_TOKEN * WINDOW_SHARE_PER_STEP
    max_chars = max(MIN_OUTPUT_CHARS, min(MAX_OUTPUT_CHARS, int(step_chars / len(turn.calls))))
    work: list[Work] = []
    is_first = True
    for index, call in enumerate(turn.calls):
        if call.result:
            continue
        rule = rules.tools.get(call.request.name)
        runs_alone = rule is not None and not rule.read_only
        if runs_alone and not is_first:
            break
        if item := _owed_for_call(session, turn, index, now, rules, max_chars):
            work.append(item)
        if runs_alone:
            break
        is_first = False
    return work


def _owed_for_call(
    session: Session, turn: Turn, index: int, now: int, rules: Rules, max_chars: int
) -> Work | None:
    call = turn.calls[index]
    if call.child:
        return result_of_delegation(session, turn, index, max_chars)
    if call.question:
        return owed_for_question(session, turn, index, call.question, now)
    if reason := _refusal(turn, index, rules) or copies.refusal(call, rules):
        note = " An earlier attempt had started, and may have taken effect." if call.has_started else ""
        return finish(turn, index, reason + note)
    needs_approval = call.approval or (
        rules.tools[call.request.name].policy == "ask" and not call.has_started
    )
    if needs_approval and not call.is_approved:
        return owed_for_approval(session, turn, index, now, rules)
    return Wait(call.retry_at) if call.retry_at > now else RunTool(turn.answered_at, index, max_chars)


def _refusal(turn: Turn, index: int, rules: Rules) -> str | None:
    name = turn.calls[index].request.name
    if turn.was_cut_off:
        return "Error: not run, because your answer was cut off at the length limit. Do it in smaller pieces."
    if index >= MAX_CALLS_PER_ANSWER:
        return f"Error: not run, because one answer may make at most {MAX_CALLS_PER_ANSWER} calls."
    if name not in rules.tools:
        known = ", ".join(rules.tools) or "none"
        return f"Error: there is no tool named {name[:100]!r}. The tools are: {known}."
    return None
