"""What sessions are like now: their list, what they share and remember, and what they wait for."""

import asyncio

from aiohttp import web

from headrace.events.public import iso_time
from headrace_agent.core.overview import approvals_of, schedules_of
from headrace_agent.core.state import Session
from headrace_agent.journal.loading import load_session
from headrace_agent.memory import views
from headrace_agent.observability.tracing.turns import opening_of, trace_id
from headrace_agent.partition import Partition
from headrace_agent.reads.responses import json_response
from headrace_agent.scopes import local_view


async def sessions(request: web.Request, partition: Partition) -> web.StreamResponse:
    query = request.query
    if query["order"] == "recent":
        heads = partition.store.recent_heads(query["prefix"], int(query["limit"]))
    else:
        heads = partition.store.heads(query["prefix"], query["after"], int(query["limit"]))
    statuses = {None: "idle", 0: "working"}
    return json_response(
        [
            {
                "path": h.path,
                "offset": h.number,
                "time": iso_time(h.time),
                "status": statuses.get(h.due, "waiting"),
            }
            for h in heads
        ]
    )


async def scope(request: web.Request, partition: Partition) -> web.StreamResponse:
    return json_response((await local_view(partition, request.query["path"])).model_dump())


async def trace(request: web.Request, partition: Partition) -> web.StreamResponse:
    """The id of the trace that an event belongs to."""
    query = request.query
    opening = await opening_of(
        partition.lease, query["path"], int(query["incarnation"]), int(query["offset"])
    )
    return json_response(opening and f"{trace_id(opening):032x}")


async def memory(request: web.Request, partition: Partition) -> web.StreamResponse:
    path, session = request.query["path"], Session()
    if partition.store.head(path):
        session = (await partition.sessions.runner(path)).session
    answer = await views.describe(session, request.query["part"], request.query.get("query", ""))
    await partition.sessions.committed()
    return json_response(answer)


async def pending(request: web.Request, partition: Partition) -> web.StreamResponse:
    """A page of the sessions that wait for something, each with its schedules or its approvals."""
    query = request.query
    describe = {"schedules": schedules_of, "approvals": approvals_of}[query["kind"]]
    found = []
    heads = partition.store.waiting_heads(query["prefix"], query["after"], int(query["limit"]))
    for head in heads:
        session, _ = await load_session(partition.lease, head)
        found.append({"path": head.path, "items": describe(session)})
        await asyncio.sleep(0)
    return json_response(found)
