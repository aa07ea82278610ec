"""The simulated model and tools, behind the real Performer and Toolbox. They check G2 and G3 as they run."""

import asyncio
import json
import tempfile
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from types import SimpleNamespace

from headrace.clock import now_ms
from headrace.config import Config
from headrace.deployed.registry import Deployments
from headrace.errors import Unavailable
from headrace.events.steps import Answer, ToolCall, Usage
from headrace.settings import Settings
from headrace.tools import RetryLater, ToolContext, tool
from headrace_agent.core.request import AssistantMessage, ToolMessage, UserMessage
from headrace_agent.deployed.agents import NO_OVERLAY
from headrace_agent.identity.agents import DEFAULT_AGENT, Agents
from headrace_agent.identity.personas import Persona
from headrace_agent.identity.profiles import Profiles
from headrace_agent.models import ModelError
from headrace_agent.partition import Crew
from headrace_agent.performer import Performer
from headrace_agent.revocations import Revocations
from headrace_agent.scopes import Scopes
from headrace_agent.session_tools import SESSION_TOOLS
from headrace_agent.tools import Toolbox, function_tool
from tests.simulation.loop import must_be_alive

WINDOW_TOKENS = 3000
_CONFIG = {
    "limits": {"steps_per_turn": 4, "outage_seconds": 2, "subagent_seconds": 2, "approval_seconds": 1},
    "tools": {"policy": {"guarded": "ask"}},
}

_STEP = ContextVar("step")


async def _work(world, lasts_seconds=0.05):
    """Now and then very slow, and deaf to the first cancellation, so that its result comes late."""
    random = world.random
    try:
        await asyncio.sleep(random.uniform(0, 1.5 if random.random() < 0.05 else lasts_seconds))
    except asyncio.CancelledError:
        must_be_alive()
        if not world.happens("late result", 0.3):
            raise
        await asyncio.sleep(random.uniform(0, 0.2))
    must_be_alive()


async def _act(context, *, may_repeat):
    must_be_alive()
    world, runner, step = _STEP.get()
    world.witness.side_effect_begins(runner, step)
    if world.happens("tool retry", 0.1):
        raise RetryLater("busy")
    if not may_repeat:
        world.witness.side_effect_happens(context.idempotency_key)
    await _work(world)
    return "done"


async def pay(context: ToolContext) -> str:
    return await _act(context, may_repeat=False)


async def guarded(context: ToolContext) -> str:
    world, runner, step = _STEP.get()
    world.witness.needs_approval(runner, step)
    return await _act(context, may_repeat=False)


@tool(rerunnable=True)
async def upsert(context: ToolContext) -> str:
    return await _act(context, may_repeat=True)


@tool(read_only=True)
async def look() -> str:
    world = _STEP.get()[0]
    await _work(world)
    return "seen " * world.random.choice((1, 1, 150))


class Models:
    def window_tokens(self, _):
        return WINDOW_TOKENS

    async def answer(self, request, show, *_):
        must_be_alive()
        world, runner, _ = _STEP.get()
        random = world.random
        world.witness.model_call_begins(runner)
        if fault := request_fault(request):
            world.fail(f"an invalid request for {runner.path}: {fault}")
        await _work(world)
        if world.happens("model failure", 0.06):
            kinds = (
                "unavailable",
                "unavailable",
                "rate_limited",
                "overflow",
                "unusable",
                "denied",
                "rejected",
            )
            raise ModelError(random.choice(kinds), "simulated")
        wants_tools = request.may_call_tools and random.random() < (0.5 if world.is_stormy else 0.2)
        calls = tuple(_call(random) for _ in range(random.choice((1, 1, 2, 3)) if wants_tools else 0))
        text = "" if calls else random.choice(("Fine.", "Fine.", "Fine.", "Well, " * 200, "NO_REPLY"))
        show(text)
        usage = Usage(input_tokens=10, output_tokens=5)
        return Answer(
            model=request.model, text=text, tool_calls=calls, cut_off=random.random() < 0.02, usage=usage
        )


def _call(random):
    name = random.choice(
        (
            "pay",
            "pay",
            "pay",
            "look",
            "look",
            "upsert",
            "guarded",
            "ask_user",
            "schedule_task",
            "no_such_tool",
        )
        + ("delegate_task",) * 2
    )
    arguments = {}
    if name == "ask_user":
        arguments = {"question": "Which?"}
    elif name == "delegate_task":
        arguments = {"task": "Help", "background": random.random() < 0.4, "fork": random.random() < 0.3}
    elif name == "schedule_task":
        arguments = {"task": "Later", "at": datetime.fromtimestamp(now_ms() / 1000 + 0.7, UTC).isoformat()}
    text = "{broken" if random.random() < 0.03 else json.dumps(arguments)
    return ToolCall(id=random.choice(("", "a", "b", "c")), name=name, arguments=text)


def request_fault(request):
    """Why a strict provider would refuse the request, if it would."""
    if not isinstance(request.messages[0], UserMessage):
        return "it doesn't start with the user"
    open_calls, ids = [], set()
    for message in request.messages:
        if isinstance(message, ToolMessage):
            if not open_calls or open_calls.pop(0) != message.call_id:
                return "a result follows no call"
        elif open_calls:
            return "a call has no result"
        calls = message.tool_calls if isinstance(message, AssistantMessage) else ()
        if not (calls or message.text.strip()):
            return "a message is blank"
        for call in calls:
            if not call.id or call.id in ids or not call.arguments.startswith(("{}", '{"')):
                return "a call's id or arguments are unusable"
            ids.add(call.id)
            open_calls.append(call.id)
    if open_calls or isinstance(request.messages[-1], AssistantMessage):
        return "it is not the model's move"
    return None


class _Watched:
    """Tells the model and the tools which step they serve."""

    def __init__(self, world, performer):
        self._world, self._performer = world, performer

    def perform(self, runner, step):
        _STEP.set((self._world, runner, step))
        return self._performer.perform(runner, step)

    def __getattr__(self, name):
        return getattr(self._performer, name)


class _Owners:
    def __init__(self, world):
        self._world = world

    async def ask_about(self, *_):
        raise Unavailable("another worker has it")

    async def ask_to_release(self, number):
        for agent in self._world.agents:
            partition = agent.worker.partitions.get(number)
            if partition and agent.is_alive and self._world.happens("asked to release", 0.7):
                partition.must_leave.set()
                await asyncio.wait([partition.lease.lane.broken], timeout=self._world.random.uniform(0, 2))


class _NoBriefings:
    async def news(self, *_):
        return None


@cache
def _equipment():
    folder = Path(tempfile.gettempdir()) / "never-used"
    config = Config(folder / "headrace.toml", _CONFIG)
    toolbox = Toolbox(Settings(home=folder), config)
    for each in (*SESSION_TOOLS, *map(function_tool, (pay, guarded, upsert, look))):
        toolbox._add(each)
    toolbox._gather_tools()
    workspaces = SimpleNamespace(folder=lambda _: folder)
    nothing_deployed = SimpleNamespace(overlay=lambda _: NO_OVERLAY)
    personas = {DEFAULT_AGENT: Persona("Be brief.")}
    return (
        toolbox,
        workspaces,
        Profiles(Agents(config, ("demo", "demo")), Models(), toolbox, personas, nothing_deployed, {}),
    )


def crew(world, log, control, partitions):
    toolbox, workspaces, profiles = _equipment()
    scopes = Scopes(partitions, log.topics, _Owners(world))
    performer = Performer(Models(), toolbox, workspaces, profiles, None, scopes, _NoBriefings())
    channels = SimpleNamespace(has_chat=lambda _: False)
    watched = _Watched(world, performer)
    return Crew(
        watched,
        profiles.rules_of,
        channels,
        Models(),
        owners=_Owners(world),
        deployments=Deployments(control),
        revocations=Revocations(control),
        sandbox=None,
    )
