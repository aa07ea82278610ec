"""Results that the core gives a tool call itself."""

from headrace.events.steps import Outcome, ToolFinished
from headrace_agent.core.state import Turn
from headrace_agent.core.work import Append


def finish(turn: Turn, index: int, output: str, outcome: Outcome = "error") -> Append:
    request = turn.calls[index].request
    finished = ToolFinished(
        index=index, call_id=request.id, name=request.name, output=output, outcome=outcome
    )
    return Append(finished, turn.answered_at)
