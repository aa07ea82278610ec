"""Puts the agent service together."""

import secrets
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from headrace.channels import Channels
from headrace.deployed.registry import Deployments
from headrace.deployed.sandbox import Sandbox
from headrace.events.inputs import OWNER_SCOPE
from headrace.owners import Owners
from headrace.runtime import Runtime
from headrace.settings import load
from headrace_agent import driver
from headrace_agent.attachments import Attachments
from headrace_agent.deployed.agents import DeployedAgents
from headrace_agent.heartbeat import Ticker
from headrace_agent.identity.agents import DEFAULT_AGENT, Agents
from headrace_agent.identity.briefing import Briefer
from headrace_agent.identity.personas import Personas
from headrace_agent.identity.profiles import Profiles
from headrace_agent.memory.reader import Memories
from headrace_agent.models import Models, ModelSettings, choose_models
from headrace_agent.observability.tracing import start_tracing
from headrace_agent.partition import Crew, Partition
from headrace_agent.performer import Performer
from headrace_agent.reads.server import ReadSettings, serving_reads
from headrace_agent.revocations import Revocations
from headrace_agent.scopes import Scopes
from headrace_agent.session_tools import SESSION_TOOLS
from headrace_agent.session_tools.deploying import deploy_tool
from headrace_agent.session_tools.introspecting import introspect_tool
from headrace_agent.session_tools.remembering import memory_tools
from headrace_agent.tools import Toolbox, Workspaces
from headrace_agent.worker import Worker


@asynccontextmanager
async def serve(runtime: Runtime) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        partitions: dict[int, Partition] = {}
        crew = await _assemble(runtime, partitions, stack)
        folder = stack.enter_context(_free_store_folder(runtime))
        worker = Worker(runtime, folder, crew, partitions)
        worker.pass_phrase = secrets.token_hex(24)
        reads = serving_reads(worker, load(ReadSettings), runtime.log.cluster.brokers[0])
        worker.url = await stack.enter_async_context(reads)
        runtime.checks["agent"] = worker.problem
        await stack.enter_async_context(driver.running(runtime, driver.build_app(runtime, worker, folder)))
        stack.push_async_callback(worker.stop)
        await stack.enter_async_context(runtime.running(worker.commit_offsets()))
        yield


async def _assemble(runtime: Runtime, partitions: dict[int, Partition], stack: AsyncExitStack) -> Crew:
    model_settings = load(ModelSettings)
    agents = Agents(runtime.config, choose_models(model_settings))
    runtime.banner["Model"] = ", then ".join(agents.models[DEFAULT_AGENT])
    names = {name for names in agents.models.values() for name in names}
    models = await stack.enter_async_context(Models(model_settings, names))
    channels = await stack.enter_async_context(Channels(runtime.config))
    workspaces = Workspaces(runtime.settings)
    owners = await stack.enter_async_context(Owners(runtime.control, runtime.log.topics))
    scopes = Scopes(partitions, runtime.log.topics, owners)
    memories, personas = Memories(scopes, owners), Personas(agents, workspaces)
    for name in agents.sections:
        await personas.refresh(name)
    deployments, sandbox = Deployments(runtime.control), await stack.enter_async_context(aclosing(Sandbox()))
    extra_tools = (
        *SESSION_TOOLS,
        *memory_tools(memories),
        personas.tool(),
        deploy_tool(deployments, sandbox),
        introspect_tool(
            deployments, lambda path: partitions[runtime.log.topics.partition_of(path)].events_after
        ),
    )
    toolbox = await stack.enter_async_context(Toolbox(runtime.settings, runtime.config, extra_tools))
    revocations = Revocations(runtime.control)
    profiles = Profiles(agents, models, toolbox, personas, DeployedAgents(deployments), revocations.times)
    briefer = Briefer(profiles, personas, memories, workspaces, channels)
    ticker = Ticker(
        partitions, runtime.log.topics, scopes, runtime.config.folder, workspaces.folder(OWNER_SCOPE)
    )
    await stack.enter_async_context(runtime.running(ticker.run(agents.heartbeat.every_seconds)))
    performer = Performer(
        models, toolbox, workspaces, profiles, Attachments(channels, models, workspaces), scopes, briefer
    )
    trace = await start_tracing(runtime, partitions, owners, stack)
    return Crew(
        performer,
        profiles.rules_of,
        channels,
        models,
        owners=owners,
        deployments=deployments,
        sandbox=sandbox,
        revocations=revocations,
        trace=trace,
    )


@contextmanager
def _free_store_folder(runtime: Runtime) -> Iterator[Path]:
    """Workers that share a home each take a folder of their own."""
    for slot in count():
        folder = runtime.settings.folder("stores", runtime.log.cluster.topic_prefix, str(slot))
        lock = FileLock(folder / "lock", timeout=0)
        with suppress(Timeout):
            lock.acquire()
            break
    try:
        yield folder
    finally:
        lock.release()
