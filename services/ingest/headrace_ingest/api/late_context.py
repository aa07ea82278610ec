"""`/late-context`: presence and answers, for contributors that don't speak Kafka."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, HTTPException, Request
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from headrace.clock import now_ms
from headrace.events import Event
from headrace.events.inputs import MessageReceived
from headrace.events.late_context import (
    MAX_PREFIXES,
    ContextContributed,
    ContributorAnnounced,
    Verdict,
    capped,
)
from headrace.kafka.log import Log
from headrace.kafka.presence import announce
from headrace.paths import checked_prefix
from headrace.rights import PROCESSOR_HEADER
from headrace_ingest.auth import AnyCaller
from headrace_ingest.bodies import documented_body, read_model
from headrace_ingest.callers import Caller
from headrace_ingest.queries import SessionPath

MAX_BODY_BYTES = 2**20


class Presence(BaseModel):
    model_config = ConfigDict(extra="forbid")

    prefixes: list[Annotated[str, AfterValidator(checked_prefix)]] = Field(
        default=["/"], max_length=MAX_PREFIXES, description="Empty means that it is leaving."
    )


class Contribution(BaseModel):
    model_config = ConfigDict(extra="forbid")

    cause: int = Field(ge=1, lt=2**63, description="The message's offset.")
    incarnation: int = Field(ge=0, lt=2**63, description="The message's.")
    verdict: Verdict
    text: str = ""
    sources: tuple[str, ...] = ()


def late_context_router(log: Log) -> APIRouter:
    router = APIRouter(prefix="/late-context", tags=["processors"])

    @router.post("", status_code=202, openapi_extra=documented_body(Presence))
    async def announce_presence(request: Request, caller: AnyCaller) -> None:
        """Send this every second, once you have caught up. Turns then wait for your answers."""
        _must_be_contributor(caller)
        caller.must_be_able_to_read(MessageReceived.TYPE)
        asked = (await read_model(request, Presence, MAX_BODY_BYTES)).prefixes
        prefixes = caller.narrowed(asked)[:MAX_PREFIXES] if asked else ()
        contributor = ContributorAnnounced(name=caller.name, prefixes=prefixes)
        await asyncio.gather(*(announce(log, contributor, number) for number in range(log.topics.partitions)))

    @router.post("/{path:path}", status_code=202, openapi_extra=documented_body(Contribution))
    async def contribute(request: Request, caller: AnyCaller, path: SessionPath) -> None:
        """Answer a message with context, a pass, a flag or a block."""
        _must_be_contributor(caller)
        caller.must_reach(path)
        given = await read_model(request, Contribution, MAX_BODY_BYTES)
        answer = ContextContributed(
            name=caller.name, verdict=given.verdict, text=given.text, sources=given.sources
        )
        event = Event(
            path=path,
            incarnation=given.incarnation,
            time=now_ms(),
            cause=given.cause,
            provenance=caller.provenance,
            payload=capped(answer),
        )
        await log.store(log.topics.late_context, event)

    return router


def _must_be_contributor(caller: Caller) -> None:
    if not caller.name:
        raise HTTPException(400, f"name the contributor in the header {PROCESSOR_HEADER}")
    caller.must_be_granted(ContextContributed.TYPE)
