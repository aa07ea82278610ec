"""What is owed while the latest answer has tool calls without results."""

from headrace.events.steps import ToolFinished
from headrace_agent.core.rules import Rules
from headrace_agent.core.sizes import BYTES_PER_TOKEN
from headrace_agent.core.state import Call, Session, Turn
from headrace_agent.core.thinking import candidates
from headrace_agent.core.work import Append, RunTool, Wait, Work

MAX_CALLS_PER_ANSWER = 64
MAX_OUTPUT_CHARS = 64_000
MIN_OUTPUT_CHARS = 500
WINDOW_SHARE_PER_STEP = 0.5


def owed_for_calls(session: Session, turn: Turn, now: int, rules: Rules) -> list[Work]:
    """Neighbouring read-only calls run together. Any other runs alone, in its place."""
    step_chars = rules.window_tokens(candidates(session, rules)[0]) * BYTES_PER_TOKEN * WINDOW_SHARE_PER_STEP
    max_output_chars = max(MIN_OUTPUT_CHARS, min(MAX_OUTPUT_CHARS, int(step_chars / len(turn.calls))))
    work: list[Work] = []
    for index, call in enumerate(turn.calls):
        if call.result:
            continue
        if reason := _refusal(turn, index, call, rules):
            return [refuse(turn, index, reason)]
        read_only = rules.tools[call.request.name].read_only
        if work and not read_only:
            break
        work.append(
            Wait(call.retry_at) if call.retry_at > now else RunTool(turn.answered_at, index, max_output_chars)
        )
        if not read_only:
            break
    return work


def refuse(turn: Turn, index: int, reason: str) -> Append:
    request = turn.calls[index].request
    finished = ToolFinished(
        index=index, call_id=request.id, name=request.name, output=reason, outcome="error"
    )
    return Append(finished, turn.answered_at)


def _refusal(turn: Turn, index: int, call: Call, rules: Rules) -> str | None:
    name = call.request.name
    if turn.was_cut_off:
        return "Error: not run, because your answer was cut off at the length limit. Do it in smaller pieces."
    if index >= MAX_CALLS_PER_ANSWER:
        return f"Error: not run, because one answer may make at most {MAX_CALLS_PER_ANSWER} calls."
    if name not in rules.tools:
        return f"Error: there is no tool named {name[:100]!r}. The tools are: {', '.join(rules.tools) or 'none'}."
    if rules.tools[name].policy != "allow":
        return f"Error: the owner has not allowed {name}."
    return None
