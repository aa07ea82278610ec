"""`/search` and `/lag`: questions about the whole deployment."""

import asyncio
from datetime import datetime
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, Field

from headrace.kafka.lag import Lag, measure_lag
from headrace.kafka.log import Log
from headrace.owners import Owners
from headrace_ingest.queries import Prefix

MAX_QUERY_CHARS = 200
HITS_PER_PAGE = 60
MIN_HITS_PER_PARTITION = 5
_NEWEST = 2**62


class Hit(BaseModel):
    path: str
    offset: int
    type: str
    time: datetime
    before: str
    match: str
    after: str


class HitPage(BaseModel):
    hits: list[Hit]
    next: str | None = Field(description="Pass it as `after` to search older events. A page may be empty.")


def overview_router(log: Log, owners: Owners) -> APIRouter:
    router, partitions = APIRouter(), log.topics.partitions

    async def search_partition(partition: int, before: int, **query: str) -> Any:
        if not before:
            return {"hits": [], "before": 0}
        limit = max(MIN_HITS_PER_PARTITION, HITS_PER_PAGE // partitions)
        _, body = await owners.ask(partition, "search", {**query, "before": before, "limit": limit})
        return orjson.loads(body)

    @router.get("/search", tags=["sessions"])
    async def search(
        q: Annotated[str, Query(max_length=MAX_QUERY_CHARS, description='Words and "quoted phrases".')],
        prefix: Prefix = "",
        after: Annotated[str | None, Query(pattern=r"^[0-9]{1,18}(\.[0-9]{1,18})*$")] = None,
    ) -> HitPage:
        """Events that hold every word and phrase, in any letter case."""
        if not q.strip('"“”„ \t\r\n'):
            raise HTTPException(422, "q: there is nothing to search for")
        positions = [int(position) for position in after.split(".")] if after else [_NEWEST] * partitions
        if len(positions) != partitions:
            raise HTTPException(422, "after: this is not the `next` of a page")
        pages = await asyncio.gather(
            *(search_partition(number, before, q=q, prefix=prefix) for number, before in enumerate(positions))
        )
        hits = sorted((hit for page in pages for hit in page["hits"]), key=lambda h: h["time"], reverse=True)
        positions = [page["before"] for page in pages]
        return HitPage(hits=hits, next=".".join(map(str, positions)) if any(positions) else None)

    @router.get("/lag", tags=["operations"])
    async def lag() -> dict[str, list[Lag]]:
        """How many records each consumer group has yet to commit."""
        return {"lag": await measure_lag(log)}

    return router
