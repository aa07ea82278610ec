"""Starting a sub-agent. What follows is in `core.children`."""

from typing import Annotated

from pydantic import Field

from headrace.events.between import TaskDelegated
from headrace.paths import checked_path, child_name, child_path
from headrace.tools import ToolError, tool
from headrace_agent.core.budgets import left_in_turn
from headrace_agent.core.prompting import as_text
from headrace_agent.core.thinking import candidates
from headrace_agent.session_tools.caller import CALLER

MAX_RUNNING_CHILDREN = 16
FORK_WINDOW_SHARE = 0.5


@tool(read_only=True)
async def delegate_task(
    task: Annotated[str, Field(min_length=1)], background: bool = False, fork: bool = False, model: str = ""
) -> None:
    """Give a task to a sub-agent, which has your tools and a context of its own.

    Its answer is the result, and several calls in one answer run in parallel. With `background` you
    go on at once, and it answers the user itself. It knows only `task`, unless `fork` shows it this
    conversation too. `model` picks another of the configured models.
    """
    caller = CALLER.get()
    session, rules = caller.session, caller.runner.rules
    if len(session.children) >= MAX_RUNNING_CHILDREN:
        raise ToolError(f"{MAX_RUNNING_CHILDREN} sub-agents are running already. Wait for them first.")
    if model and model not in (allowed := {*rules.models, *rules.other_models, session.model} - {""}):
        raise ToolError(f"Choose a model from: {', '.join(sorted(allowed))}.")
    name = child_name(session.children_started + 1, session.incarnation)
    path = child_path(session.path, name)
    try:
        checked_path(path)
    except ValueError as error:
        raise ToolError(f"This session can't have sub-agents: {error}.") from None
    room_tokens = int(rules.window_tokens(model or candidates(session, rules)[0]) * FORK_WINDOW_SHARE)
    messages = [message for exchange in session.transcript.exchanges for message in exchange.messages]
    # The children of one answer share what the turn has left, with whatever is still running.
    siblings = sum(call.request.name == delegate_task.__name__ for call in caller.turn.calls)
    left = left_in_turn(session, caller.turn, rules.limits)
    # From here the core waits, and gives the call its result.
    caller.append(
        TaskDelegated(
            to=path,
            # The relay may repeat this, and a child that was erased meanwhile no longer knows the key.
            to_incarnation=0,
            text=task,
            index=caller.step.index,
            background=background,
            context=as_text(messages, room_tokens) if fork else "",
            model=model or session.model,
            forked_from=session.forked_from and child_path(session.forked_from, name),
            scope=session.scope,
            caller=caller.turn.caller,
            deadline=caller.runner.clock() + rules.limits.subagent_seconds * 1000,
            max_tokens=left.tokens // (siblings + background),
            max_cost_usd=left.cost_usd / (siblings + background),
        )
    )
